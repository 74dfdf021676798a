"""What each step of refinement earns: the head error without it. Name models, or none for all."""

import sys
from dataclasses import replace
from functools import cache, partial

import numpy as np
from harness import feed, model_settings, row

import yolo2dpu
from yolo2dpu.calibration.min_diffs import calibrate_and_score
from yolo2dpu.calibration.positions import with_rounded_parameters
from yolo2dpu.calibration.recipe import Recipe
from yolo2dpu.calibration.reconstruction.least_squares import Solution, with_unknowns
from yolo2dpu.calibration.refinement import STEPS, RefinementStep
from yolo2dpu.calibration.refinement.image_selection import top_scoring, total_scores
from yolo2dpu.calibration.refinement.reconstruction import reconstruct
from yolo2dpu.calibration.refinement.state import RefinementContext, RefinementState, measure
from yolo2dpu.calibration.sensitivity.head_error import HoldoutError
from yolo2dpu.calibration.smooth import smooth_originals
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS
from yolo2dpu.network.graph import Conv
from yolo2dpu.pipeline.artifacts.loaders import calibration_inputs, load_float
from yolo2dpu.pipeline.settings import Settings

MODELS = "yolov3-tiny", "yolo-fastest-1.1-xl", "mobilenetv2-yolov3-nano-coco", "yolov5n-coco"
TRAINING_IMAGES = 112
HOLDOUT_IMAGES = 48
BATCH_SIZE = 16


def rounded_to_nearest(conv: Conv, solution: Solution) -> Conv:
    """The convolution with its least-squares solution rounded to nearest, in place of GPTQ-style rounding."""
    return with_rounded_parameters(with_unknowns(conv, solution.best))


def allow_widening(state: RefinementState) -> RefinementState:
    """A step that sets widen=0.2 for the steps after it."""
    return replace(state, context=replace(state.context, widen=0.2))


def without(step: RefinementStep) -> tuple[RefinementStep, ...]:
    """All the steps of refinement but one."""
    return tuple(each for each in STEPS if each is not step)


VARIANTS = {
    "plain min-diffs": (),
    "every step": STEPS,
    **{f"without {step.__name__}": without(step) for step in STEPS if step is not measure},
    "reconstruction rounded to nearest": (*without(reconstruct), partial(reconstruct, rounding=rounded_to_nearest)),
    # Just before the two steps that it affects, so that the earlier ones are shared with the other variants.
    "widen=0.2": (*STEPS[:-2], allow_widening, *STEPS[-2:]),
}


def compare_variants(name: str) -> None:
    """Print a row for each variant of refinement, with its head error on the model `name`."""
    count = TRAINING_IMAGES + HOLDOUT_IMAGES
    out = yolo2dpu.build("freeze", "dataset", calib_count=count, **model_settings(name))
    original = load_float(out)
    images, holdout = np.split(calibration_inputs(Settings(out=out), original, count), [TRAINING_IMAGES])
    model = Recipe().with_piecewise(original, feed(images))
    holdout_error = HoldoutError(original, holdout)
    batches = np.split(images, TRAINING_IMAGES // BATCH_SIZE)
    plain, scores = calibrate_and_score(model.graph, batches, partial(total_scores, model), "min-diffs", NO_CHECKPOINTS)
    chosen = top_scoring(model.graph, np.arange(TRAINING_IMAGES), scores)
    start = RefinementState(model, plain, RefinementContext(images[chosen]), smooth=smooth_originals(model.graph))

    @cache
    def after(steps: tuple[RefinementStep, ...]) -> RefinementState:
        """The state after `steps`. Variants that begin alike share that work."""
        return steps[-1](after(steps[:-1])) if steps else start

    for title, steps in VARIANTS.items():
        row(name, title, f"{holdout_error(after(steps).quantized()):.4f}")


if __name__ == "__main__":
    row("model", "steps", "error on the hold-out")
    for name in sys.argv[1:] or MODELS:
        compare_variants(name)
