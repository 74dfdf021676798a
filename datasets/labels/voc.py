"""Pascal VOC's labels: an XML file for each picture."""

from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_xml
from yolo2dpu.datasets.labels.base import (
    MALFORMED,
    BoxesBuilder,
    FileLabels,
    Format,
    PictureLabels,
    SetContext,
    number,
    stated_size,
)


def read_voc(path: Path, _context: SetContext) -> FileLabels:
    """Read a picture's boxes, in pixels. They are taken as labelImg writes them, with no shift for counting from 1."""
    root = read_xml(path)
    if root.tag != "annotation":
        raise UserError(f"{path} has no <annotation>, so it is not Pascal VOC. Convert the labels.")
    boxes = BoxesBuilder()
    try:
        for item in root.findall("object"):
            corners = [number(item.findtext(f"bndbox/{key}")) for key in ("xmin", "ymin", "xmax", "ymax")]
            label = item.findtext("name", "").strip()
            if not label:
                raise ValueError
            is_difficult = item.findtext("difficult", "").strip().lower() in ("1", "true")
            boxes.add_corners(label, corners, ignored=is_difficult)
    except MALFORMED:
        raise UserError(
            f"{path}: object {len(boxes) + 1} lacks a name or one of its four numbers. Correct it."
        ) from None
    try:
        size = stated_size(root.findtext("size/width", "").strip(), root.findtext("size/height", "").strip())
    except MALFORMED:
        raise UserError(f"{path}: its <size> is not two numbers. Correct it.") from None
    return FileLabels([PictureLabels(path.name, boxes.build(), size)])


FORMAT = Format("Pascal VOC", read_voc, ".xml", per_picture=True)
