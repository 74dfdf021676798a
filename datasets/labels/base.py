"""Labels in one form, whatever format they came in."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

# Darknet and Pascal VOC against COCO. Spaces are dropped first, which settles two more.
_SYNONYMS = {"motorbike": "motorcycle", "aeroplane": "airplane", "sofa": "couch", "tvmonitor": "tv"}


class Box(NamedTuple):
    label: str
    left: float
    top: float
    width: float
    height: float
    ignored: bool = False  # COCO's "crowd" and VOC's "difficult"


def between(label: str, xs: Sequence[float], ys: Sequence[float], ignored: bool = False) -> Box:
    """The box around some points."""
    return Box(label, min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys), ignored)


def from_corners(label: str, corners: Sequence[float], ignored: bool = False) -> Box:
    """Its sides are negative if the corners are the wrong way round, which is for the caller to judge."""
    left, top, right, bottom = corners
    return Box(label, left, top, right - left, bottom - top, ignored)


def number(text: object) -> float:
    """With a decimal point or a decimal comma."""
    value = float(str(text).replace(",", "."))
    if not math.isfinite(value):
        raise ValueError(text)
    return value


@dataclass(frozen=True)
class Labelled:
    """What a label file says of one picture."""

    name: str  # as the file spells it
    boxes: list[Box]
    size: tuple[int, int] | None = None  # the width and height that the labels assume, if they say
    image_id: int | str | None = None
    in_fractions: bool = False


@dataclass(frozen=True)
class Sheet:
    """One label file. Formats that number their classes give the numbers as labels, and no categories."""

    pictures: list[Labelled]
    categories: dict[int | str, str] = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)  # how many shapes, by why
    unwanted: list[str] = field(default_factory=list)  # pictures that it lists, and that were not asked for
    polygons_like_poses: list[bool] = field(default_factory=list)  # for each polygon of a YOLO file


def stated_size(width: object, height: object) -> tuple[int, int] | None:
    sides = int(number(width or 0)), int(number(height or 0))
    return sides if all(sides) else None


MALFORMED = (KeyError, IndexError, TypeError, ValueError, OverflowError, AttributeError)


def canonical(name: str) -> str:
    squeezed = re.sub(r"[\s_-]", "", unicodedata.normalize("NFC", name).casefold())
    return _SYNONYMS.get(squeezed, squeezed)


def match_classes(classes: Sequence[str], categories: Sequence[str]) -> list[int | None]:
    """For each class of a model, the index of the category of that name. An exact name wins."""
    exact = {name: index for index, name in enumerate(categories)}
    loose = {canonical(name): index for index, name in enumerate(categories)}
    return [exact.get(name, loose.get(canonical(name))) for name in classes]
