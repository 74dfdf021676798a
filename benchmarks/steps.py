"""What each step of refinement earns: the head error without it. Name models, or none for all."""

from argparse import ArgumentParser
from dataclasses import replace
from functools import cache

import numpy as np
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


def variant_errors(name: str, seed: int) -> list[float]:
    """The head error of each variant of refinement, on the model `name`."""
    start, holdout = start_and_holdout(name, seed)
    holdout_error = HoldoutError(start.context.teacher, holdout)

    @cache
    def after(steps: tuple[RefinementStep, ...]) -> RefinementState:
        """The state after `steps`. Variants that begin alike share that work."""
        return steps[-1](after(steps[:-1])) if steps else start

    with blas_threads(1):
        return [holdout_error(after(steps).quantized()) for steps in VARIANTS.values()]


def mean_errors(name: str, seed_count: int) -> list[str]:
    """Each variant's head error as the mean over `seed_count` seeds, to three decimals."""
    errors = [variant_errors(name, seed) for seed in range(seed_count)]
    return [f"{mean:.3f}" for mean in np.mean(errors, axis=0)]


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--seeds", type=int, default=1, help="the number of seeds to average (default %(default)s)")
    options = parser.parse_args()
    columns = [mean_errors(name, options.seeds) for name in options.models]
    row("error on the hold-out", *options.models)
    for cells in zip(VARIANTS, *columns, strict=True):
        row(*cells)
