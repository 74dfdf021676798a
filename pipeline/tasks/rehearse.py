"""Run the package on this machine as the board would run it, with the emulator for its DPU."""

import os
import shlex
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from yolo2dpu.common.console import say
from yolo2dpu.pipeline.artifacts.board_files import APP_LOG, package_manifest, require_elf
from yolo2dpu.pipeline.artifacts.schemas.detections import Rehearsed
from yolo2dpu.pipeline.deployment.remote_settings import app_arguments
from yolo2dpu.pipeline.engine.task import Job, Work
from yolo2dpu.pipeline.image_inputs import chosen_photos, image_facts, image_paths, names_under_one_root
from yolo2dpu.pipeline.settings import Settings, as_text
from yolo2dpu.pipeline.sources import deploy_model_path
from yolo2dpu.pipeline.tasks.detect import IMAGES_SHOWN, first_boxes, videos_of

if TYPE_CHECKING:
    from yolo2dpu.pipeline.deployment.rehearsal import Rehearsal


def _check(settings: Settings) -> None:
    """Refuse an images= that has nothing to run on, and a boot= whose words cannot be told apart."""
    image_paths(settings)
    app_arguments(settings.boot)


def _run(job: Job) -> None:
    """Unpack the archive into rehearsal/, and run its self-test, any app, and `detect` on pictures and videos."""
    from yolo2dpu.dpu.run_cache import RunCache
    from yolo2dpu.pipeline.deployment.rehearsal import Rehearsal

    settings = job.settings
    require_elf(package_manifest(job.out), job.out)
    cache = RunCache(job.kept_folder)
    cache.forget_runs()
    rehearsal = Rehearsal(job.out / "package.tar.gz", job.target / "rehearsal", cache)
    rehearsal.selftest(job.out / "selftest-report.json")
    pictures = _pictures(job)
    ending = _run_app(rehearsal, settings, pictures) if settings.app else None  # first, as it is the likeliest to fail
    images = rehearsal.detect(pictures) if pictures else []
    counts = {name: rehearsal.track(video, name) for name, video in _tracked_videos(settings).items()}
    cache.drop_unused()
    Rehearsed(score=settings.score, nms=settings.nms, images=images, counts=counts, app=ending).write(job.target)


def _tracked_videos(settings: Settings) -> dict[str, Path]:
    """The videos that get `detect` on every frame, by name: those of images=, if the package tracks."""
    return videos_of(settings) if settings.is_tracking else {}


def _run_app(rehearsal: "Rehearsal", settings: Settings, pictures: dict[str, Path]) -> str:
    """Run the app with the first video as its camera, or else with the pictures. Returns a sentence on its end."""
    from yolo2dpu.pipeline.deployment.rehearsal import frames_in, link_pictures

    assert settings.app
    arguments = app_arguments(settings.boot)
    video = next(iter(videos_of(settings).values()), None)
    say(f"  app={settings.app} runs with {video or 'the pictures'} as its camera:")
    if video:
        return rehearsal.run_app(arguments, video, frames_in(video), settings.app)
    with tempfile.TemporaryDirectory() as scratch:
        folder = link_pictures(pictures, Path(scratch, "pictures"))
        return rehearsal.run_app(arguments, folder, len(pictures), settings.app)


def _pictures(job: Job) -> dict[str, Path]:
    """The files to give the package, by the names that their results get. With no images at all, it gets its own.

    A video gives some of its frames, unless it is tracked.
    """
    from yolo2dpu.datasets.images import save_png
    from yolo2dpu.datasets.listing import PHONE_SUFFIXES

    settings = job.settings
    if deploy_model_path(settings) and not (settings.images or settings.calib):
        return {"picture.jpg": job.out / "package/selftest/picture.jpg"}
    tracked = _tracked_videos(settings)
    if tracked and len(tracked) == len(image_paths(settings)):
        return {}
    photos = chosen_photos(job, warn_of_videos=not tracked)
    if tracked:  # whose frames were written to the scratch folder
        photos = [photo for photo in photos if not photo.path.resolve().is_relative_to(job.scratch.resolve())]
    names = names_under_one_root([photo.path for photo in photos]) if photos else []
    pictures = {}
    for name, photo in zip(names, photos, strict=True):
        if name.lower().endswith(PHONE_SUFFIXES):  # which the board cannot read
            pictures[f"{name}.png"] = save_png(job.scratch / f"{name}.png", photo.pixels())
        else:
            pictures[name] = photo.path
    return pictures


def _show(settings: Settings) -> None:
    """Print what the package found and counted, how its app ended, and how to try its other commands."""
    folder = settings.out / "rehearsal"
    rehearsed = Rehearsed.read(settings.out)
    images = rehearsed.images
    say("The package passed its self-test on the emulator, which is a model of the DPU and not a board.")
    for image in images[:IMAGES_SHOWN]:
        say(f"{image.image}: {len(image.detections)} found{first_boxes(image.detections)}")
    if images:
        say(f"Pictures and detections.json for {len(images)} image(s) are in {folder}.")
    for name, counts in rehearsed.counts.items():
        say(f"{folder / name}.boxes.mp4 shows the tracks on every frame, and {name}.boxes.jsonl lists them.")
        if counts:
            say("\n  ".join([f"{folder / name}.events has the events and these counts:", *counts]))
    if settings.is_tracking and not rehearsed.counts:
        say("To see what is tracked and counted, name a video in images=.")
    if settings.webhook and any(rehearsed.counts.values()):
        say(f"The rehearsal's events were for {as_text(settings.webhook)} too. A video's have null for their time.")
    if rehearsed.app:
        say(f"{rehearsed.app} Its output is in {folder / APP_LOG}.")
    script = shlex.quote(os.path.join(".", folder / "run.sh"))
    say(f"Try the board's other commands the same way, as in `{script} detect FOLDER --serve 8080`.")
    say(f"`{script} FILE.py` runs a program of your own against the package.")


WORK = Work(
    run=_run,
    makes=(Rehearsed.FILE, "rehearsal/run.sh"),
    settings=("score", "nms"),
    facts=lambda settings: [*image_facts(settings), sys.executable, *app_arguments(settings.boot)],
    example="model=my.cfg calib=photos images=photos",
    also_takes=("images", "app", "boot"),
    check=_check,
    show=_show,
    keeps_across=("score", "nms", "package", "facts"),  # the cache goes by the ELF and the input
)
