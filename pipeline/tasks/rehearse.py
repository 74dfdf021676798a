"""The package, run on this machine as the board would run it, with the emulator for its DPU."""

import os
import shlex
import sys

from yolo2dpu.common.console import say
from yolo2dpu.pipeline.artifacts.schemas import Rehearsed
from yolo2dpu.pipeline.engine.task import Job, Task
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.sources import deploy_model_path
from yolo2dpu.pipeline.tasks.shared import (
    DEFAULT_IMAGES,
    chosen_photos,
    image_inputs,
    listed,
    names_under_one_root,
    package_manifest,
    quantized_tasks,
    require_elf,
)


def _run(job: Job) -> None:
    from yolo2dpu.datasets.images import save_png
    from yolo2dpu.datasets.listing import PHONE_SUFFIXES
    from yolo2dpu.pipeline.deployment.rehearsal import Rehearsal

    settings = job.settings
    require_elf(package_manifest(job.out), job.out)
    rehearsal = Rehearsal(job.out / "package.tar.gz", job.target / "rehearsal")
    rehearsal.selftest(job.out / "selftest-report.json")
    if deploy_model_path(settings) and not (settings.images or settings.calib):
        pictures = {"picture.jpg": job.out / "package/selftest/picture.jpg"}
    else:
        photos, pictures = chosen_photos(job, None, DEFAULT_IMAGES), {}
        for name, photo in zip(names_under_one_root([photo.path for photo in photos]), photos, strict=True):
            if name.lower().endswith(PHONE_SUFFIXES):  # which the board cannot read
                pictures[f"{name}.png"] = save_png(job.scratch / f"{name}.png", photo.pixels())
            else:
                pictures[name] = photo.path
    Rehearsed(score=settings.score, nms=settings.nms, images=rehearsal.detect(pictures)).write(job.target)


def _show(settings: Settings) -> None:
    folder = settings.out / "rehearsal"
    images = Rehearsed.read(settings.out).images
    say("The package passed its self-test on the emulator, which is a model of the DPU and not a board.")
    for image in images[:20]:
        say(f"{image.image}: {len(image.detections)} found{listed(image.detections)}")
    say(f"Pictures and detections.json for {len(images)} image(s) are in {folder}.")
    script = shlex.quote(os.path.join(".", folder / "run.sh"))
    say(f"Try the board's other commands the same way, as in `{script} detect FOLDER --serve 8080`.")


TASK = Task(
    "rehearse",
    "run the package here, on an emulated DPU: its self-test, then images=",
    _run,
    makes=(Rehearsed.FILE, "rehearsal/run.sh"),
    needs=lambda settings: [*quantized_tasks(settings), "package"],
    settings=("score", "nms"),
    facts=lambda settings: [*image_inputs(settings), sys.executable],
    check=image_inputs,
    show=_show,
)
