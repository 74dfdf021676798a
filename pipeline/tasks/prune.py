"""Make a narrower float model, and also save it for Darknet."""

from yolo2dpu.common.console import say
from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.engine.task import Job, Work
from yolo2dpu.pipeline.settings import Settings

_IMAGES_FOR_BATCH_NORMS = 16


def _check(settings: Settings) -> None:
    """Refuse to prune by nothing."""
    if not settings.prune:
        raise UserError("prune needs the share of the DPU's cycles to remove. Add prune=0.25, for example.")


def _run(job: Job) -> None:
    """Prune the float model, or take the kept result if only its class names have changed, and write pruned/."""
    import numpy as np

    from yolo2dpu.common.checkpoints import Arrays
    from yolo2dpu.dpu.checks import require_attention_fits
    from yolo2dpu.network.model_archive import as_arrays, from_arrays
    from yolo2dpu.pipeline.artifacts.loaders import (
        calibration_feed,
        calibration_inputs,
        chosen_dpu,
        load_float,
        make_and_save_piecewise,
        recipe,
        save_darknet,
        save_float,
    )

    original = load_float(job.out)
    require_attention_fits(original.graph, chosen_dpu(job.settings))
    feed = calibration_feed(job.settings, original)
    model = make_and_save_piecewise(job, original, feed, "pruned")

    def prune() -> Arrays:
        """The pruned model and the note on it, in the form in which they are kept between runs."""
        result = recipe(job.settings).pruned(model, feed, job.checkpoints)
        return as_arrays(result) | {"note": np.array(result.notes[-1])}

    arrays = job.kept.remember("pruned", prune)
    pruned = model.with_graph(from_arrays(arrays).graph, str(arrays["note"]))
    say(f"  {pruned.notes[-1]}")
    save_float(pruned, job.target / "pruned")
    images = calibration_inputs(job.settings, original, _IMAGES_FOR_BATCH_NORMS)
    save_darknet(pruned, images, job.path("pruned/pruned"))


WORK = Work(
    run=_run,
    makes=("pruned/model.npz", "pruned/model.json", "pruned/frozen.pb"),
    settings=("prune", "calib_count", "seed"),
    reads=lambda settings: {"dcf": settings.dcf},
    keeps_across=("freeze:model.json",),
    example="model=my.cfg calib=photos prune=0.25",
    also_takes=("dcf",),
    check=_check,
    show=lambda settings: say(f"The pruned model is in {settings.out / 'pruned'}."),
)
