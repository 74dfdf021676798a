"""Refinement: the steps that win back what min-diffs loses, in their order, and the check that they did no harm."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from yolo2dpu.calibration.channel_maps import ChannelMaps, unchanged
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
from yolo2dpu.calibration.refinement.reconstruction import reconstruct
from yolo2dpu.calibration.refinement.state import RefinementContext, RefinementState, measure
from yolo2dpu.calibration.refinement.zero_points import add_zero_points
from yolo2dpu.calibration.sensitivity.head_error import HoldoutError
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS, Checkpoints
from yolo2dpu.common.console import warn
from yolo2dpu.common.machine import blas_threads, release_all_unused_memory
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.model import Model

RefinementStep = Callable[[RefinementState], RefinementState]

STEPS: tuple[RefinementStep, ...] = (
    decorrelate,
    measure,
    centre_piecewise_inputs,
    add_zero_points,
    equalize,
    fill_ranges,
    place_tensors,
    place_heads,
    use_idle_lanes,
    reconstruct,
)


@dataclass(frozen=True, eq=False)
class Refinement:
    """The outcome of refinement, with the head error on the hold-out before and after it."""

    graph: Graph  # quantized: the plain one, if the steps did not beat it
    teacher: Graph  # the float graph that it approximates
    maps: ChannelMaps  # from the teacher's tensors to those of `graph`
    plain_error: float
    refined_error: float

    @property
    def improved(self) -> bool:
        """Whether the steps beat plain min-diffs, so that `graph` is their result."""
        return self.refined_error < self.plain_error


def refine(
    model: Model,
    plain: Positions,
    images: np.ndarray,
    seed: int = 0,
    checkpoints: Checkpoints = NO_CHECKPOINTS,
    steps: Sequence[RefinementStep] = STEPS,
    dpu: Dpu | None = None,
    widen: float = 0,
    scores: np.ndarray | None = None,
    teacher: Model | None = None,
) -> Refinement:
    """Quantize a float model by `steps`, and keep the result if it beats the `plain` positions on a hold-out.

    `scores` are the `total_scores` of the images, by which the ones to learn from are chosen. Without them, the steps
    learn from all that are not in the hold-out. They aim at the model itself, or at a `teacher` that has smooth
    activations in place of its pieces.
    """
    training, holdout = split(len(images), seed)
    if scores is not None:
        training = top_scoring(model.graph, training, scores)
    teacher = teacher or model
    holdout_error = HoldoutError(teacher, images[holdout])
    plain_error = holdout_error(round_to_nearest(model.graph, plain))

    context = RefinementContext(teacher, images[training], seed, checkpoints, dpu or Dpu(), widen)
    state = RefinementState.start(model, plain, context)
    try:
        with blas_threads(1):
            for step in steps:
                release_all_unused_memory()
                state = step(state)
    except np.linalg.LinAlgError:  # what the earlier steps made is still evaluated
        warn("refinement stopped early, as the calibration images are too much alike. Give more varied ones.")

    refined = state.quantized()
    release_all_unused_memory()
    refined_error = holdout_error(refined)
    if refined_error < plain_error:
        return Refinement(refined, state.context.teacher.graph, state.maps, plain_error, refined_error)
    rounded = round_to_nearest(model.graph, plain)
    return Refinement(rounded, teacher.graph, unchanged(model.graph), plain_error, refined_error)
