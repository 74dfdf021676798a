"""YOLO's labels: one text file for each image."""

from collections.abc import Sequence
from pathlib import Path

from yolo2dpu.common._errors import UserError
from yolo2dpu.common._files import read_lines
from yolo2dpu.datasets._labels.truth import Box, Labelled

_OVERHANG = 0.1  # tools let a box stick out of the picture a little


def read_yolo(path: Path, image: Path, size: tuple[int, int], names: Sequence[str]) -> Labelled:
    """Each line is a class number, then the centre and the size as fractions of the picture."""
    boxes = []
    for number, text in read_lines(path):
        try:
            label, x, y, width, height = map(float, text.split("#")[0].split())
        except ValueError:
            raise UserError(
                f"{path}, line {number}: {text[:60]!r} is not `class x y width height`. Correct it."
            ) from None
        if not (label.is_integer() and 0 <= label < len(names)):
            raise UserError(
                f"{path}, line {number}: class {label:g} is not among the {len(names)} names, from 0. "
                "Put the dataset's names in a classes.txt beside its labels."
            )
        if not all(-_OVERHANG <= value <= 1 + _OVERHANG for value in (x, y, width, height)) or min(width, height) < 0:
            raise UserError(
                f"{path}, line {number}: the box is not in fractions of 0..1. Divide it by the image's size."
            )
        left, top = (x - width / 2) * size[0], (y - height / 2) * size[1]
        boxes.append(Box(names[int(label)], left, top, width * size[0], height * size[1]))
    return Labelled(image, boxes)
