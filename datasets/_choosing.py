"""From what the user named to a sample: COCO by download, files, a video, or the demo's scenes."""

from collections.abc import Sequence
from pathlib import Path

from yolo2dpu.common._errors import UserError
from yolo2dpu.datasets import _coco as coco
from yolo2dpu.datasets import _scenes as scenes
from yolo2dpu.datasets._image_set import Entry, ImageSet, entry_for
from yolo2dpu.datasets._images import save_png
from yolo2dpu.datasets._labels.locating import LabelSource, locate_labels
from yolo2dpu.datasets._labels.truth import Box
from yolo2dpu.datasets._listing import list_images
from yolo2dpu.datasets._sampling import readable, shuffled, with_videos_as_frames

DEMO_SOURCE = "the demo's generated scenes"
_COCO_VALIDATION_COUNT = 500
_VIDEO_FRAMES = 100


def demo_scenes(stream: int, first: int, count: int, folder: Path) -> ImageSet:
    made = [scenes.scene(stream, index) for index in range(first, first + count)]
    paths = [save_png(folder / f"{index:04}.png", picture) for index, (picture, _) in enumerate(made)]
    entries = []
    for index, photo in enumerate(readable(paths, count, folder)[0]):
        boxes = (
            Box(scenes.CLASSES[int(kind)], x, y, right - x, bottom - y)
            for x, y, right, bottom, kind in made[index][1].tolist()
        )
        entries.append(Entry(photo, index, tuple(boxes)))
    return ImageSet(DEMO_SOURCE, entries, dict(enumerate(scenes.CLASSES)) if stream == scenes.VALIDATION else {}, [])


def choose_calibration(source: str, count: int, seed: int, folder: Path) -> ImageSet:
    """`source` is `coco` or a path. Frames of a video are saved under `folder`."""
    if source == "coco":
        paths = coco.fetch_images("train2017", shuffled(coco.image_ids("train2017"), seed)[:count])
    else:
        paths = shuffled(with_videos_as_frames(list_images(Path(source), "train"), count, folder), seed)
    photos, skipped = readable(paths, count, source)
    return ImageSet(source, list(map(entry_for, photos)), {}, skipped)


def choose_validation(
    source: str, labels: Path | None, count: int | None, classes: Sequence[str], folder: Path
) -> ImageSet:
    """The sample does not follow the seed, so that runs with different seeds are scored alike."""
    if source == "coco":
        paths = coco.fetch_images("val2017", shuffled(coco.image_ids("val2017"), 0)[: count or _COCO_VALIDATION_COUNT])
        found: LabelSource | None = LabelSource(labels or coco.annotations("val2017"), {}, None)
    else:
        paths = with_videos_as_frames(list_images(Path(source), "valid"), count or _VIDEO_FRAMES, folder)
        found = locate_labels(paths, Path(source), labels)
    if found and found.coco:  # it says which images count, so it is read before they are sampled
        truth = found.read(list(map(Path, paths)), classes)
        paths = sorted(str(image.path) for image in truth.images)
        if not paths:
            raise UserError(f"{found.coco} labels none of the images in {source}. Check val= and labels=.")
    photos, skipped = readable(shuffled(paths, 0), count or len(paths), source)
    photos.sort(key=lambda photo: photo.path)
    if found is None:
        return ImageSet(source, list(map(entry_for, photos)), {}, skipped)
    if not found.coco:
        truth = found.read([photo.path for photo in photos], classes)
    labelled = {image.path: image for image in truth.images}
    if not any(labelled[photo.path].boxes for photo in photos):
        raise UserError(f"the labels of {source} hold no boxes. Check labels=, or remove them to go without.")
    return ImageSet(source, [entry_for(photo, labelled[photo.path]) for photo in photos], truth.categories, skipped)
