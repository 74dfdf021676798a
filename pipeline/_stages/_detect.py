"""Float and int8 boxes on some images, drawn side by side and written as JSON."""

from pathlib import Path
from typing import TYPE_CHECKING

from yolo2dpu.common._console import say
from yolo2dpu.common._files import read_json, write_json
from yolo2dpu.pipeline._settings import Settings
from yolo2dpu.pipeline._stage import Job, Stage
from yolo2dpu.pipeline._stages._evaluate import require_anchors

if TYPE_CHECKING:
    from yolo2dpu.datasets._images import Photo

_DEFAULT_IMAGES, _VIDEO_FRAMES = 8, 32


def image_inputs(settings: Settings) -> list[Path | str]:
    from yolo2dpu.datasets._listing import list_images

    paths = list_images(Path(settings.images), "valid") if settings.images else []
    return [*paths, *map(Path, paths)]


def chosen_photos(job: Job, most: int | None, default: int) -> "list[Photo]":
    from yolo2dpu.datasets._listing import list_images
    from yolo2dpu.datasets._manifest import Manifest
    from yolo2dpu.datasets._sampling import readable, with_videos_as_frames

    if job.settings.images is None:
        return Manifest.read(job.out / "dataset.json").photos[:default]
    paths = with_videos_as_frames(list_images(Path(job.settings.images), "valid"), _VIDEO_FRAMES, job.scratch)
    return readable(paths, most or len(paths), job.settings.images)[0]


def _check(settings: Settings) -> None:
    require_anchors(settings)
    image_inputs(settings)


def _run(job: Job) -> None:
    import os

    from yolo2dpu.board._decoder import as_json
    from yolo2dpu.board._drawing import as_jpeg
    from yolo2dpu.common._console import track_each
    from yolo2dpu.pipeline._inference import load
    from yolo2dpu.pipeline._pictures import side_by_side

    thresholds = {"score": job.settings.score, "nms": job.settings.nms}
    networks = {name: load(job.out, quantized=name == "int8", **thresholds) for name in ("float", "int8")}
    photos = chosen_photos(job, None, _DEFAULT_IMAGES)
    paths = [os.path.abspath(photo.path) for photo in photos]
    root = os.path.commonpath([os.path.dirname(path) for path in paths])
    records = []
    for photo, path in zip(track_each(photos, "detecting"), paths, strict=True):
        picture, name = photo.pixels(), os.path.relpath(path, root)
        found = {title: network.detect(picture) for title, network in networks.items()}
        job.path(f"detect/{name}.boxes.jpg").write_bytes(as_jpeg(side_by_side(picture, found)))
        about = {"image": name, "width": picture.shape[1], "height": picture.shape[0]}
        records.append(about | {title: as_json(boxes) for title, boxes in found.items()})
    write_json(job.path("detect/detections.json"), thresholds | {"images": records})


def _show(settings: Settings) -> None:
    images = read_json(settings.out / "detect/detections.json")["images"]
    for image in images[:20]:
        boxes = ", ".join(f"{box['label']} {box['score']:.2f}" for box in image["int8"][:6])
        say(
            f"{image['image']}: {len(image['float'])} in float, {len(image['int8'])} in int8"
            + (f" ({boxes})" if boxes else "")
        )
    say(f"Pictures and detections.json for {len(images)} image(s) are in {settings.out / 'detect'}.")


STAGE = Stage(
    "detect",
    "draw float and int8 boxes on images=, and write them as JSON",
    _run,
    needs=lambda _: ["freeze", "dataset", "quantize"],
    settings=("score", "nms"),
    inputs=image_inputs,
    check=_check,
    show=_show,
)
