"""Which pictures of a batch a person has checked, and their labels, from the exports of labelling tools."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from yolo2dpu.board.sources.listing import find_files
from yolo2dpu.datasets.archives import is_archive, unpacked
from yolo2dpu.datasets.boxes import labels_of
from yolo2dpu.datasets.drafts.batch import CVAT_ANNOTATIONS, Batch, Draft, DraftedNames, Mark, mark_of
from yolo2dpu.datasets.drafts.checked import Checked
from yolo2dpu.datasets.labels.base import BoxesBuilder, Format, PictureLabels
from yolo2dpu.datasets.labels.formats import SUFFIXES, format_of
from yolo2dpu.datasets.labels.reading import read_unpaired

_ROUNDING = 2  # pixels by which a corner may move in an export that rounds down both a box's start and its size

Version = dict[Mark, PictureLabels]  # what one export says of the drafted pictures


class Corrections(NamedTuple):
    """The checked pictures of some batches."""

    labels: dict[Mark, PictureLabels]
    notes: list[str]  # what was left out of the exports, or repaired


def read_corrections(batches: Sequence[Batch], exports: Sequence[Path]) -> Corrections:
    """The labels of the batches' checked pictures. Where several exports have checked one, the newest counts.

    A picture that was checked in two batches counts only in the later.
    """
    by_origin: dict[str, tuple[Mark, PictureLabels]] = {}
    notes: list[str] = []
    read: dict[tuple[str, ...], list[tuple[Path, Version]]] = {}  # by the classes, which name any class numbers
    for batch in batches:
        classes = tuple(batch.record.classes)
        if classes not in read:
            read[classes] = [(paths[0], _read_export(paths, classes, notes)) for paths in _oldest_first(exports)]
        drafts = batch.drafts
        for mark, labels in _checked_in(batch, read[classes]).items():
            by_origin[drafts[mark].origin_sha256] = mark, labels
    return Corrections(dict(by_origin.values()), list(dict.fromkeys(notes)))


def _oldest_first(files: Sequence[Path]) -> list[list[Path]]:
    """Group files into exports, by age. A zip or a set file is one, and so are a folder's files of one picture each."""
    exports: dict[Path, list[Path]] = {}
    for path in files:
        is_of_one_picture = mark_of(path.name) and not is_archive(path)
        exports.setdefault(path.parent if is_of_one_picture else path, []).append(path)
    return sorted(exports.values(), key=lambda paths: max(path.stat().st_mtime_ns for path in paths))


def _read_export(paths: Sequence[Path], classes: Sequence[str], notes: list[str]) -> Version:
    """Read what an export's files, or its zip, say of drafted pictures. What is left out is added to `notes`."""
    root = paths[0].parent
    if is_archive(paths[0]):
        root = unpacked(paths[0])
        paths = [root / name for name in find_files(str(root), SUFFIXES)]
    formats: dict[Path, Format] = {}
    for path in paths:
        label_format = format_of(path)
        if label_format and (mark_of(path.name) or not label_format.per_picture):
            formats[path] = label_format
    pictures, new_notes = read_unpaired(root, formats, DraftedNames(), classes)
    notes += new_notes
    opened = [each for each in pictures if each.author != "nobody"]
    return {mark: replace(each, image_id=None) for each in opened if (mark := mark_of(each.name))}


def _checked_in(batch: Batch, exports: Sequence[tuple[Path, Version]]) -> dict[Mark, PictureLabels]:
    """The labels of one batch's checked pictures, given every export with its path, the oldest first."""
    drafts = batch.drafts
    classes = batch.record.classes
    own_file = (batch.folder / CVAT_ANNOTATIONS).resolve()
    worked_on: Version = {}
    exported: Version = {}
    in_own_file: Version = {}
    for path, version in exports:
        listed = {mark: labels for mark, labels in version.items() if mark in drafts}
        worked_on |= {mark: labels for mark, labels in listed.items() if _is_worked_on(labels, drafts[mark], classes)}
        (in_own_file if path == own_file else exported).update(listed)
    # A picture that every export omits was skipped or deleted in the tool, and no declaration brings it back.
    declarable = exported or in_own_file or {mark: _as_labels(draft) for mark, draft in drafts.items()}
    declaration = Checked(batch.folder)
    return {mark: labels for mark, labels in declarable.items() if declaration.covers(mark.number)} | worked_on


def _is_worked_on(labels: PictureLabels, draft: Draft, classes: Sequence[str]) -> bool:
    """Whether an export says that a person has labelled a picture, or shows it by boxes that are not the draft's.

    No box at all shows nothing, since Label Studio exports a picture that nobody has opened that way.
    """
    if labels.author == "person":
        return True
    kept = _kept_boxes(labels, draft, classes)
    if len(labels.boxes) > kept:
        return labels.author != "model"  # another model may have been run in the tool
    return 0 < kept < len(draft.boxes)


def _kept_boxes(labels: PictureLabels, draft: Draft, classes: Sequence[str]) -> int:
    """How many of a picture's boxes are the draft's own.

    A class that the batch does not have stands for any, since renaming a class in the tool corrects no picture.
    """
    if not labels.boxes or not draft.boxes:
        return 0
    corners = labels.boxes.corners * (np.tile(draft.size, 2) if labels.in_fractions else 1)
    drafted_corners = np.array([box.corners for box in draft.boxes])
    same_place = np.abs(corners[:, None] - drafted_corners).max(axis=2) <= _ROUNDING
    same_class = [[name == box.label or name not in classes for box in draft.boxes] for name in labels_of(labels.boxes)]
    return int((same_place & np.array(same_class)).any(axis=1).sum())


def _as_labels(draft: Draft) -> PictureLabels:
    """A draft's own boxes, as a label file would give them."""
    boxes = BoxesBuilder()
    for box in draft.boxes:
        boxes.add_corners(box.label, box.corners)
    return PictureLabels(draft.name, boxes.build(), draft.size)
