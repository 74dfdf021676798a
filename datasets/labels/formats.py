"""The formats of labels that we read, and how each is known by its suffix and its first bytes."""

import json
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from yolo2dpu.common.files import first_bytes
from yolo2dpu.datasets.labels.base import Sheet


@dataclass(frozen=True)
class Format:
    name: str
    module: str  # which has the function `read_<its name>`, imported when a file is read
    suffix: str
    sign: str  # a pattern that the file's start matches
    per_picture: bool = False
    numbered: bool = False  # its classes are numbers, whose names are elsewhere

    def read(self, path: Path, wanted: Collection[str]) -> Sheet:
        """`wanted` has the file names of the pictures at hand."""
        reader: Callable[[Path, Collection[str]], Sheet] = getattr(
            import_module(f"{__package__}.{self.module}"), f"read_{self.module}"
        )
        return reader(path, wanted)


FORMATS = (
    Format("LabelMe", "labelme", ".json", r'\A\s*\{.*"(shapes|imageData)"\s*:', per_picture=True),
    Format("COCO", "coco", ".json", r'\A\s*\{.*"(annotations|categories|file_name)"\s*:'),
    Format("Create ML", "createml", ".json", r'\A\s*\[.*"coordinates"\s*:|\A\s*\[\s*\{\s*"image".*"verified"'),
    Format("Label Studio", "label_studio", ".json", r'\A\s*\[.*"(rectanglelabels|polygonlabels|was_cancelled)"\s*:'),
    Format("CVAT", "cvat", ".xml", r"<annotations[\s>]"),
    Format("Pascal VOC", "voc", ".xml", r"", per_picture=True),
    Format("CSV", "csv_table", ".csv", r"(?i)x.?min|\bx1\b|\.(jpe?g|png|bmp)\W+\d"),
    Format("keras-yolo3 list", "box_list", ".txt", r"\.\w+\W?[ \t]+[-\d.]+(,[-\d.]+){4}\s", numbered=True),
    Format("YOLO", "yolo", ".txt", r"", per_picture=True, numbered=True),
)
SUFFIXES = ".txt", ".xml", ".json", ".csv"  # of two files for one picture, the first is taken
FORMAT_HINT = f"The formats of labels that can be read are {', '.join(each.name for each in FORMATS)}."


def format_of(path: Path) -> Format | None:
    start = first_bytes(path, 1 << 16)
    text = start.decode(json.detect_encoding(start), "ignore") + "\n"
    candidates = (each for each in FORMATS if each.suffix == path.suffix.lower())
    return next((each for each in candidates if re.search(each.sign, text, re.DOTALL)), None)
