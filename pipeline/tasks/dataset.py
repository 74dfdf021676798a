"""The sample of calibration images."""

from pathlib import Path

from yolo2dpu.common.console import say
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json, require_file
from yolo2dpu.pipeline.engine.task import Job, Task
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.sources import listed_inputs, manifest_files


def _check(settings: Settings) -> None:
    if settings.calib is None and settings.model and not settings.data:
        raise UserError(
            f"{settings.model} needs images to calibrate on. Add calib=coco, or calib= a folder of photographs."
        )
    if settings.calib not in (None, "coco") and not Path(str(settings.calib)).is_dir():
        require_file(Path(str(settings.calib)))


def _run(job: Job) -> None:
    from yolo2dpu.datasets.choosing import choose_calibration, demo_scenes
    from yolo2dpu.datasets.image_set import Entry, ImageSet
    from yolo2dpu.datasets.sampling import shuffled
    from yolo2dpu.datasets.scenes import CALIBRATION

    count, seed, folder = job.settings.calib_count, job.settings.seed, job.target / "dataset"
    if job.settings.calib is None and job.settings.data:
        learnt = ImageSet.read(job.out / "data/train.json")
        entries = [Entry(entry.photo, entry.image_id) for entry in shuffled(learnt.entries, seed)[:count]]
        sample = ImageSet(learnt.source, entries, {}, [], "the training part")
    elif job.settings.calib is None:
        sample = demo_scenes(CALIBRATION, seed * count, count, folder)
    else:
        sample = choose_calibration(job.settings.calib, count, seed, folder)
    sample.write(job.path("dataset.json"))


def _show(settings: Settings) -> None:
    found = read_json(settings.out / "dataset.json")
    source = " of ".join(filter(None, [found["about"], found["source"]]))
    say(f"Sampled {len(found['images'])} images from {source} into {settings.out / 'dataset.json'}.")


TASK = Task(
    "dataset",
    "sample the calibration images, downloading them if need be",
    _run,
    makes=("dataset.json",),
    needs=lambda settings: ["data"] if settings.data and not settings.calib else [],
    settings=("calib", "calib_count", "seed"),
    facts=lambda settings: listed_inputs(settings.calib, "train"),
    chosen=lambda settings: manifest_files(settings.out / "dataset.json"),
    is_demos=lambda settings: settings.calib is None and not settings.data,
    check=_check,
    show=_show,
    notes=lambda settings: read_json(settings.out / "dataset.json")["notes"],
)
