"""Every tensor's position, by min-diffs and then by refinement."""

from dataclasses import asdict
from typing import Any

from yolo2dpu.common._console import say, warn
from yolo2dpu.pipeline._stage import Job, Stage
from yolo2dpu.pipeline._tasks.shared import float_stage


def _run(job: Job) -> None:
    import numpy as np

    from yolo2dpu.calibration._diagnostics import layer_statistics
    from yolo2dpu.calibration._held_aside import FEW_IMAGES
    from yolo2dpu.calibration._min_diffs import calibrate
    from yolo2dpu.calibration._refinement import refine
    from yolo2dpu.common._console import track
    from yolo2dpu.datasets._images import batches
    from yolo2dpu.pipeline import _built as built

    settings, model = job.settings, built.load_to_quantize(job.settings)
    photos = built.calibration_set(job.out).photos
    if len(photos) < FEW_IMAGES:
        warn(f"{len(photos)} calibration images are few. It will work, but 100 or more give better accuracy.")
    feed = track(
        batches(photos, model.graph.input.shape, settings.batch),
        "min-diffs",
        np.ones(-(-len(photos) // settings.batch)).tolist(),
    )
    plain = calibrate(model.graph, feed, settings.method, job.checkpoints)
    facts: dict[str, Any] = {"method": settings.method, "plain_positions": asdict(plain), "refinement": None}
    if not settings.refine:
        built.save_calibration(job.path("calibration.json"), plain, None, facts)
        return
    images = built.calibration_images(job.out, model.graph)
    result = refine(model, plain, images, settings.seed, job.checkpoints)
    facts["refinement"] = {
        "plain_error": result.plain_error,
        "refined_error": result.refined_error,
        "kept": result.improved,
    }
    if result.improved:
        say(f"  On images held aside, refinement leaves {result.refined_error / result.plain_error:.0%} of the error.")
        facts["layers"] = layer_statistics(result.reference, result.graph, images[: built.IMAGES_FOR_STATISTICS])
    else:
        say(f"  Refinement did no better on the images held aside, so plain {settings.method} is kept.")
    built.save_calibration(job.path("calibration.json"), plain, result.graph if result.improved else None, facts)


STAGE = Stage(
    "calibrate",
    "choose each tensor's position, and refine the weights",
    _run,
    needs=lambda settings: [float_stage(settings), "dataset"],
    after=["inspect"],  # so that a layer the DPU cannot run is reported before the long work
    settings=("method", "batch", "refine", "seed"),
    show=lambda settings: say(f"Wrote {settings.out / 'calibration.json'}."),
)
