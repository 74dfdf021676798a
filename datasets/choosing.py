"""From the source that a user named to a sample of images: COCO by download, files, a video, or the demo's scenes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets import coco, scenes
from yolo2dpu.datasets.drafts.background import FOR_SCORING, BackgroundRule
from yolo2dpu.datasets.drafts.batch import Batch
from yolo2dpu.datasets.drafts.locating import locate_truth, with_batches
from yolo2dpu.datasets.drafts.truth import read_truth
from yolo2dpu.datasets.image_set import Entry, ImageSet, labelled_entry, unlabelled_entry
from yolo2dpu.datasets.images import save_png
from yolo2dpu.datasets.labels.base import BoxesBuilder, ShapeKind
from yolo2dpu.datasets.labels.layout import Layout, find_layout
from yolo2dpu.datasets.labels.locating import locate_labels
from yolo2dpu.datasets.labels.reading import read_labels
from yolo2dpu.datasets.labels.splits import Purpose
from yolo2dpu.datasets.repeats import without_repeated_boxes
from yolo2dpu.datasets.sampling import first_readable, shuffled, with_videos_as_frames
from yolo2dpu.datasets.stretching import stretched_labels

_COCO_VALIDATION_COUNT = 500
_VIDEO_FRAMES = 100
_VALIDATION_SEED = 0  # not the user's, so that runs with different seeds are scored alike


def demo_scenes(stream: int, first: int, count: int, folder: Path) -> ImageSet:
    """Generate `count` scenes of a stream, from its scene `first` on, and save them in `folder`.

    Only the validation stream's set has categories, and so counts as labelled.
    """
    made = [scenes.scene(stream, index) for index in range(first, first + count)]
    paths = [save_png(folder / f"{index:04}.png", picture) for index, (picture, _) in enumerate(made)]
    entries = []
    for index, photo in enumerate(first_readable(paths, count, folder).photos):
        _, objects = made[index]
        boxes = BoxesBuilder()
        for *corners, class_index in objects.tolist():
            boxes.add_corners(scenes.CLASSES[int(class_index)], corners)
        entries.append(Entry(photo, index, boxes.build()))
    categories: dict[int | str, str] = dict(enumerate(scenes.CLASSES)) if stream == scenes.VALIDATION else {}
    return ImageSet("the demo's generated scenes", entries, categories, [], is_generated=True)


def choose_calibration(source: str, count: int, seed: int, folder: Path) -> ImageSet:
    """Sample up to `count` images, without labels, from the training split of `source`, which is `coco` or a path.

    Frames of a video are saved under `folder`.
    """
    if source == "coco":
        paths = coco.fetch_images("train2017", shuffled(coco.image_ids("train2017"), seed)[:count])
        layout = Layout(Path(), paths)
    else:
        layout = _training_split(find_layout(Path(source), "train"))
        layout = _with_frames(layout, count, folder)
        paths = shuffled(layout.pictures, seed)
    sample = first_readable(paths, count, source)
    entries = list(map(unlabelled_entry, sample.photos))
    notes = layout.notes + sample.notes
    return ImageSet(source, entries, {}, sample.skipped, _about_split(layout), notes, sample.warnings)


def choose_validation(
    source: str,
    labels: Path | None,
    count: int | None,
    classes: Sequence[str],
    folder: Path,
    rename: Mapping[str, str] | None = None,
    purpose: Purpose = "valid",
    without_boxes: str = "Check labels=, or remove them to go without.",
    shape_kind: ShapeKind | None = None,
    batches: Sequence[Batch] = (),
    rule: BackgroundRule = FOR_SCORING,
) -> ImageSet:
    """Sample `count` images of `source`, or take all, with their labels if they have any.

    source: `coco` or a path, of which the split for `purpose` is taken.
    labels: where the labels are, if not in one of the usual places.
    classes: the model's, which name the class numbers of a set that has no list.
    folder: where the frames of a video are saved.
    rename: new class names by old ones.
    without_boxes: the advice to give if the labels hold no box.
    shape_kind: what to read beside the boxes, if the labels have it.
    batches: drafts from elsewhere, whose checked pictures join the set.
    rule: which of the pictures without labels are background.
    """
    wants_poses = shape_kind == "keypoints"
    if source == "coco":
        ids = shuffled(coco.image_ids("val2017"), _VALIDATION_SEED)[: count or _COCO_VALIDATION_COUNT]
        paths = coco.fetch_images("val2017", ids)
        layout = Layout(Path(paths[0]).parent, paths)
        labels = labels or coco.annotations("val2017", "person_keypoints" if wants_poses else "instances")
    else:
        layout = _with_frames(find_layout(Path(source), purpose), count or _VIDEO_FRAMES, folder)
    layout = with_batches(layout, batches)
    files = locate_truth(layout, labels, purpose)
    if wants_poses and labels not in files.set_files:  # a file that was named is taken as it is
        files = files.with_poses()
    layout = replace(layout, split=layout.split or files.split)
    truth = read_truth(layout, files, rule, classes, rename or {}, shape_kind) if files else None

    paths = list(truth.pictures) if truth else layout.pictures
    sample = first_readable(shuffled(paths, _VALIDATION_SEED), count or len(paths), source)
    photos = sorted(sample.photos, key=lambda photo: photo.path)
    if truth is None:
        entries = list(map(unlabelled_entry, photos))
        return ImageSet(source, entries, {}, sample.skipped, _about_split(layout), layout.notes + sample.notes)

    stretched = stretched_labels(truth.pictures, layout.stored_sizes)
    by_path = {Path(path): each for path, each in (truth.pictures | stretched).items()}
    labelled = [labelled_entry(photo, by_path[photo.path]) for photo in photos]
    entries, repeat_notes = without_repeated_boxes([entry for entry, _ in labelled])
    if not any(entry.boxes for entry in entries):
        raise UserError(f"the labels of {source} hold no boxes. {without_boxes}")
    label_notes = [] if source == "coco" else truth.notes  # most of COCO's pictures are absent on purpose
    notes = layout.notes + files.notes + label_notes + repeat_notes + sample.notes
    if turned := sum(was_turned for _, was_turned in labelled):
        notes.append(f"The boxes of {turned} picture(s) ignored their EXIF rotation, and were turned with them.")
    if stretched:
        notes.append(f"The boxes of {len(stretched)} frame(s) were stretched with them, to make the pixels square.")
    about = ", ".join(filter(None, [_about_split(layout), f"labelled as {truth.about}"]))
    return ImageSet(source, entries, truth.categories, sample.skipped, about, notes)


def _with_frames(layout: Layout, count: int, folder: Path) -> Layout:
    """The layout with its videos replaced by `count` of their frames, which are saved under `folder`."""
    frames = with_videos_as_frames(layout.pictures, count, folder)
    return replace(layout, pictures=frames.paths, notes=layout.notes + frames.notes, stored_sizes=frames.stored_sizes)


def _training_split(layout: Layout) -> Layout:
    """Narrow a layout to its training pictures, if the set keeps its pictures together and divides only its labels."""
    if layout.split:
        return layout
    with suppress(UserError):  # calibration needs no labels, so a fault in them is none here
        files = locate_labels(layout, None, "train")
        if files.split:
            return replace(layout, pictures=sorted(read_labels(layout, files, (), {}).pictures), split=files.split)
    return layout


def _about_split(layout: Layout) -> str:
    """Which split a layout has, as in "the valid split (not train or test)". It is empty for a set with none."""
    if not layout.split:
        return ""
    others = " or ".join(split for split in layout.splits if split != layout.split)
    return f"the {layout.split} split (not {others})" if others else f"the {layout.split} split"
