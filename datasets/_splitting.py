"""A labelled set in three parts: to learn from, to choose the best epoch by, and to report on. And what will hurt."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from yolo2dpu.common._errors import UserError
from yolo2dpu.datasets._choosing import choose_validation
from yolo2dpu.datasets._image_set import Entry, ImageSet
from yolo2dpu.datasets._images import read_header
from yolo2dpu.datasets._labels.formats import FORMAT_HINT
from yolo2dpu.datasets._labels.layout import Purpose, find_layout
from yolo2dpu.datasets._labels.locating import locate_labels
from yolo2dpu.datasets._labels.truth import Box, canonical
from yolo2dpu.datasets._likeness import copies

PARTS = "train", "valid", "test"
_SHARES = 0.1, 0.15  # for the last two, where the set has none
_FEW_BOXES = 30
_FEWEST_PICTURES = 6


@dataclass(frozen=True)
class Splits:
    parts: dict[str, ImageSet]
    classes: list[str]
    notes: list[str]


def split_for_training(source: str, labels: Path | None, rename: Mapping[str, str], seed: int, folder: Path) -> Splits:
    own = _own_splits(source, labels, rename, folder)
    entries = [entry for split in own.values() for entry in split.entries]
    if len(entries) < _FEWEST_PICTURES:
        raise UserError(f"{source} has {len(entries)} picture(s), too few to learn from and to test on. Add many more.")
    notes = [note for split in own.values() for note in split.notes]
    groups, random = copies([entry.photo for entry in entries]), np.random.default_rng(seed)
    # The last of its own splits is reported on.
    sides = np.repeat([0, *(1, 2)[3 - len(own) :]], [len(split.entries) for split in own.values()])
    latest = np.zeros(groups.max() + 1, int)
    np.maximum.at(latest, groups, sides)
    if len(doubled := np.flatnonzero(sides < latest[groups])):
        twin = np.flatnonzero((groups == groups[doubled[0]]) & (sides == latest[groups]))[0]
        notes.append(
            f"{len(doubled)} picture(s) have a copy or a near copy in a later split, and are left out of the earlier: "
            f"{entries[doubled[0]].photo.path} is like {entries[twin].photo.path}."
        )
        sides[doubled] = -1
    about = [f"its {name} split" for name in own]
    about[1:1] = [f"drawn from its pictures by seed {seed}"] * (3 - len(own))
    for side in (2, 1)[len(own) - 1 :]:
        sides[_drawn(groups, sides == 0, _SHARES[side - 1], random)] = side
    if np.bincount(sides[sides >= 0], minlength=3).min() == 0:
        raise UserError(f"the pictures of {source} are nearly all copies of one another. Add others.")
    spellings = {canonical(name): name for split in reversed(own.values()) for name in split.categories.values()}
    entries = list(_mended(entries, spellings, notes))
    counts = Counter(
        box.label
        for entry, side in zip(entries, sides, strict=True)
        for box in entry.boxes
        if not side and not box.ignored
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
        name = layout.split or files.split or "whole"
        if files and name not in found and not (found and name == "trainval"):  # a test split is often unlabelled
            found[name] = choose_validation(source, labels, None, (), folder, rename, purpose)
    return found


def _drawn(groups: np.ndarray, free: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """Whole groups, up to that share of the free pictures."""
    sizes, wanted, chosen = np.bincount(groups[free], minlength=len(groups)), max(share * free.sum(), 1), list[int]()
    for group in random.permutation(np.flatnonzero(sizes)):
        if wanted > 0 and sizes[group] <= max(2 * wanted, 0 if chosen else free.sum() / 3):
            wanted -= sizes[group]
            chosen.append(group)
    return np.asarray(np.isin(groups, chosen) & free)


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
