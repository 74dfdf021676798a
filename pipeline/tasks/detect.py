"""Find the float and int8 boxes on some images, draw them side by side, and write them as JSON."""

from pathlib import Path

from yolo2dpu.common.console import say
from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.artifacts.schemas.base import DetectionsJson
from yolo2dpu.pipeline.artifacts.schemas.detections import Detected, PictureBoxes
from yolo2dpu.pipeline.engine.task import Job, Work
from yolo2dpu.pipeline.image_inputs import chosen_photos, image_facts, image_paths, names_under_one_root
from yolo2dpu.pipeline.model_inputs import require_anchors
from yolo2dpu.pipeline.settings import COUNTING_SETTINGS, Settings

IMAGES_SHOWN = 20
_BOXES_SHOWN = 6


def _check(settings: Settings) -> None:
    """Refuse a model whose boxes cannot be decoded, and a video that is too large to annotate."""
    require_anchors(settings)
    for video in videos_of(settings).values():
        _require_small_frames(video)


def _require_small_frames(video: Path) -> None:
    """Refuse a video whose frames have more pixels than a picture may."""
    from yolo2dpu.board.limits import IMAGE_PIXELS
    from yolo2dpu.board.sources.video_reader import VideoReader

    reader = VideoReader(str(video))
    if reader.width * reader.height > IMAGE_PIXELS:
        raise UserError(
            f"{video} has frames of {reader.width}x{reader.height}, and a video is annotated only up to "
            f"{IMAGE_PIXELS // 10**6} million pixels. Scale it down."
        )


def videos_of(settings: Settings) -> dict[str, Path]:
    """The videos among images=, by the names that their results get."""
    from yolo2dpu.datasets.listing import videos_among

    paths = list(map(Path, videos_among(image_paths(settings))))
    return dict(zip(names_under_one_root(paths), paths, strict=True)) if paths else {}


def _run(job: Job) -> None:
    """Write a drawing for each picture, an annotated copy of each video, and detections.json."""
    from yolo2dpu.board.model.drawing import as_jpeg
    from yolo2dpu.board.sources.listing import natural_key
    from yolo2dpu.common.console import track_each
    from yolo2dpu.pipeline.artifacts.loaders import load_quantized
    from yolo2dpu.pipeline.inference import load
    from yolo2dpu.pipeline.report.pictures import side_by_side
    from yolo2dpu.pipeline.videos import annotate_video

    thresholds = {"score": job.settings.score, "nms": job.settings.nms}
    networks = {name: load(job.out, quantized=name == "int8", **thresholds) for name in ("float", "int8")}
    photos = chosen_photos(job, warn_of_videos=False)  # `annotate_video` warns of a damaged one
    photos = sorted(photos, key=lambda photo: natural_key(str(photo.path)))
    names = names_under_one_root([photo.path for photo in photos])
    records = []
    for photo, name in zip(track_each(photos, "detecting"), names, strict=True):
        picture = photo.pixels()
        found = {title: network.detect(picture) for title, network in networks.items()}
        job.path(f"detect/{name}.boxes.jpg").write_bytes(as_jpeg(side_by_side(picture, found)))
        about = {"image": name, "width": picture.shape[1], "height": picture.shape[0]}
        records.append(PictureBoxes.model_validate(about | {title: boxes.as_json() for title, boxes in found.items()}))
    counts = {
        name: annotate_video(load_quantized(job.out), job.settings, video, job.path(f"detect/{name}"))
        for name, video in videos_of(job.settings).items()
    }
    Detected(**thresholds, images=records, counts=counts).write(job.target)


def first_boxes(boxes: DetectionsJson) -> str:
    """The labels and scores of a picture's first few boxes, in brackets, to end a line with. Empty if it has none."""
    names = ", ".join(f"{box['label']} {box['score']:.2f}" for box in boxes[:_BOXES_SHOWN])
    return f" ({names})" if boxes else ""


def _show(settings: Settings) -> None:
    """Print what was found on the first pictures, and where the results are."""
    detected = Detected.read(settings.out)
    images = detected.images
    for image in images[:IMAGES_SHOWN]:
        say(f"{image.image}: {len(image.float)} in float, {len(image.int8)} in int8{first_boxes(image.int8)}")
    say(f"Pictures and detections.json for {len(images)} image(s) are in {settings.out / 'detect'}.")
    for name in videos_of(settings):
        frames = (settings.out / f"detect/{name}.boxes.jsonl").read_bytes().count(b"\n")
        say(f"{name}.boxes.mp4 there has {frames} frames in int8, and {name}.boxes.jsonl their boxes.")
        if counts := detected.counts.get(name):
            say("\n  ".join([f"{name}.events there has its events and these counts:", *counts]))
    if settings.is_tracking and not videos_of(settings):
        say("Nothing was tracked or counted, since that takes a video. Name one in images=.")


WORK = Work(
    run=_run,
    makes=(Detected.FILE,),
    settings=("score", "nms", *COUNTING_SETTINGS),
    facts=lambda settings: [*image_facts(settings), settings.webhook or ""],
    example="model=my.cfg calib=photos images=clip.mp4 lines=gate:0,0.5,1,0.5",
    also_takes=("images", "webhook"),
    check=_check,
    show=_show,
)
