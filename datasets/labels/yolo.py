"""YOLO's labels: a text file for each picture, with a class number and fractions of the picture on each line.

The fractions are a box's centre and size, perhaps with a confidence or a pose's keypoints after them, or else the
points of a polygon.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_lines
from yolo2dpu.datasets.labels.base import (
    BoxesBuilder,
    FileLabels,
    Format,
    KeypointLayout,
    ObjectShape,
    PictureLabels,
    SetContext,
    ShapeKind,
    number,
    outline_length,
)

_BOX_VALUES = 4
_OVERHANG = 0.1  # tools let a box stick out of the picture a little
_FARTHEST_KEYPOINT = 2  # in sides of the picture. A limb may be labelled outside it
_LONGEST_OUTLINE = 200  # of a polygon, in sides of the picture
_REACH = 0.55  # how far from its box's centre a keypoint lies at most, in sides of the box


def read_yolo(path: Path, context: SetContext) -> FileLabels:
    """Read a picture's label file, with the keypoints or polygons if the context asks for them."""
    rows = ((f"{path}, line {line}", text) for line, text in read_lines(path))
    return read_rows(path.name, rows, context.keypoint_layout(path), context.shape_kind)


def read_rows(
    name: str, rows: Iterable[tuple[str, str]], layout: KeypointLayout | None, shape_kind: ShapeKind | None
) -> FileLabels:
    """Read a picture's boxes, as fractions and with class numbers as labels. A polygon gives the box around it.

    Each row is its place, for messages, and its text. Keypoints and polygons are kept only if `shape_kind` asks.
    """
    keypoint_values = layout.keypoints * layout.values_each if layout else 0
    boxes = BoxesBuilder()
    shapes = []
    polygons_like_poses = []
    for place, text in rows:
        label, values = _parse_line(place, text.split("#")[0], keypoint_values)
        if _is_polygon(values, keypoint_values):
            if not _are_fractions(values):
                raise _not_in_fractions(place)
            boxes.add_around(label, values[::2], values[1::2])
            polygons_like_poses.append(_is_like_a_pose(values))
            shapes.append(_polygon(place, values) if shape_kind in ("masks", "rotated") else ObjectShape())
        else:
            x, y, width, height = values[:_BOX_VALUES]
            if min(width, height) < 0 or not _are_fractions(values[:_BOX_VALUES]):
                raise _not_in_fractions(place)
            boxes.add(label, x - width / 2, y - height / 2, width, height)
            shapes.append(_pose(place, values, layout) if shape_kind == "keypoints" else ObjectShape())
    picture = PictureLabels(name, boxes.build(), in_fractions=True, shapes=tuple(shapes) if shape_kind else ())
    return FileLabels([picture], polygons_like_poses=polygons_like_poses)


def _polygon(place: str, values: list[float]) -> ObjectShape:
    """A line's polygon, which must not be too long to be filled."""
    if outline_length(values) > _LONGEST_OUTLINE:
        raise UserError(f"{place}: the polygon is over {_LONGEST_OUTLINE} times as long as the picture. Simplify it.")
    return ObjectShape(polygons=[values])


def _pose(place: str, values: list[float], layout: KeypointLayout | None) -> ObjectShape:
    """The keypoints after a line's box, if it has any. Without a visibility, one at 0, 0 or below 0 is hidden."""
    values_each = layout.values_each if layout else 3  # with no layout, it is the visibilities that show a pose
    after_box = values[_BOX_VALUES:]
    keypoints: list[float] = []
    for start in range(0, len(after_box) - values_each + 1, values_each):  # which leaves out any confidence
        x, y, *stated = after_box[start : start + values_each]
        is_labelled = stated[0] > 0 if stated else min(x, y) >= 0 and max(x, y) > 0
        if is_labelled and max(abs(x), abs(y)) > _FARTHEST_KEYPOINT:
            raise UserError(f"{place}: a keypoint is not in fractions of 0..1. Divide it by the image's size.")
        keypoints += x, y, float(is_labelled)
    return ObjectShape(keypoints=keypoints)


def _parse_line(place: str, text: str, keypoint_values: int) -> tuple[str, list[float]]:
    """A line's class number, as text, and the numbers after it, of which there must be a possible count."""
    words = re.split(r",?[\s;]+", text.strip(" ,;\t"))
    if len(words) == 1:  # so its commas are separators, and not decimal commas
        words = words[0].split(",")
    try:
        label, *values = map(number, words)
    except ValueError:
        raise _malformed(place, text) from None
    if len(values) < _BOX_VALUES or not label.is_integer() or label < 0:
        raise _malformed(place, text)
    after_box = len(values) - _BOX_VALUES
    if keypoint_values and after_box not in (0, 1, keypoint_values, keypoint_values + 1):  # 1 is a confidence
        raise UserError(
            f"{place} has {after_box} numbers after its box, and the set's kpt_shape makes {keypoint_values}. "
            "Correct one of them."
        )
    if len(values) % 2 == 1 and _is_polygon(values, keypoint_values):
        raise _malformed(place, text)
    return str(int(label)), values


def _is_polygon(values: list[float], keypoint_values: int) -> bool:
    """Whether a line's numbers are a polygon: more than a box and a confidence, and not known to be a pose."""
    return len(values) > _BOX_VALUES + 1 and not keypoint_values and not _has_visibilities(values)


def _has_visibilities(values: list[float]) -> bool:
    """Whether a line's numbers are a box followed by keypoints as `x y visibility`."""
    keypoints = values[_BOX_VALUES:]
    visibilities = keypoints[2::3]
    if len(keypoints) % 3 or not set(visibilities) <= {0, 1, 2}:
        return False
    # A polygon may run along the picture's edge, at 0 or 1.
    cannot_be_polygon = 2 in visibilities or len(values) % 2 == 1
    return cannot_be_polygon or _contains(values[:_BOX_VALUES], keypoints[0::3], keypoints[1::3])


def _is_like_a_pose(values: list[float]) -> bool:
    """Whether a polygon may be a box followed by keypoints as `x y`.

    It may if its first four numbers make a box that holds the later points, but not the second, which is then a size.
    """
    box = values[:_BOX_VALUES]
    keypoints = values[_BOX_VALUES:]
    return _contains(box, keypoints[0::2], keypoints[1::2]) and not _contains(box, [box[2]], [box[3]])


def _contains(box: list[float], xs: list[float], ys: list[float]) -> bool:
    """Whether a box, given by centre and size, holds all these keypoints. Hidden ones, at 0, 0, do not count."""
    centre_x, centre_y, width, height = box
    visible = [(x, y) for x, y in zip(xs, ys, strict=True) if x or y]
    return all(abs(x - centre_x) <= _REACH * width and abs(y - centre_y) <= _REACH * height for x, y in visible)


def _are_fractions(values: list[float]) -> bool:
    return min(values) >= -_OVERHANG and max(values) <= 1 + _OVERHANG


def _not_in_fractions(place: str) -> UserError:
    return UserError(f"{place}: the box is not in fractions of 0..1. Divide it by the image's size.")


def _malformed(place: str, text: str) -> UserError:
    return UserError(f"{place}: {text[:60]!r} is not `class x y width height`, or a polygon. Correct it.")


FORMAT = Format("YOLO", read_yolo, ".txt", per_picture=True, numbered=True)
