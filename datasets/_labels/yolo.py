"""YOLO's labels: a text file for each picture, with a class number and fractions of the picture on each line."""

import re
from pathlib import Path

from yolo2dpu.common._errors import UserError
from yolo2dpu.common._files import read_lines
from yolo2dpu.datasets._labels.truth import Box, Labelled, Sheet, between, number

_OVERHANG = 0.1  # tools let a box stick out of the picture a little


def read_yolo(path: Path, *_: object) -> Sheet:
    boxes = [_box(f"{path}, line {line}", text.split("#")[0]) for line, text in read_lines(path)]
    return Sheet([Labelled(path.name, boxes, in_fractions=True)])


def _box(place: str, text: str) -> Box:
    """A centre and a size, perhaps with a confidence after them; or the points of a polygon."""
    words = re.split(r",?[\s;]+", text.strip(" ,;\t"))
    try:
        label, *values = map(number, words if len(words) > 1 else words[0].split(","))
        if len(values) < 4 or (len(values) > 5 and len(values) % 2) or not label.is_integer() or label < 0:
            raise ValueError
    except ValueError:
        raise UserError(f"{place}: {text[:60]!r} is not `class x y width height`, or a polygon. Correct it.") from None
    is_polygon = len(values) > 5
    values = values if is_polygon else values[:4]
    if not all(-_OVERHANG <= value <= 1 + _OVERHANG for value in values) or (not is_polygon and min(values[2:]) < 0):
        raise UserError(f"{place}: the box is not in fractions of 0..1. Divide it by the image's size.")
    if is_polygon:
        return between(str(int(label)), values[::2], values[1::2])
    x, y, width, height = values
    return Box(str(int(label)), x - width / 2, y - height / 2, width, height)
