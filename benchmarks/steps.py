"""What each step of refinement earns: the head error without it. Name models, or none for all."""

import sys
from dataclasses import replace
from functools import cache

from harness import row
from holdout import MODELS, start_and_holdout

from yolo2dpu.calibration.refinement import STEPS, RefinementStep
from yolo2dpu.calibration.refinement.state import RefinementState, measure
from yolo2dpu.calibration.sensitivity.head_error import HoldoutError
from yolo2dpu.common.machine import blas_threads


def widened(share: float) -> tuple[RefinementStep, ...]:
    """All the steps with another `widen`. It is set just before the last two, so the others are shared."""
    return *STEPS[:-2], lambda state: replace(state, context=replace(state.context, widen=share)), *STEPS[-2:]


def without(step: RefinementStep) -> tuple[RefinementStep, ...]:
    """All the steps of refinement but one."""
    return tuple(each for each in STEPS if each is not step)


VARIANTS = {
    "plain min-diffs": (),
    "every step": STEPS,
    **{f"without {step.__name__}": without(step) for step in STEPS if step is not measure},
    "widen=0": widened(0),
    "widen=0.25": widened(0.25),
}


def variant_errors(name: str) -> list[str]:
    """The head error of each variant of refinement, on the model `name`."""
    start, holdout = start_and_holdout(name)
    holdout_error = HoldoutError(start.context.teacher, holdout)

    @cache
    def after(steps: tuple[RefinementStep, ...]) -> RefinementState:
        """The state after `steps`. Variants that begin alike share that work."""
        return steps[-1](after(steps[:-1])) if steps else start

    with blas_threads(1):
        return [f"{holdout_error(after(steps).quantized()):.3f}" for steps in VARIANTS.values()]


if __name__ == "__main__":
    names = sys.argv[1:] or MODELS
    columns = [variant_errors(name) for name in names]
    row("error on the hold-out", *names)
    for cells in zip(VARIANTS, *columns, strict=True):
        row(*cells)
