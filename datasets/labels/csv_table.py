"""Boxes in a spreadsheet, one a row: with named columns, as TensorFlow's and Roboflow's; or RetinaNet's, with none."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_text
from yolo2dpu.datasets.labels.base import MALFORMED, Labelled, Sheet, from_corners, number, stated_size
from yolo2dpu.datasets.labels.formats import FORMAT_HINT
from yolo2dpu.datasets.listing import is_picture

_COLUMNS = {
    "file": ("filename", "file", "image", "imagename", "imagepath", "imageid", "path"),
    "label": ("class", "label", "classname", "labelname", "category", "name"),
    **{side: (side, other) for side, other in (("xmin", "x1"), ("ymin", "y1"), ("xmax", "x2"), ("ymax", "y2"))},
    "width": ("width", "imagewidth"),
    "height": ("height", "imageheight"),
}
_CORNERS = "xmin", "ymin", "xmax", "ymax"
_RETINANET = {name: index for index, name in enumerate(("file", *_CORNERS, "label"))}
_TITLE_ROWS = 20  # that may stand above the header


def read_csv_table(path: Path, *_: object) -> Sheet:
    pictures: dict[str, Labelled] = {}
    for line, row in _rows(path):
        try:
            size = stated_size(row.get("width"), row.get("height"))
            picture = pictures.setdefault(row["file"], Labelled(row["file"], [], size))
            if any(row.get(key) for key in ("label", *_CORNERS)):  # a picture of nothing has a row without them
                if not (row["label"] and row["file"]):
                    raise ValueError
                picture.boxes.append(from_corners(row["label"], [number(row[key]) for key in _CORNERS]))
        except MALFORMED:
            raise UserError(
                f"{path}, line {line}: it lacks a file, a class or one of four numbers. Correct it."
            ) from None
    corners = [box.left + box.width for picture in pictures.values() for box in picture.boxes]
    in_fractions = max(corners, default=2) <= 1.1
    return Sheet([replace(picture, in_fractions=in_fractions) for picture in pictures.values()])


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    text = read_text(path)
    try:
        for delimiter in ",;\t":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            for cells in islice(reader, _TITLE_ROWS):
                if places := _header(cells):
                    break
                if len(cells) == len(_RETINANET) and is_picture(cells[0].strip()):
                    places, reader = _RETINANET, csv.reader(io.StringIO(text), delimiter=delimiter)
                    break
            else:
                continue
            for cells in reader:
                if "".join(cells).strip() and not cells[0].startswith("# ") and not _header(cells):
                    yield reader.line_num, {key: cells[at].strip() for key, at in places.items() if at < len(cells)}
            return
    except csv.Error as error:
        raise UserError(f"{path} is not a valid CSV file ({error}). Save it again.") from None
    raise UserError(f"{path} has no columns filename, class, xmin, ymin, xmax and ymax. Name them so. {FORMAT_HINT}")


def _header(cells: list[str]) -> dict[str, int] | None:
    titles = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
    found = {key: [titles.index(name) for name in names if name in titles] for key, names in _COLUMNS.items()}
    return {key: at[0] for key, at in found.items() if at} if all(found[key] for key in _RETINANET) else None
