"""Choose every tensor's position by min-diffs, and refine the weights."""

from yolo2dpu.common.console import gathered_warnings, say, warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.engine.task import Job, Work
from yolo2dpu.pipeline.settings import Settings


def _check(settings: Settings) -> None:
    """Refuse widen= without the refinement that it is a step of."""
    if settings.widen and not settings.refine:
        raise UserError("widen= is a step of refinement. Remove it, or refine=no.")


def _run(job: Job) -> None:
    """Calibrate the float model, and write calibration.json, with the weights if refinement improved them."""
    from yolo2dpu.calibration.diagnostics import layer_statistics
    from yolo2dpu.calibration.holdout import FEW_IMAGES
    from yolo2dpu.calibration.inputs import input_count
    from yolo2dpu.calibration.positions import Positions
    from yolo2dpu.dpu.checks import require_attention_fits
    from yolo2dpu.pipeline.artifacts.loaders import (
        calibration_feed,
        calibration_set,
        chosen_dpu,
        load_last_float,
        make_and_save_piecewise,
        recipe,
    )
    from yolo2dpu.pipeline.artifacts.stages import IMAGES_FOR_STATISTICS, Calibration, RefinementErrors

    settings = job.settings
    model = load_last_float(settings)
    require_attention_fits(model.graph, chosen_dpu(settings))
    count = input_count(model, len(calibration_set(job.out).entries), settings.calib_count)
    feed = calibration_feed(settings, model)
    with gathered_warnings() as warnings:  # the report shows them too
        if count < FEW_IMAGES:
            warn(f"{count} calibration images are few. It will work, but 100 or more give better accuracy.")
        piecewise = make_and_save_piecewise(job, model, feed)
        result = recipe(settings).calibrated(piecewise, feed, job.checkpoints, original=model)
    for text in warnings:
        warn(text)
    stored = Calibration(
        positions=Positions.of(result.graph),
        adjusted_weights=None,
        method=settings.method,
        plain_positions=result.plain,
        refinement=None,
        warnings=tuple(warnings),
    )
    if refined := result.refinement:
        stored.refinement = RefinementErrors(
            plain_error=refined.plain_error, refined_error=refined.refined_error, kept=refined.improved
        )
        if refined.improved:
            share = refined.refined_error / refined.plain_error
            say(f"  On the hold-out images, refinement leaves {share:.1%} of the error.")
            images = feed.sample[:IMAGES_FOR_STATISTICS]
            stored.layers = layer_statistics(refined.teacher, result.graph, images, refined.maps)
            stored.adjusted_weights = Calibration.save_model(job.target, model.with_graph(result.graph))
        else:
            say(f"  Refinement did no better on the hold-out images, so plain {settings.method} is kept.")
    stored.write(job.target)


WORK = Work(
    run=_run,
    makes=("calibration.json",),
    settings=("method", "batch", "calib_count", "refine", "widen", "seed"),
    reads=lambda settings: {"dcf": settings.dcf if settings.refine else None},
    example="model=my.cfg calib=photos widen=0.1",
    also_takes=("dcf",),
    check=_check,
    show=lambda settings: say(f"Wrote {settings.out / 'calibration.json'}."),
)
