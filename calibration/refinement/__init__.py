"""Refinement: the steps in their order, and the check that they did no harm."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from yolo2dpu.calibration.holdout import split
from yolo2dpu.calibration.positions import Positions, round_to_nearest
from yolo2dpu.calibration.refinement.centring import centre_piecewise_inputs
from yolo2dpu.calibration.refinement.cross_layer_equalization import equalize
from yolo2dpu.calibration.refinement.decorrelation import decorrelate
from yolo2dpu.calibration.refinement.gains import fill_ranges
from yolo2dpu.calibration.refinement.heads import place_heads
from yolo2dpu.calibration.refinement.image_selection import top_scoring
from yolo2dpu.calibration.refinement.lanes import use_idle_lanes
from yolo2dpu.calibration.refinement.placement import place_tensors
from yolo2dpu.calibration.refinement.reconstruction import refit
from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.calibration.sensitivity.head_error import HoldoutError
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS, Checkpoints
from yolo2dpu.common.console import warn
from yolo2dpu.common.machine import release_all_unused_memory
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.model import Model

Step = Callable[[RefinementState], RefinementState]

STEPS: tuple[Step, ...] = (
    decorrelate,
    RefinementState.surveyed,
    centre_piecewise_inputs,
    equalize,
    fill_ranges,
    place_tensors,
    place_heads,
    use_idle_lanes,
    refit,
)


@dataclass(frozen=True, eq=False)
class Refinement:
    graph: Graph  # the plain one, if the steps did not beat it
    reference: Graph  # the float graph whose tensors `graph` approximates, one for one
    plain_error: float
    refined_error: float

    @property
    def improved(self) -> bool:
        return self.refined_error < self.plain_error


def refine(
    model: Model,
    plain: Positions,
    images: np.ndarray,
    seed: int = 0,
    checkpoints: Checkpoints = NO_CHECKPOINTS,
    steps: Sequence[Step] = STEPS,
    dpu: Dpu | None = None,
    widen: float = 0,
    scores: np.ndarray | None = None,
) -> Refinement:
    """`scores` are the `total_scores` of the images. Without them, it learns from all that are not held aside."""
    learning, aside = split(len(images), seed)
    if scores is not None:
        learning = top_scoring(model.graph, learning, scores)
    judge = HoldoutError(model, images[aside])
    plain_error = judge(round_to_nearest(model.graph, plain))
    state = RefinementState(model, plain, {}, images[learning], seed, checkpoints, dpu or Dpu(), widen)
    try:
        for step in steps:
            state = step(state)
            release_all_unused_memory()
    except np.linalg.LinAlgError:  # the judge decides about what there is so far
        warn("refinement stopped early, as the calibration images are too much alike. Give more varied ones.")
    refined = state.quantized()
    refined_error = judge(refined)
    if refined_error < plain_error:
        return Refinement(refined, state.graph, plain_error, refined_error)
    return Refinement(round_to_nearest(model.graph, plain), model.graph, plain_error, refined_error)
