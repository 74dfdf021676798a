"""Float and int8 boxes on some images, drawn side by side and written as JSON."""

from pathlib import Path

from yolo2dpu.common.console import say
from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.artifacts.schemas import Detected, PictureBoxes
from yolo2dpu.pipeline.engine.task import Job, Task
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.tasks.shared import (
    DEFAULT_IMAGES,
    chosen_photos,
    image_inputs,
    listed,
    names_under_one_root,
    require_anchors,
)


def _check(settings: Settings) -> None:
    require_anchors(settings)
    for video in _videos(settings).values():
        _require_small_frames(video)


def _require_small_frames(video: Path) -> None:
    from yolo2dpu.board.limits import IMAGE_PIXELS
    from yolo2dpu.board.sources.video_reader import VideoReader

    reader = VideoReader(str(video))
    if reader.width * reader.height > IMAGE_PIXELS:
        raise UserError(
            f"{video} has frames of {reader.width}x{reader.height}, and a video is annotated only up to "
            f"{IMAGE_PIXELS // 10**6} million pixels. Scale it down."
        )


def _videos(settings: Settings) -> dict[str, Path]:
    from yolo2dpu.datasets.listing import is_video

    paths = [path for path in image_inputs(settings) if isinstance(path, Path) and is_video(path)]
    return dict(zip(names_under_one_root(paths), paths, strict=True)) if paths else {}


def _run(job: Job) -> None:
    from yolo2dpu.board.model.drawing import as_jpeg
    from yolo2dpu.board.sources.listing import natural_key
    from yolo2dpu.common.console import track_each
    from yolo2dpu.pipeline.inference import load
    from yolo2dpu.pipeline.report.pictures import side_by_side
    from yolo2dpu.pipeline.videos import annotate_video

    thresholds = {"score": job.settings.score, "nms": job.settings.nms}
    networks = {name: load(job.out, quantized=name == "int8", **thresholds) for name in ("float", "int8")}
    photos = sorted(chosen_photos(job, None, DEFAULT_IMAGES), key=lambda photo: natural_key(str(photo.path)))
    names, records = names_under_one_root([photo.path for photo in photos]), []
    for photo, name in zip(track_each(photos, "detecting"), names, strict=True):
        picture = photo.pixels()
        found = {title: network.detect(picture) for title, network in networks.items()}
        job.path(f"detect/{name}.boxes.jpg").write_bytes(as_jpeg(side_by_side(picture, found)))
        about = {"image": name, "width": picture.shape[1], "height": picture.shape[0]}
        records.append(PictureBoxes.model_validate(about | {title: boxes.as_json() for title, boxes in found.items()}))
    for name, video in _videos(job.settings).items():
        annotate_video(networks["int8"], video, job.path(f"detect/{name}.boxes"))
    Detected(**thresholds, images=records).write(job.target)


def _show(settings: Settings) -> None:
    images = Detected.read(settings.out).images
    for image in images[:20]:
        say(f"{image.image}: {len(image.float)} in float, {len(image.int8)} in int8{listed(image.int8)}")
    say(f"Pictures and detections.json for {len(images)} image(s) are in {settings.out / 'detect'}.")
    for name in _videos(settings):
        frames = (settings.out / f"detect/{name}.boxes.jsonl").read_bytes().count(b"\n")
        say(f"{name}.boxes.mp4 there has {frames} frames in int8, and {name}.boxes.jsonl their boxes.")


TASK = Task(
    "detect",
    "draw the boxes on images= or on a video, and write them as JSON",
    _run,
    makes=(Detected.FILE,),
    needs=lambda _: ["freeze", "dataset", "quantize"],
    settings=("score", "nms"),
    facts=image_inputs,
    check=_check,
    show=_show,
)
