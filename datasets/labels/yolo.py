"""YOLO's labels: a text file for each picture, with a class number and fractions of the picture on each line."""

import re
from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_lines
from yolo2dpu.datasets.labels.base import Box, Labelled, Sheet, between, number

_OVERHANG = 0.1  # tools let a box stick out of the picture a little
_REACH = 0.55  # how far from its box's centre a keypoint lies at most, in sides of the box


def read_yolo(path: Path, *_: object, keypoint_values: int = 0) -> Sheet:
    """Read a file of boxes, polygons or poses. `keypoint_values` is the product of a pose set's `kpt_shape`."""
    boxes, polygons = [], []
    for line, text in read_lines(path):
        place = f"{path}, line {line}"
        label, values = _numbers(place, text.split("#")[0], keypoint_values)
        is_polygon = len(values) > 5 and not keypoint_values and not _has_visibilities(values)
        boxes.append(_polygon(place, label, values) if is_polygon else _box(place, label, values[:4]))
        if is_polygon:
            polygons.append(_is_like_a_pose(values))
    return Sheet([Labelled(path.name, boxes, in_fractions=True)], polygons_like_poses=polygons)


def _numbers(place: str, text: str, keypoint_values: int) -> tuple[str, list[float]]:
    """A line's class, and then a box with perhaps a confidence or keypoints after it, or the points of a polygon."""
    words = re.split(r",?[\s;]+", text.strip(" ,;\t"))
    malformed = UserError(f"{place}: {text[:60]!r} is not `class x y width height`, or a polygon. Correct it.")
    try:
        label, *values = map(number, words if len(words) > 1 else words[0].split(","))
    except ValueError:
        raise malformed from None
    if len(values) < 4 or not label.is_integer() or label < 0:
        raise malformed
    if keypoint_values and len(values) not in (4, 5, 4 + keypoint_values, 5 + keypoint_values):
        raise UserError(
            f"{place} has {len(values) - 4} numbers after its box, and the set's kpt_shape makes {keypoint_values}. "
            "Correct one of them."
        )
    if len(values) > 5 and len(values) % 2 and not keypoint_values and not _has_visibilities(values):
        raise malformed
    return str(int(label)), values


def _has_visibilities(values: list[float]) -> bool:
    """Whether a box is followed by keypoints as `x y visibility`."""
    visibilities = values[6::3]
    if len(values) % 3 != 1 or not set(visibilities) <= {0, 1, 2}:
        return False
    # A polygon may run along the picture's edge, at 0 or 1.
    return 2 in visibilities or len(values) % 2 == 1 or _holds(values[:4], values[4::3], values[5::3])


def _is_like_a_pose(values: list[float]) -> bool:
    """Whether the first four numbers make a box that holds the other points, but not the second, which is its size."""
    return _holds(values[:4], values[4::2], values[5::2]) and not _holds(values[:4], values[2:3], values[3:4])


def _holds(box: list[float], xs: list[float], ys: list[float]) -> bool:
    centre_x, centre_y, width, height = box
    seen = [(x, y) for x, y in zip(xs, ys, strict=True) if x or y]  # a hidden keypoint is at 0, 0
    return all(abs(x - centre_x) <= _REACH * width and abs(y - centre_y) <= _REACH * height for x, y in seen)


def _box(place: str, label: str, values: list[float]) -> Box:
    x, y, width, height = values
    _require_fractions(place, values, is_sound=min(width, height) >= 0)
    return Box(label, x - width / 2, y - height / 2, width, height)


def _polygon(place: str, label: str, values: list[float]) -> Box:
    _require_fractions(place, values)
    return between(label, values[::2], values[1::2])


def _require_fractions(place: str, values: list[float], is_sound: bool = True) -> None:
    if not is_sound or not all(-_OVERHANG <= value <= 1 + _OVERHANG for value in values):
        raise UserError(f"{place}: the box is not in fractions of 0..1. Divide it by the image's size.")
