"""A narrower float model, also saved for Darknet."""

from yolo2dpu.common.console import say
from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.engine.task import Job, Task
from yolo2dpu.pipeline.settings import Settings


def _check(settings: Settings) -> None:
    if not settings.prune:
        raise UserError("prune needs the share of the DPU's cycles to remove. Add prune=0.25, for example.")


def _run(job: Job) -> None:
    import numpy as np

    from yolo2dpu.common.checkpoints import Arrays
    from yolo2dpu.network.model_archive import as_arrays, from_arrays
    from yolo2dpu.pipeline.artifacts.loaders import (
        calibration_feed,
        calibration_images,
        load_float,
        piecewise_and_saved,
        recipe,
        save_darknet,
        save_float,
    )

    def work() -> Arrays:
        result = recipe(job.settings).pruned(model, feed, job.checkpoints)
        return as_arrays(result) | {"note": np.array(result.notes[-1])}

    model = load_float(job.out)
    model = piecewise_and_saved(job, model, feed := calibration_feed(job.settings, model.preprocessor), "pruned")
    arrays = job.kept.remember("pruned", work)
    pruned = model.with_graph(from_arrays(arrays).graph, str(arrays["note"]))
    say(f"  {pruned.notes[-1]}")
    save_float(pruned, job.target / "pruned")
    save_darknet(pruned, calibration_images(job.out, model.preprocessor, 16), job.path("pruned/pruned"))


TASK = Task(
    "prune",
    "remove the channels that matter least per DPU cycle, and refit the rest (with prune=)",
    _run,
    makes=("pruned/model.npz", "pruned/model.json", "pruned/frozen.pb"),
    needs=lambda _: ["freeze:model.npz", "freeze:model.json", "dataset"],
    after=["inspect"],
    settings=("prune", "seed"),
    reads=lambda settings: {"dcf": settings.dcf},
    keeps_across=("freeze:model.json",),
    check=_check,
    show=lambda settings: say(f"The pruned model is in {settings.out / 'pruned'}."),
)
