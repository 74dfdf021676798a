"""Run the package on this machine as the board would run it, with the emulator for its DPU."""

import os
import shlex
import sys
from pathlib import Path

from yolo2dpu.common.console import say
from yolo2dpu.pipeline.artifacts.board_files import package_manifest, require_elf
from yolo2dpu.pipeline.artifacts.schemas import Rehearsed
from yolo2dpu.pipeline.engine.task import Job, Work
from yolo2dpu.pipeline.image_inputs import chosen_photos, image_facts, image_paths, names_under_one_root
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.sources import deploy_model_path
from yolo2dpu.pipeline.tasks.detect import IMAGES_SHOWN, first_boxes


def _run(job: Job) -> None:
    """Unpack the archive into rehearsal/, run its self-test, and write the boxes that it finds on some pictures."""
    from yolo2dpu.pipeline.deployment.rehearsal import Rehearsal

    require_elf(package_manifest(job.out), job.out)
    rehearsal = Rehearsal(job.out / "package.tar.gz", job.target / "rehearsal")
    rehearsal.selftest(job.out / "selftest-report.json")
    images = rehearsal.detect(_pictures(job))
    Rehearsed(score=job.settings.score, nms=job.settings.nms, images=images).write(job.target)


def _pictures(job: Job) -> dict[str, Path]:
    """The files to give the package, by the names that their results get. With no images at all, it gets its own."""
    from yolo2dpu.datasets.images import save_png
    from yolo2dpu.datasets.listing import PHONE_SUFFIXES

    settings = job.settings
    if deploy_model_path(settings) and not (settings.images or settings.calib):
        return {"picture.jpg": job.out / "package/selftest/picture.jpg"}
    photos = chosen_photos(job)
    names = names_under_one_root([photo.path for photo in photos])
    pictures = {}
    for name, photo in zip(names, photos, strict=True):
        if name.lower().endswith(PHONE_SUFFIXES):  # which the board cannot read
            pictures[f"{name}.png"] = save_png(job.scratch / f"{name}.png", photo.pixels())
        else:
            pictures[name] = photo.path
    return pictures


def _show(settings: Settings) -> None:
    """Print what the package found on the first pictures, and how to try its other commands."""
    folder = settings.out / "rehearsal"
    images = Rehearsed.read(settings.out).images
    say("The package passed its self-test on the emulator, which is a model of the DPU and not a board.")
    for image in images[:IMAGES_SHOWN]:
        say(f"{image.image}: {len(image.detections)} found{first_boxes(image.detections)}")
    say(f"Pictures and detections.json for {len(images)} image(s) are in {folder}.")
    script = shlex.quote(os.path.join(".", folder / "run.sh"))
    say(f"Try the board's other commands the same way, as in `{script} detect FOLDER --serve 8080`.")
    say(f"`{script} FILE.py` runs a program of your own against the package.")


WORK = Work(
    run=_run,
    makes=(Rehearsed.FILE, "rehearsal/run.sh"),
    settings=("score", "nms"),
    facts=lambda settings: [*image_facts(settings), sys.executable],
    example="model=my.cfg calib=photos images=photos",
    also_takes=("images",),
    check=image_paths,
    show=_show,
)
