"""Pascal VOC's labels: an XML file for each picture."""

from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_xml
from yolo2dpu.datasets.labels.base import MALFORMED, Labelled, Sheet, from_corners, number, stated_size


def read_voc(path: Path, *_: object) -> Sheet:
    """Corners are taken as they stand, as labelImg writes them, with no shift for counting from 1."""
    root = read_xml(path)
    if root.tag != "annotation":
        raise UserError(f"{path} has no <annotation>, so it is not Pascal VOC. Convert the labels.")
    boxes = []
    try:
        for item in root.findall("object"):
            corners = [number(item.findtext(f"bndbox/{key}")) for key in ("xmin", "ymin", "xmax", "ymax")]
            if not (name := item.findtext("name", "").strip()):
                raise ValueError
            boxes.append(from_corners(name, corners, item.findtext("difficult", "").strip().lower() in ("1", "true")))
    except MALFORMED:
        raise UserError(
            f"{path}: object {len(boxes) + 1} lacks a name or one of its four numbers. Correct it."
        ) from None
    try:
        size = stated_size(*(root.findtext(f"size/{key}", "").strip() for key in ("width", "height")))
    except MALFORMED:
        raise UserError(f"{path}: its <size> is not two numbers. Correct it.") from None
    return Sheet([Labelled(path.name, boxes, size)])
