"""Step: refit each layer by least squares, and round it so that the errors cancel."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from yolo2dpu.calibration._positions import placed
from yolo2dpu.calibration._refinement.draft import Draft
from yolo2dpu.calibration._refitting.least_squares import Damping, Solution, with_unknowns
from yolo2dpu.calibration._refitting.sweep import Sweep
from yolo2dpu.calibration._sensitivity.survey import Survey
from yolo2dpu.calibration._views import with_mirror_images
from yolo2dpu.network._graph import Conv

_DAMPING = Damping(0.01, 5)
_VIEWS = 112  # a smaller set is made up to this with mirror images
_PIXELS = 8000  # that the smallest layer should see


def _compensated(conv: Conv, solution: Solution) -> Conv:
    positions = np.full(solution.best.shape[1], conv.weights_position, float)
    if conv.bias is not None:
        positions[-1] = conv.bias_position
    return with_unknowns(conv, solution.rounded(2.0**-positions))


def refit(draft: Draft, rounding: Callable[[Conv, Solution], Conv] = _compensated) -> Draft:
    student = draft.graph.replacing(placed(layer, draft.positions) for layer in draft.graph.layers)
    survey = {name: findings.with_mirror_images() for name, findings in draft.survey.items()}
    views = with_mirror_images(_VIEWS, draft.images)
    chosen = _most_at_stake(survey, len(views))
    survey = {name: replace(findings, pixels=findings.pixels[chosen]) for name, findings in survey.items()}
    sweep = Sweep(draft.graph, student, survey, rounding, _DAMPING, {})
    fitted = sweep.run([views[index] for index in chosen], draft.seed, draft.checkpoints.within("refit"))
    return replace(draft, fitted=fitted)


def _most_at_stake(survey: Survey, count: int) -> np.ndarray:
    """Pictures with many objects teach the most: the best two in five give the fit that all of them do."""
    stakes = [findings.pixels[:count].sum(axis=(1, 2)) for findings in survey.values()]
    shares = np.sum([each / (each.sum() + 1e-30) for each in stakes], axis=0)
    smallest = min(findings.pixels[0].size for findings in survey.values())
    return np.argsort(-shares, kind="stable")[: max(2 * count // 5, -(-_PIXELS // smallest))]
