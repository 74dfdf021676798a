"""From what the user named to a sample: COCO by download, files, a video, or the demo's scenes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets import coco, scenes
from yolo2dpu.datasets.image_set import Entry, ImageSet, entry_for
from yolo2dpu.datasets.images import save_png
from yolo2dpu.datasets.labels.base import Box
from yolo2dpu.datasets.labels.layout import Layout, Purpose, find_layout
from yolo2dpu.datasets.labels.locating import locate_labels
from yolo2dpu.datasets.labels.reading import read_labels
from yolo2dpu.datasets.sampling import readable, shuffled, with_videos_as_frames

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
        layout = Layout(Path(), paths)
    else:
        layout = _training_part(find_layout(Path(source), "train"))
        layout = _with_frames(layout, count, folder)
        paths = shuffled(layout.pictures, seed)
    photos, skipped, notes = readable(paths, count, source)
    return ImageSet(
        source, [entry_for(photo)[0] for photo in photos], {}, skipped, _split_of(layout), layout.notes + notes
    )


def _with_frames(layout: Layout, count: int, folder: Path) -> Layout:
    pictures, notes = with_videos_as_frames(layout.pictures, count, folder)
    return replace(layout, pictures=pictures, notes=layout.notes + notes)


def _training_part(layout: Layout) -> Layout:
    """Some sets keep their pictures together, and divide only their label files."""
    with suppress(UserError):  # calibration needs no labels, so theirs is no fault here
        if not layout.split and (files := locate_labels(layout, None, "train")).split:
            return replace(layout, pictures=sorted(read_labels(layout, files, (), {}).pictures), split=files.split)
    return layout


def _split_of(layout: Layout) -> str:
    others = [split for split in layout.splits if split != layout.split]
    return f"the {layout.split} split" + (f" (not {' or '.join(others)})" if others else "") if layout.split else ""


def choose_validation(
    source: str,
    labels: Path | None,
    count: int | None,
    classes: Sequence[str],
    folder: Path,
    rename: Mapping[str, str] | None = None,
    purpose: Purpose = "valid",
    without_boxes: str = "Check labels=, or remove them to go without.",
) -> ImageSet:
    """The sample does not follow the seed, so that runs with different seeds are scored alike."""
    if source == "coco":
        paths = coco.fetch_images("val2017", shuffled(coco.image_ids("val2017"), 0)[: count or _COCO_VALIDATION_COUNT])
        layout, labels = Layout(Path(paths[0]).parent, paths), labels or coco.annotations("val2017")
    else:
        layout = find_layout(Path(source), purpose)
        layout = _with_frames(layout, count or _VIDEO_FRAMES, folder)
    files = locate_labels(layout, labels, purpose)
    layout = replace(layout, split=layout.split or files.split)
    truth = read_labels(layout, files, classes, rename or {}) if files else None
    paths = sorted(truth.pictures) if truth and files.tables else layout.pictures
    photos, skipped, notes = readable(shuffled(paths, 0), count or len(paths), source)
    photos.sort(key=lambda photo: photo.path)
    if truth is None:
        return ImageSet(
            source, [entry_for(photo)[0] for photo in photos], {}, skipped, _split_of(layout), layout.notes + notes
        )
    labelled = {Path(path): each for path, each in truth.pictures.items()}
    entries, turned = zip(*(entry_for(photo, labelled[photo.path]) for photo in photos), strict=True)
    if not any(entry.boxes for entry in entries):
        raise UserError(f"the labels of {source} hold no boxes. {without_boxes}")
    if any(turned):
        notes.append(f"The boxes of {sum(turned)} picture(s) ignored their EXIF rotation, and were turned with them.")
    about = ", ".join(filter(None, [_split_of(layout), f"labelled as {truth.about}"]))
    return ImageSet(
        source, list(entries), truth.categories, skipped, about, layout.notes + truth.notes * (source != "coco") + notes
    )
