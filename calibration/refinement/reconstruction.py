"""Step: refit each layer by least squares, and round it so that the errors cancel."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from yolo2dpu.calibration.augment import with_mirror_images
from yolo2dpu.calibration.positions import placed
from yolo2dpu.calibration.reconstruction.layerwise import LayerwiseReconstruction
from yolo2dpu.calibration.reconstruction.least_squares import Damping, Solution, with_unknowns
from yolo2dpu.calibration.refinement.image_selection import views_wanted
from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.network.graph import Conv

_DAMPING = Damping(0.01, 5)


def _compensated(conv: Conv, solution: Solution) -> Conv:
    positions = np.full(solution.best.shape[1], conv.weights_position, float)
    if conv.bias is not None:
        positions[-1] = conv.bias_position
    return with_unknowns(conv, solution.rounded(2.0**-positions))


def refit(state: RefinementState, rounding: Callable[[Conv, Solution], Conv] = _compensated) -> RefinementState:
    student = state.graph.replacing(placed(layer, state.positions) for layer in state.graph.layers)
    views, survey = with_mirror_images(views_wanted(state.graph), state.images), state.survey
    if len(views) > len(state.images):
        survey = {name: findings.with_mirror_images() for name, findings in survey.items()}
    sweep = LayerwiseReconstruction(state.graph, student, survey, rounding, _DAMPING, {})
    return replace(state, fitted=sweep.run(views, state.seed, state.checkpoints.within("refit")))
