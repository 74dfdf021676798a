"""Labels kept as one file per image: YOLO's text and Pascal VOC's XML."""

import math
from collections.abc import Sequence
from pathlib import Path

from yolo2dpu.common._errors import UserError
from yolo2dpu.common._files import read_lines, read_xml
from yolo2dpu.datasets._truth import Box, Labelled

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


def read_voc(path: Path, image: Path) -> Labelled:
    """Corners are taken as they stand, as labelImg writes them, with no shift for counting from 1."""
    root = read_xml(path)
    if root.tag != "annotation":
        raise UserError(f"{path} has no <annotation>, so it is not Pascal VOC. Convert the labels.")
    boxes = []
    try:
        for item in root.findall("object"):
            left, top, right, bottom = (
                float(item.findtext(f"bndbox/{key}", "")) for key in ("xmin", "ymin", "xmax", "ymax")
            )
            name = item.findtext("name", "").strip()
            if not (name and left <= right and top <= bottom and math.isfinite(left + top + right + bottom)):
                raise ValueError
            difficult = item.findtext("difficult", "").strip().lower() in ("1", "true")
            boxes.append(Box(name, left, top, right - left, bottom - top, difficult))
        width, height = (int(float(root.findtext(f"size/{key}") or 0)) for key in ("width", "height"))
    except (ValueError, OverflowError):
        raise UserError(
            f"{path}: object {len(boxes) + 1} or the size lacks a name or a valid number. Correct it."
        ) from None
    return Labelled(image, boxes, (width, height) if width and height else None)
