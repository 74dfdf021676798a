"""A labelled set in three parts: to train on, to choose the best epoch by, and to report on.

A *split* is a division that the set came with. A *part* is one of our three, which holdout.py makes of the splits.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets.boxes import required_labels
from yolo2dpu.datasets.choosing import choose_validation
from yolo2dpu.datasets.clipping import with_clipped_boxes
from yolo2dpu.datasets.drafts.background import FOR_TRAINING, BackgroundRule
from yolo2dpu.datasets.drafts.batch import Batch, batches_for, batches_in
from yolo2dpu.datasets.drafts.locating import locate_truth, with_batches
from yolo2dpu.datasets.holdout import PART_NAMES, TEST, TRAIN, VALID, Division, divide, parts_as_recorded
from yolo2dpu.datasets.image_set import Entry, ImageSet
from yolo2dpu.datasets.labels.class_matching import canonical
from yolo2dpu.datasets.labels.formats import FORMAT_HINT
from yolo2dpu.datasets.labels.layout import find_layout
from yolo2dpu.datasets.listing import videos_among
from yolo2dpu.datasets.repeats import without_repeated_splits

_NEEDS_BOXES = "Training needs boxes: label the objects, or check labels=."
_FEW_BOXES = 30
_FEWEST_PICTURES = 6
_MOST_NAMED = 8  # classes in a note
# The part that each of a set's own splits becomes, by how many it has. The last is always the one to report on.
_PARTS_OF_SPLITS = {1: [TRAIN], 2: [TRAIN, TEST], 3: [TRAIN, VALID, TEST]}


@dataclass(frozen=True)
class DividedSet:
    """A labelled set as training takes it."""

    parts: dict[str, ImageSet]  # "train", "valid" and "test"
    classes: list[str]  # those that have boxes to train on
    notes: list[str]  # what was left out or repaired, and what will hurt the model


@dataclass(frozen=True)
class RecordedSplit:
    """How the set was divided for a model that has been trained on it."""

    model: Path
    parts: Mapping[str, Sequence[str]]  # the checksums of each part's pictures
    left_out: int  # how many pictures were in no part


def split_for_training(
    source: str,
    labels: Path | None,
    rename: Mapping[str, str],
    seed: int,
    folder: Path,
    recorded: Sequence[RecordedSplit] = (),
    drafts: Path | None = None,
    trained_with: Collection[str] = (),
) -> DividedSet:
    """Read a labelled set and divide it. Its own splits are kept, and the parts that it lacks are drawn by `seed`.

    If one of the `recorded` divisions is of these very pictures, it is kept instead. `drafts` is a folder of batches,
    and the checked pictures of those that were drafted for this set join it. `trained_with` has the checksums of
    the pictures that were last divided for a training. The other arguments are those of `choose_validation`.
    """
    batches = batches_for(Path(source), drafts)
    learnt_earlier = {checksum for split in recorded for part in split.parts.values() for checksum in part}
    rule = replace(FOR_TRAINING, learnt_earlier=learnt_earlier, trained_with=trained_with)
    splits = without_repeated_splits(_own_splits(source, labels, rename, folder, batches, rule))
    entries = [entry for split in splits.values() for entry in split.entries]
    if len(entries) < _FEWEST_PICTURES:
        raise UserError(f"{source} has {len(entries)} picture(s), too few to learn from and to test on. Add many more.")
    division = _divide(splits, entries, seed, recorded)
    if not {TRAIN, VALID, TEST} <= set(division.parts):
        raise UserError(f"the pictures of {source} are nearly all copies of one another. Add others.")

    spellings = _common_spellings(list(splits.values()))
    entries, clipping_notes = with_clipped_boxes(entries, spellings)
    by_part = [[entries[index] for index in np.flatnonzero(division.parts == part)] for part in (TRAIN, VALID, TEST)]
    box_counts = _box_counts(by_part[TRAIN])
    classes = [name for name in dict.fromkeys(spellings.values()) if box_counts[name]]

    parts = {}
    for part, name in enumerate(PART_NAMES):
        about = division.about[part]
        if _box_counts(by_part[part]).keys().isdisjoint(classes):
            raise UserError(f"the {name} part of {source} ({about}) has no box to go by. Label more pictures.")
        skipped = [path for split in splits.values() for path in split.skipped] if part == TRAIN else []
        parts[name] = ImageSet(source, by_part[part], dict(enumerate(classes)), skipped, about)

    notes = [note for split in splits.values() for note in split.notes]
    notes += division.notes + clipping_notes + _class_notes(entries, box_counts, classes)
    notes += _other_batch_notes(source, drafts) if drafts else []
    return DividedSet(parts, classes, list(dict.fromkeys(notes)))


def _own_splits(
    source: str,
    labels: Path | None,
    rename: Mapping[str, str],
    folder: Path,
    batches: Sequence[Batch],
    rule: BackgroundRule,
) -> dict[str | None, ImageSet]:
    """Read the set's one, two or three labelled splits, by name, the one to train on first.

    A set that has no splits gives one, under None. The checked pictures of `batches` join the first.
    """
    splits: dict[str | None, ImageSet] = {}
    read = partial(choose_validation, source, labels, None, (), folder, rename, without_boxes=_NEEDS_BOXES, rule=rule)
    for purpose in PART_NAMES:
        layout = find_layout(Path(source), purpose)
        added = () if splits else batches
        try:
            files = locate_truth(with_batches(layout, added), labels, purpose)
        except UserError:
            if splits or not videos_among(layout.pictures):
                raise
            # A label file for each frame can be paired only once the frames have been saved.
            return {None: read(purpose, batches=added)}
        if not files and not splits:
            raise UserError(f"{source} has no labels, and training needs them. Give labels=. {FORMAT_HINT}")
        name = layout.split or files.split
        overlaps_earlier = name in splits or (name == "trainval" and bool(splits))
        if files and not overlaps_earlier:  # a test split is often unlabelled
            splits[name] = read(purpose, batches=added)
    return splits


def _other_batch_notes(source: str, drafts: Path) -> list[str]:
    """A note on each batch in the folder `drafts` that is not read with the set, since it was drafted for another."""
    root = Path(source).resolve()
    others = [batch.folder for batch in batches_in(drafts) if not batch.is_for(root)]
    return [
        f"{folder} was not drafted for {source}, and is not read. To train on it too, move it among those pictures."
        for folder in others
        if not folder.resolve().is_relative_to(root)
    ]


def _divide(
    splits: Mapping[str | None, ImageSet], entries: Sequence[Entry], seed: int, recorded: Sequence[RecordedSplit]
) -> Division:
    """Give a part to each of `entries`, which are those of all the splits in turn, and describe all three parts."""
    split_parts = _PARTS_OF_SPLITS[len(splits)]
    own_parts = np.repeat(split_parts, [len(split.entries) for split in splits.values()])
    division = _as_recorded(divide(entries, own_parts, seed), entries, recorded)
    about = {
        part: f"its {name} split" if name else "all that are not held out"
        for part, name in zip(split_parts, splits, strict=True)
    }
    return replace(division, about=about | division.about)


def _as_recorded(division: Division, entries: Sequence[Entry], recorded: Sequence[RecordedSplit]) -> Division:
    """The division that a model was trained with, if one is recorded for these pictures, or else `division`.

    Any other would test that model on pictures that it was trained on.
    """
    for split in recorded:
        parts = parts_as_recorded(entries, split.parts, split.left_out)
        if parts is None:
            continue
        if np.array_equal(parts, division.parts):
            return division
        note = (
            f"The set stays divided as it was for {split.model}, by rules that kept fewer near copies apart, so the "
            "figures may flatter. To divide it afresh, train into another out=."
        )
        return Division(parts, dict.fromkeys(division.about, f"as drawn for {split.model}"), [note])
    return division


def _common_spellings(splits: Sequence[ImageSet]) -> dict[str, str]:
    """Map every class name of the splits, in their order, to one spelling: the last in the first split that has any."""
    chosen = {canonical(name): name for split in reversed(splits) for name in split.categories.values()}
    return {name: chosen[canonical(name)] for split in splits for name in split.categories.values()}


def _box_counts(entries: Sequence[Entry]) -> Counter[str]:
    """How many boxes of each class some pictures have, without the ignored ones."""
    return Counter(label for entry in entries for label in required_labels(entry.boxes))


def _class_notes(entries: Sequence[Entry], box_counts: Counter[str], classes: Sequence[str]) -> list[str]:
    """Notes on the classes that have few boxes to train on, and on those of `entries` that have none."""
    notes = []
    few = [f"{name} ({count})" for name, count in reversed(box_counts.most_common()) if count < _FEW_BOXES]
    if few:
        names = ", ".join(few[:_MOST_NAMED])
        notes.append(f"{len(few)} class(es) have too few boxes to learn well: {names}. Label 100 or more of each.")
    left_out = sorted({name for entry in entries for name in entry.boxes.classes} - set(classes))
    if left_out:
        names = ", ".join(left_out[:_MOST_NAMED])
        notes.append(f"{len(left_out)} class(es) have no box to learn from, and are left out: {names}.")
    return notes
