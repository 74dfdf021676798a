"""What each step of refinement earns: the error at the heads without it. Name models, or none for all."""

import sys
from dataclasses import replace
from functools import cache, partial

import numpy as np
from harness import feed, model_settings, row

import yolo2dpu
from yolo2dpu.calibration import refinement as steps
from yolo2dpu.calibration.min_diffs import calibrate_and_rate
from yolo2dpu.calibration.recipe import Recipe
from yolo2dpu.calibration.reconstruction.least_squares import Solution, with_unknowns
from yolo2dpu.calibration.refinement.image_selection import top_scoring, total_scores
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS
from yolo2dpu.network.arithmetic import round_parameters
from yolo2dpu.network.graph import Conv
from yolo2dpu.pipeline.artifacts.loaders import calibration_images, load_float

MODELS = "yolov3-tiny", "yolo-fastest-1.1-xl", "mobilenetv2-yolov3-nano-coco", "yolov5n-coco"
LEARNING, ASIDE = 112, 48


def to_nearest(conv: Conv, solution: Solution) -> Conv:
    real = with_unknowns(conv, solution.best)
    return replace(
        real,
        weights=round_parameters(real.weights, conv.weights_position),
        bias=round_parameters(real.bias, conv.bias_position),
    )


def without(step: steps.Step) -> tuple[steps.Step, ...]:
    return tuple(each for each in steps.STEPS if each is not step)


VARIANTS = {
    "plain min-diffs": (),
    "every step": steps.STEPS,
    **{f"without {step.__name__}": without(step) for step in steps.STEPS if step is not steps.RefinementState.surveyed},
    "refit rounded to nearest": (*without(steps.refit), partial(steps.refit, rounding=to_nearest)),
    "widen=0.2": (*steps.STEPS[:-2], lambda state: replace(state, widen=0.2), *steps.STEPS[-2:]),
}


def main(name: str) -> None:
    out = yolo2dpu.build("freeze", "dataset", calib_count=LEARNING + ASIDE, **model_settings(name))
    original = load_float(out)
    images, aside = np.split(calibration_images(out, original.preprocessor, LEARNING + ASIDE), [LEARNING])
    model = Recipe().curved(original, feed(images))
    rate, judge = partial(total_scores, model), steps.HoldoutError(model, aside)
    plain, scores = calibrate_and_rate(model.graph, np.split(images, 7), rate, "min-diffs", NO_CHECKPOINTS)
    start = steps.RefinementState(
        model, plain, {}, images[top_scoring(model.graph, np.arange(LEARNING), scores)], 0, NO_CHECKPOINTS
    )

    @cache
    def after(taken: tuple[steps.Step, ...]) -> steps.RefinementState:
        return taken[-1](after(taken[:-1])) if taken else start

    for title, taken in VARIANTS.items():
        row(name, title, f"{judge(after(taken).quantized()):.4f}")


row("model", "steps", "error on the images held aside")
for each in sys.argv[1:] or MODELS:
    main(each)
