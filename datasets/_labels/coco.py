"""COCO's JSON, read as a stream so that a 450 MB file takes no more memory than a small one."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import ijson

from yolo2dpu.common import _limits as limits
from yolo2dpu.common._errors import UserError
from yolo2dpu.common._files import open_text, require_file
from yolo2dpu.datasets._labels.pairing import pair_names
from yolo2dpu.datasets._labels.truth import Box, Labelled, Truth

_MALFORMED = (KeyError, TypeError, ValueError, OverflowError, AttributeError)


def stream_items(path: Path, key: str = "") -> Iterator[Any]:
    """The items of the array under `key`, or of a file that is one array."""
    require_file(path)
    limits.enforce(path.stat().st_size, limits.COCO_JSON_BYTES, f"{path}, size in bytes", "Split the file.")
    with open_text(path) as file:
        stream = ijson.from_iter(iter(lambda: file.read(1 << 16).encode(), b""))
        try:
            yield from ijson.items(stream, f"{key}.item" if key else "item", use_float=True)
        except (ijson.JSONError, UnicodeError) as error:
            cause = str(error).removeprefix("b'").replace("\\n", "\n").splitlines()[0][:80]
            raise UserError(f"{path} is not valid JSON ({cause}). Export or copy it again.") from None


def read_box(entry: Any) -> tuple[float, float, float, float]:
    left, top, width, height = map(float, entry["bbox"])
    if not math.isfinite(left + top + width + height) or min(width, height) < 0:
        raise ValueError("bbox")
    return left, top, width, height


def read_coco(path: Path, images: Sequence[Path]) -> Truth:
    """Only those of `images` that the file lists are labelled, and only their boxes are kept."""
    entry: Any = None
    try:
        categories = {}
        for entry in stream_items(path, "categories"):
            categories[_identifier(entry["id"])] = str(entry["name"])
        file_names, listed = {image.name for image in images}, {}
        for entry in stream_items(path, "images"):
            if (name := entry["file_name"]).replace("\\", "/").rpartition("/")[2] in file_names:
                if name in listed:
                    raise UserError(f"{path} lists the image {name} twice. Merge the two.")
                sized = entry.get("width") and entry.get("height")
                listed[name] = (int(entry["width"]), int(entry["height"])) if sized else None, _identifier(entry["id"])
        pairs = pair_names(listed, images, path)
        found = {listed[name][1]: Labelled(image, [], *listed[name]) for name, image in pairs.items()}
        if len(found) < len(pairs):
            raise UserError(f"{path} gives two images the same id. Give each its own.")
        for entry in stream_items(path, "annotations"):
            if labelled := found.get(_identifier(entry["image_id"])):
                name = categories[_identifier(entry["category_id"])]
                labelled.boxes.append(Box(name, *read_box(entry), int(entry.get("iscrowd") or 0) != 0))
    except _MALFORMED:
        raise UserError(f"{path}: this entry is not as COCO's format has it: {str(entry)[:160]}. Correct it.") from None
    if not categories:
        raise UserError(f"{path} has no categories. Give COCO annotations with images, annotations and categories.")
    return Truth(
        list(found.values()), dict(sorted(categories.items(), key=lambda item: (isinstance(item[0], str), item[0])))
    )


def _identifier(value: Any) -> int | str:
    """Tools write 7, 7.0 and "7" for one id."""
    if isinstance(value, str) and not value.isdecimal():
        return value
    if isinstance(value, float) and not value.is_integer():
        raise ValueError("id")
    return int(value)
