"""True boxes as `Detections`, to and from the left, top, width and height ("xywh") that labels and manifests give.

A picture's `classes` are just the labels that occur on it, so compare the boxes of two pictures by label, not by index.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.datasets.labels.base import BoxesBuilder


class _WithXywh(Detections):
    """`Detections` that remember the numbers that their corners were computed from.

    In floating point `left + width - left` is not always `width`, and a kept training is recognised by a digest of
    the stored numbers. Indexing and `replace` give plain `Detections`, so the memory is never out of date.
    """

    xywh: np.ndarray


def true_boxes(
    xywh: np.ndarray,
    class_indices: np.ndarray,
    classes: Sequence[str],
    ignored: np.ndarray | None = None,
    image_indices: np.ndarray | None = None,
) -> Detections:
    """Boxes of score 1 from [boxes, 4] of left, top, width and height, which `xywh_of` gives back to the bit."""
    corners = xywh.astype(float)
    corners[:, 2:] += corners[:, :2]
    scores, first_image, none_ignored = _default_columns(len(xywh))
    image_indices = first_image if image_indices is None else image_indices
    ignored = none_ignored if ignored is None else ignored
    boxes = _WithXywh(corners, scores, class_indices, classes, image_indices, ignored)
    boxes.xywh = xywh
    return boxes


@lru_cache(maxsize=256)
def _default_columns(count: int) -> tuple[np.ndarray, ...]:
    """Read-only `scores`, `image_indices` and `ignored` for that many true boxes, shared to save memory."""
    columns = np.ones(count), np.zeros(count, np.intp), np.zeros(count, bool)
    for column in columns:
        column.flags.writeable = False
    return columns


NO_BOXES = true_boxes(np.zeros((0, 4)), np.zeros(0, int), ())


def from_lists(labels: list[str], xywh: list[float], ignored: list[bool], keep_integers: bool) -> Detections:
    """The true boxes that a `BoxesBuilder` has collected: a label, four numbers and a flag for each."""
    if not labels:
        return NO_BOXES
    class_indices, classes = _indexed(tuple(labels))
    numbers = np.array(xywh, object if keep_integers else float).reshape(-1, 4).copy()  # a view would keep two arrays
    return true_boxes(numbers, class_indices, classes, np.array(ignored) if any(ignored) else None)


@lru_cache(maxsize=256)
def _indexed(labels: tuple[str, ...]) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each label's index among the distinct ones, and those. Pictures with equal labels share the read-only result."""
    index_of: dict[str, int] = {}
    indices = np.array([index_of.setdefault(label, len(index_of)) for label in labels])
    indices.flags.writeable = False
    return indices, tuple(index_of)


def xywh_of(boxes: Detections) -> np.ndarray:
    """Each box's left, top, width and height, as [boxes, 4]. Those of true boxes are exactly as they were given."""
    if isinstance(boxes, _WithXywh):
        return boxes.xywh.astype(float, copy=False)
    return np.hstack([boxes.corners[:, :2], boxes.sizes])


def with_xywh(boxes: Detections, xywh: np.ndarray) -> Detections:
    """The same true boxes in other places, given as [boxes, 4] of left, top, width and height."""
    return true_boxes(xywh, boxes.class_indices, boxes.classes, boxes.ignored, boxes.image_indices)


def labels_of(boxes: Detections) -> list[str]:
    """The name of each box's class."""
    return [boxes.classes[index] for index in boxes.class_indices.tolist()]


def required_labels(boxes: Detections) -> list[str]:
    """The class names of the boxes that a model is required to find: all but the ignored ones."""
    return [label for label, ignored in zip(labels_of(boxes), boxes.ignored.tolist(), strict=True) if not ignored]


def rename_classes(boxes: Detections, new_names: Mapping[str, str]) -> None:
    """Give each class of `boxes` its new name, in place."""
    boxes.classes = tuple(new_names[name] for name in boxes.classes)


def as_manifest_rows(boxes: Detections) -> list[tuple[Any, ...]]:
    """The boxes as validation.json and data/*.json hold them: label, left, top, width, height and ignored."""
    xywh = boxes.xywh if isinstance(boxes, _WithXywh) else xywh_of(boxes)
    columns = zip(labels_of(boxes), xywh.tolist(), boxes.ignored.tolist(), strict=True)
    return [(label, *numbers, ignored) for label, numbers, ignored in columns]


def from_manifest_rows(rows: Iterable[Sequence[Any]]) -> Detections:
    """The true boxes that `as_manifest_rows` stored."""
    builder = BoxesBuilder()
    for row in rows:
        builder.add(*row)
    return builder.build(keep_integers=True)
