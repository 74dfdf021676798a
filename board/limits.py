"""Sizes past which the board refuses input before it allocates anything. It has 512 MB, and the DPU needs its share."""

import json
from typing import Any

IMAGE_PIXELS = 25 * 10**6  # 75 MB decoded, and a run holds up to four at once
IMAGE_SIDE = 65000  # a JPEG, which the boxes are drawn into, ends at 65,500
IMAGE_BYTES = 128 << 20
MANIFEST_BYTES = 4 << 20  # one of 9,000 classes has 300 kB
LAYERS_BYTES = 16 << 20
STAMP_BYTES = 16 << 20
JOURNAL_LINE_BYTES = 16 << 20  # one of 100 boxes has 10 kB, and each mask of a large picture may add 30 kB
JSON_DEPTH = 16  # ours go 7 deep
ELF_BYTES = 512 << 20
ELF_NAMES_BYTES = 16 << 20
TENSOR_BYTES = 256 << 20  # a model's input and outputs together, for all of a frame's tiles


class PastLimit(ValueError):
    """Input that is past one of the limits. The error's text completes the sentence "FILE is ..."."""


def parse_json(data: bytes, most_bytes: int) -> Any:
    """Parse UTF-8 JSON. Raises PastLimit if it is too long or too deep, and ValueError if it is not JSON.

    Give one byte more than `most_bytes` if there is one, so that a longer text shows.
    """
    if len(data) > most_bytes:
        raise PastLimit("over the limit of {} MiB".format(most_bytes >> 20))
    too_deep = PastLimit("nested past the limit of {} levels".format(JSON_DEPTH))
    try:
        value = json.loads(data.decode("utf-8-sig"))
    except RecursionError:
        raise too_deep from None
    if _is_too_deep(value):
        raise too_deep
    return value


def _is_too_deep(value: Any) -> bool:
    """Whether a JSON value has more than JSON_DEPTH levels of lists and objects. It goes down a level at a time."""
    containers = [value] if type(value) in (list, dict) else []
    for _ in range(JSON_DEPTH):
        contents = (each.values() if type(each) is dict else each for each in containers)
        containers = [item for content in contents for item in content if type(item) in (list, dict)]
    return bool(containers)


def read_json(path: str, most_bytes: int) -> Any:
    """Parse a JSON file as `parse_json` does, without reading more of it than `most_bytes` allows."""
    with open(path, "rb") as file:
        return parse_json(file.read(most_bytes + 1), most_bytes)
