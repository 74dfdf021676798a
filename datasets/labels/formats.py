"""The list of the label formats that can be read, and recognising a file's format."""

import json
import re
from pathlib import Path

from yolo2dpu.common.files import first_bytes
from yolo2dpu.datasets.labels import box_list, coco, createml, csv_table, cvat, label_studio, labelme, ndjson, voc, yolo
from yolo2dpu.datasets.labels.base import Format

# A file has the first format that matches it, so one with no signature comes after the others of its suffix.
# If a picture has label files of two formats, the later format's is read.
FORMATS = (
    labelme.FORMAT,
    coco.FORMAT,
    createml.FORMAT,
    label_studio.FORMAT,
    ndjson.FORMAT,
    cvat.FORMAT,
    voc.FORMAT,
    csv_table.FORMAT,
    box_list.FORMAT,
    yolo.FORMAT,
)
SUFFIXES = tuple(dict.fromkeys(each.suffix for each in FORMATS))
_LAST_PLACE = {each.suffix: place for place, each in enumerate(FORMATS) if each.per_picture}
PER_PICTURE_SUFFIXES = tuple(sorted(_LAST_PLACE, key=_LAST_PLACE.__getitem__))
FORMAT_HINT = f"The formats of labels that can be read are {', '.join(each.name for each in FORMATS)}."


def format_of(path: Path) -> Format | None:
    """The format that a file's suffix and first bytes show it to have, if any."""
    start = first_bytes(path, 1 << 16)
    text = start.decode(json.detect_encoding(start), "ignore") + "\n"
    suffix = path.suffix.lower()
    for candidate in FORMATS:
        if candidate.suffix == suffix and re.search(candidate.signature, text, re.DOTALL):
            return candidate
    return None


def set_file_format_of(path: Path) -> Format | None:
    """The format of a set file, which is a file that labels many pictures. It is None for any other file."""
    found = format_of(path)
    return found if found and not found.per_picture else None
