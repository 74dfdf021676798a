"""Matching class names that differ only in spelling."""

import re
import unicodedata
from collections.abc import Sequence

# Darknet and Pascal VOC against COCO. Spaces are dropped first, which settles two more.
_SYNONYMS = {"motorbike": "motorcycle", "aeroplane": "airplane", "sofa": "couch", "tvmonitor": "tv"}


def canonical(name: str) -> str:
    """The form that all spellings of a class name share: lower case, with no separators, and COCO's synonym."""
    squeezed = re.sub(r"[\s_-]", "", unicodedata.normalize("NFC", name).casefold())
    return _SYNONYMS.get(squeezed, squeezed)


def match_classes(names: Sequence[str], others: Sequence[str]) -> list[int | None]:
    """For each name, the index of the same class in `others`, or None. An exact spelling wins over a loose one."""
    exact = {name: index for index, name in enumerate(others)}
    loose = {canonical(name): index for index, name in enumerate(others)}
    return [exact.get(name, loose.get(canonical(name))) for name in names]
