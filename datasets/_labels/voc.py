"""Pascal VOC's labels: one XML file for each image."""

import math
from pathlib import Path

from yolo2dpu.common._errors import UserError
from yolo2dpu.common._files import read_xml
from yolo2dpu.datasets._labels.truth import Box, Labelled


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
