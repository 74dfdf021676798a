"""The lists of keras-yolo3 and its kin: on each line a picture, and `left,top,right,bottom,class` for each box."""

from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_lines
from yolo2dpu.datasets.labels.base import BoxesBuilder, FileLabels, Format, PictureLabels, SetContext, number
from yolo2dpu.datasets.listing import split_line


def read_box_list(path: Path, _context: SetContext) -> FileLabels:
    """Read a list's boxes, which are in pixels and have class numbers as their labels."""
    pictures = []
    for line, text in read_lines(path):
        name, words = split_line(text)
        boxes = BoxesBuilder()
        try:
            for word in words:
                left, top, right, bottom, label = map(number, word.split(","))
                if not label.is_integer() or label < 0:
                    raise ValueError(label)
                boxes.add_corners(str(int(label)), (left, top, right, bottom))
        except ValueError:
            raise UserError(f"{path}, line {line}: a box is not `left,top,right,bottom,class`. Correct it.") from None
        pictures.append(PictureLabels(name, boxes.build()))
    return FileLabels(pictures)


FORMAT = Format("keras-yolo3 list", read_box_list, ".txt", r"\.\w+\W?[ \t]+[-\d.]+(,[-\d.]+){4}\s", numbered=True)
