"""Labels in one form, whatever format they came in."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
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


@dataclass(frozen=True)
class Labelled:
    path: Path
    boxes: list[Box]
    size: tuple[int, int] | None = None  # the width and height that the labels assume, if they say
    image_id: int | str | None = None


@dataclass(frozen=True)
class Truth:
    images: list[Labelled]
    categories: dict[int | str, str]


def _canonical(name: str) -> str:
    squeezed = re.sub(r"[\s_-]", "", name.casefold())
    return _SYNONYMS.get(squeezed, squeezed)


def match_classes(classes: Sequence[str], categories: Sequence[str]) -> list[int | None]:
    """For each class of a model, the index of the category of that name. An exact name wins."""
    exact = {name: index for index, name in enumerate(categories)}
    loose = {_canonical(name): index for index, name in enumerate(categories)}
    return [exact.get(name, loose.get(_canonical(name))) for name in classes]
