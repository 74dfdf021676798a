"""The lists of keras-yolo3 and its kin: on each line a picture, and `left,top,right,bottom,class` for each box."""

from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_lines
from yolo2dpu.datasets.labels.base import Labelled, Sheet, from_corners, number
from yolo2dpu.datasets.listing import split_line


def read_box_list(path: Path, *_: object) -> Sheet:
    pictures = []
    for line, text in read_lines(path):
        name, words = split_line(text)
        try:
            rows = [list(map(number, word.split(","))) for word in words]
            if any(len(row) != 5 or not row[4].is_integer() or row[4] < 0 for row in rows):
                raise ValueError
        except ValueError:
            raise UserError(f"{path}, line {line}: a box is not `left,top,right,bottom,class`. Correct it.") from None
        pictures.append(Labelled(name, [from_corners(str(int(row[4])), row[:4]) for row in rows]))
    return Sheet(pictures)
