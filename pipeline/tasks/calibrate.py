"""Every tensor's position, by min-diffs and then by refinement."""

from yolo2dpu.common.console import say, warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.engine.task import Job, Task
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.tasks.shared import float_numbers


def _check(settings: Settings) -> None:
    if settings.widen and not settings.refine:
        raise UserError("widen= is a step of refinement. Remove it, or refine=no.")


def _run(job: Job) -> None:
    from yolo2dpu.calibration.diagnostics import layer_statistics
    from yolo2dpu.calibration.holdout import FEW_IMAGES
    from yolo2dpu.calibration.positions import Positions
    from yolo2dpu.pipeline.artifacts.loaders import (
        calibration_feed,
        calibration_set,
        load_unrounded,
        piecewise_and_saved,
        recipe,
    )
    from yolo2dpu.pipeline.artifacts.stages import IMAGES_FOR_STATISTICS, Calibration, RefinementErrors

    settings, model = job.settings, load_unrounded(job.settings)
    if (count := len(calibration_set(job.out).entries)) < FEW_IMAGES:
        warn(f"{count} calibration images are few. It will work, but 100 or more give better accuracy.")
    feed = calibration_feed(settings, model.preprocessor)
    result = recipe(settings).calibrated(piecewise_and_saved(job, model, feed), feed, job.checkpoints)
    stored = Calibration(
        positions=Positions.of(result.graph),
        adjusted_weights=None,
        method=settings.method,
        plain_positions=result.plain,
        refinement=None,
    )
    if refined := result.refinement:
        errors = {"plain_error": refined.plain_error, "refined_error": refined.refined_error}
        stored.refinement = RefinementErrors(**errors, kept=refined.improved)
        if refined.improved:
            share = refined.refined_error / refined.plain_error
            say(f"  On images held aside, refinement leaves {share:.0%} of the error.")
            stored.layers = layer_statistics(refined.reference, result.graph, feed.sample[:IMAGES_FOR_STATISTICS])
            stored.adjusted_weights = Calibration.save_model(job.target, model.with_graph(result.graph))
        else:
            say(f"  Refinement did no better on the images held aside, so plain {settings.method} is kept.")
    stored.write(job.target)


TASK = Task(
    "calibrate",
    "choose each tensor's position, and refine the weights",
    _run,
    makes=("calibration.json",),
    needs=lambda settings: [float_numbers(settings), "dataset"],
    after=["inspect"],  # so that a layer the DPU cannot run is reported before the long work
    settings=("method", "batch", "refine", "widen", "seed"),
    reads=lambda settings: {"dcf": settings.dcf if settings.refine else None},
    check=_check,
    show=lambda settings: say(f"Wrote {settings.out / 'calibration.json'}."),
)
