"""Boxes in a spreadsheet, one a row: with named columns, as TensorFlow's and Roboflow's; or RetinaNet's, with none."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_text
from yolo2dpu.datasets.labels.base import (
    MALFORMED,
    BoxesBuilder,
    FileLabels,
    Format,
    PictureLabels,
    SetContext,
    UnknownFormat,
    number,
    stated_size,
)
from yolo2dpu.datasets.listing import is_picture

# The titles that each column may have, in lower case and without punctuation, the likeliest first.
_TITLES = {
    "file": ("filename", "file", "image", "imagename", "imagepath", "imageid", "path"),
    "label": ("class", "label", "classname", "labelname", "category", "name"),
    "xmin": ("xmin", "x1"),
    "ymin": ("ymin", "y1"),
    "xmax": ("xmax", "x2"),
    "ymax": ("ymax", "y2"),
    "width": ("width", "imagewidth"),
    "height": ("height", "imageheight"),
}
_CORNERS = "xmin", "ymin", "xmax", "ymax"
_REQUIRED = "file", *_CORNERS, "label"  # in the order that RetinaNet has them
_ROWS_ABOVE_HEADER = 20
_LARGEST_FRACTION = 1.1  # tools let a box stick out of the picture a little


def read_csv_table(path: Path, _context: SetContext) -> FileLabels:
    """Read a CSV file's boxes. They are in pixels, unless every right edge is small enough to be a fraction."""
    found: dict[str, tuple[BoxesBuilder, tuple[int, int] | None]] = {}  # each picture's boxes and size
    for line, row in _rows(path):
        try:
            size = stated_size(row.get("width"), row.get("height"))
            if row["file"] not in found:
                found[row["file"]] = BoxesBuilder(), size
            if any(row.get(key) for key in ("label", *_CORNERS)):  # a background picture has a row without them
                if not (row["label"] and row["file"]):
                    raise ValueError
                builder, _ = found[row["file"]]
                builder.add_corners(row["label"], [number(row[key]) for key in _CORNERS])
        except MALFORMED:
            raise UserError(
                f"{path}, line {line}: it lacks a file, a class or one of four numbers. Correct it."
            ) from None
    pictures = [(name, builder.build(), size) for name, (builder, size) in found.items()]
    in_fractions = all((boxes.corners[:, 2] <= _LARGEST_FRACTION).all() for _, boxes, _ in pictures)
    return FileLabels([PictureLabels(name, boxes, size, in_fractions=in_fractions) for name, boxes, size in pictures])


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number, and its cells by column. Blank rows, comments and repeated headers are left out."""
    try:
        reader, columns = _open_table(path)
        for cells in reader:
            if "".join(cells).strip() and not cells[0].startswith("# ") and not _header_columns(cells):
                yield reader.line_num, {key: cells[at].strip() for key, at in columns.items() if at < len(cells)}
    except csv.Error as error:
        raise UserError(f"{path} is not a valid CSV file ({error}). Save it again.") from None


def _open_table(path: Path) -> tuple[Any, dict[str, int]]:
    """Find a file's delimiter and header. Returns a `csv.reader` of the rows below that, and each column's index."""
    text = read_text(path)
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for cells in islice(reader, _ROWS_ABOVE_HEADER):
            if columns := _header_columns(cells):
                return reader, columns
            if len(cells) == len(_REQUIRED) and is_picture(cells[0].strip()):  # RetinaNet's, with no header
                from_the_start = csv.reader(io.StringIO(text), delimiter=delimiter)
                return from_the_start, {key: index for index, key in enumerate(_REQUIRED)}
    raise UnknownFormat(f"{path} has no columns filename, class, xmin, ymin, xmax and ymax. Name them so.")


def _header_columns(cells: list[str]) -> dict[str, int] | None:
    """The index of each known column, if a row is a header that has all the required ones."""
    titles = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
    columns: dict[str, int] = {}
    for key, known_titles in _TITLES.items():
        for title in known_titles:
            if title in titles:
                columns.setdefault(key, titles.index(title))
    return columns if all(key in columns for key in _REQUIRED) else None


FORMAT = Format("CSV", read_csv_table, ".csv", r"(?i)x.?min|\bx1\b|\.(jpe?g|png|bmp)\W+\d")
