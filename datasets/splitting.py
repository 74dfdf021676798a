"""A labelled set in three parts: to learn from, to choose the best epoch by, and to report on. And what will hurt."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets.choosing import choose_validation
from yolo2dpu.datasets.holdout import PARTS, TEST, TRAIN, VALID, Division, divide, sides_as_recorded
from yolo2dpu.datasets.image_set import Entry, ImageSet
from yolo2dpu.datasets.images import read_header
from yolo2dpu.datasets.labels.base import Box, canonical
from yolo2dpu.datasets.labels.formats import FORMAT_HINT
from yolo2dpu.datasets.labels.layout import Purpose, find_layout
from yolo2dpu.datasets.labels.locating import locate_labels

_NEEDS_BOXES = "Training needs boxes: label the objects, or check labels=."
_FEW_BOXES = 30
_FEWEST_PICTURES = 6
_UNDIVIDED = "undivided"


@dataclass(frozen=True)
class Splits:
    parts: dict[str, ImageSet]
    classes: list[str]
    notes: list[str]


@dataclass(frozen=True)
class RecordedSplit:
    """How the set was divided for a model that has been trained on it."""

    model: Path
    parts: Mapping[str, Sequence[str]]  # the checksums of each part's pictures
    left_out: int


def split_for_training(
    source: str,
    labels: Path | None,
    rename: Mapping[str, str],
    seed: int,
    folder: Path,
    recorded: Sequence[RecordedSplit] = (),
) -> Splits:
    own = _own_splits(source, labels, rename, folder)
    entries = [entry for split in own.values() for entry in split.entries]
    if len(entries) < _FEWEST_PICTURES:
        raise UserError(f"{source} has {len(entries)} picture(s), too few to learn from and to test on. Add many more.")
    # The last of its own splits is reported on.
    own_parts = (TRAIN, VALID, TEST) if len(own) == len(PARTS) else (TRAIN, TEST)[: len(own)]
    own_sides = np.repeat(own_parts, [len(split.entries) for split in own.values()])
    division = _as_recorded(divide(entries, own_sides, seed), entries, recorded)
    sides = division.sides
    about = {side: _about_split(name) for side, name in zip(own_parts, own, strict=True)} | division.drawn
    notes = [note for split in own.values() for note in split.notes] + division.notes
    if not {TRAIN, VALID, TEST} <= set(sides):
        raise UserError(f"the pictures of {source} are nearly all copies of one another. Add others.")
    spellings = {canonical(name): name for split in reversed(own.values()) for name in split.categories.values()}
    entries = list(_mended(entries, spellings, notes))
    counts = Counter(
        box.label
        for entry, side in zip(entries, sides, strict=True)
        for box in entry.boxes
        if side == TRAIN and not box.ignored
    )
    classes = [
        name
        for name in dict.fromkeys(
            spellings[canonical(name)] for split in own.values() for name in split.categories.values()
        )
        if counts[name]
    ]
    notes += _about_classes(counts, {box.label for entry in entries for box in entry.boxes} - set(classes))
    parts = {}
    for side, name in enumerate(PARTS):
        chosen = [entries[index] for index in np.flatnonzero(sides == side)]
        if not any(box.label in classes and not box.ignored for entry in chosen for box in entry.boxes):
            raise UserError(f"the {name} part of {source} ({about[side]}) has no box to go by. Label more pictures.")
        parts[name] = ImageSet(source, chosen, dict(enumerate(classes)), [], about[side])
    parts["train"] = replace(parts["train"], skipped=[path for split in own.values() for path in split.skipped])
    return Splits(parts, classes, list(dict.fromkeys(notes)))


def _own_splits(source: str, labels: Path | None, rename: Mapping[str, str], folder: Path) -> dict[str, ImageSet]:
    """One, two or three of them, the one to learn from first."""
    found: dict[str, ImageSet] = {}
    purposes: tuple[Purpose, ...] = "train", "valid", "test"
    for purpose in purposes:
        layout = find_layout(Path(source), purpose)
        if not (files := locate_labels(layout, labels, purpose)) and not found:
            raise UserError(f"{source} has no labels, and training needs them. Give labels=. {FORMAT_HINT}")
        name = layout.split or files.split or _UNDIVIDED
        if files and name not in found and not (found and name == "trainval"):  # a test split is often unlabelled
            found[name] = choose_validation(source, labels, None, (), folder, rename, purpose, _NEEDS_BOXES)
    return found


def _about_split(name: str) -> str:
    return "all that are not held out" if name == _UNDIVIDED else f"its {name} split"


def _as_recorded(division: Division, entries: Sequence[Entry], recorded: Sequence[RecordedSplit]) -> Division:
    """The division that a trained model had, if there is one: any other would test it on pictures that it learnt."""
    for split in recorded:
        sides = sides_as_recorded(entries, split.parts, split.left_out)
        if sides is None:
            continue
        if np.array_equal(sides, division.sides):
            break
        note = (
            f"The set stays divided as it was for {split.model}, by rules that kept fewer near copies apart, so the "
            "figures may flatter. To divide it afresh, train into another out=."
        )
        return Division(sides, dict.fromkeys(division.drawn, f"as drawn for {split.model}"), [note])
    return division


def _mended(entries: list[Entry], spellings: Mapping[str, str], notes: list[str]) -> Iterator[Entry]:
    """Boxes are cut to their pictures, and those that leave nothing are dropped."""
    faulty: dict[str, list[Path]] = {"are empty, and are left out": [], "reach outside their picture, and are cut": []}
    empty, outside = faulty.values()
    for entry in entries:
        (width, height), boxes = read_header(entry.photo.path, str(entry.photo.path)).upright, []
        for box in entry.boxes:
            left, top = max(box.left, 0), max(box.top, 0)
            sides = min(box.left + box.width, width) - left, min(box.top + box.height, height) - top
            if min(sides) < 1:
                (empty if min(box.width, box.height) < 1 else outside).append(entry.photo.path)
                continue
            outside += [entry.photo.path] * (max(box.width - sides[0], box.height - sides[1]) > 2)
            boxes.append(Box(spellings[canonical(box.label)], left, top, *sides, box.ignored))
        yield replace(entry, boxes=tuple(boxes))
    notes += [f"{len(paths)} box(es) {fault}, as in {paths[0]}." for fault, paths in faulty.items() if paths]


def _about_classes(counts: Counter[str], untaught: set[str]) -> Iterator[str]:
    if few := [f"{name} ({count})" for name, count in counts.most_common()[::-1] if count < _FEW_BOXES]:
        yield f"{len(few)} class(es) have too few boxes to learn well: {', '.join(few[:8])}. Label 100 or more of each."
    if untaught:
        names = ", ".join(sorted(untaught)[:8])
        yield f"{len(untaught)} class(es) have no box to learn from, and are left out: {names}."
