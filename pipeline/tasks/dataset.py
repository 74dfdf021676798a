"""Draw the sample of calibration images."""

from pathlib import Path

from yolo2dpu.common.console import say
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json, require_file
from yolo2dpu.pipeline.engine.task import Job, Work
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.sources import listed_inputs, manifest_files


def _check(settings: Settings) -> None:
    """Refuse a user's model that has no images to calibrate on, and a calib= that does not exist."""
    if settings.calib is None and settings.model and not settings.data:
        raise UserError(
            f"{settings.model} needs images to calibrate on. Add calib=coco, or calib= a folder of photographs."
        )
    if settings.calib not in (None, "coco") and not Path(str(settings.calib)).is_dir():
        require_file(Path(str(settings.calib)))


def _run(job: Job) -> None:
    """Write dataset.json, from calib=, or else from the training part of data=, or else from the demo's scenes."""
    from yolo2dpu.datasets.choosing import choose_calibration, demo_scenes
    from yolo2dpu.datasets.image_set import Entry, ImageSet
    from yolo2dpu.datasets.sampling import shuffled
    from yolo2dpu.datasets.scenes import CALIBRATION

    count = job.settings.calib_count
    seed = job.settings.seed
    folder = job.target / "dataset"
    if job.settings.calib is None and job.settings.data:
        training_part = ImageSet.read(job.out / "data/train.json")
        entries = [Entry(entry.photo, entry.image_id) for entry in shuffled(training_part.entries, seed)[:count]]
        sample = ImageSet(training_part.source, entries, {}, [], "the training part")
    elif job.settings.calib is None:
        sample = demo_scenes(CALIBRATION, seed * count, count, folder)
    else:
        sample = choose_calibration(job.settings.calib, count, seed, folder)
    sample.write(job.path("dataset.json"))


def _show(settings: Settings) -> None:
    """Print how many images were sampled, and from where."""
    found = read_json(settings.out / "dataset.json")
    source = " of ".join(filter(None, [found["about"], found["source"]]))
    say(f"Sampled {len(found['images'])} images from {source} into {settings.out / 'dataset.json'}.")


WORK = Work(
    run=_run,
    makes=("dataset.json",),
    settings=("calib", "calib_count", "seed"),
    facts=lambda settings: listed_inputs(settings.calib, "train"),
    chosen=lambda settings: manifest_files(settings.out / "dataset.json"),
    makes_demo=lambda settings: settings.calib is None and not settings.data,
    example="calib=photos calib_count=200",
    check=_check,
    show=_show,
    notes=lambda settings: read_json(settings.out / "dataset.json")["notes"],
)
