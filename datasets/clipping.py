"""Making labelled boxes usable for training: clipped to their pictures, and with one spelling for each class."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from yolo2dpu.datasets.boxes import as_manifest_rows
from yolo2dpu.datasets.image_set import Entry
from yolo2dpu.datasets.labels.base import BoxesBuilder

_SMALLEST_SIDE = 1  # pixel
_OVERHANG = 2  # pixels that are cut off a box without a note


def with_clipped_boxes(entries: Sequence[Entry], spellings: Mapping[str, str]) -> tuple[list[Entry], list[str]]:
    """Clip each box to its picture, drop those of which nothing is left, and respell the labels by `spellings`.

    Returns the entries, and notes on the boxes that were empty or reached outside.
    """
    clipped = []
    empty: list[Path] = []  # the picture of each such box
    outside: list[Path] = []
    for entry in entries:
        picture_width, picture_height = entry.photo.header().upright
        boxes = BoxesBuilder()
        for label, left, top, width, height, ignored in as_manifest_rows(entry.boxes):
            new_left, new_width = _clip(left, width, picture_width)
            new_top, new_height = _clip(top, height, picture_height)
            if min(new_width, new_height) < _SMALLEST_SIDE:
                faulty = empty if min(width, height) < _SMALLEST_SIDE else outside
                faulty.append(entry.photo.path)
                continue
            if max(width - new_width, height - new_height) > _OVERHANG:
                outside.append(entry.photo.path)
            boxes.add(spellings[label], new_left, new_top, new_width, new_height, ignored)
        # Clipping gives 0, not 0.0, and the digest by which a kept training is recognised tells the two apart.
        clipped.append(replace(entry, boxes=boxes.build(keep_integers=True)))
    faults = {"are empty, and are left out": empty, "reach outside their picture, and are cut": outside}
    return clipped, [f"{len(paths)} box(es) {fault}, as in {paths[0]}." for fault, paths in faults.items() if paths]


def _clip(start: float, length: float, limit: int) -> tuple[float, float]:
    """The start and length of the part of an interval that lies in 0..limit. With no such part, the length is <= 0."""
    new_start = max(start, 0)
    return new_start, min(start + length, limit) - new_start
