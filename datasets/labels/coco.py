"""COCO's JSON: one file for the whole set."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets.json_stream import stream_items
from yolo2dpu.datasets.labels.base import MALFORMED, Box, Labelled, Sheet, number, stated_size
from yolo2dpu.datasets.labels.pairing import file_name


def read_box(entry: Any) -> tuple[float, float, float, float]:
    left, top, width, height = map(number, entry["bbox"])
    if min(width, height) < 0:
        raise ValueError("bbox")
    return left, top, width, height


def read_coco(path: Path, wanted: Collection[str]) -> Sheet:
    """Only the boxes of pictures with those file names are kept, so that a large file takes little memory."""
    entry: Any = None
    categories, found, unwanted = {}, dict[int | str, Labelled](), []
    try:
        for entry in stream_items(path, "categories.item"):
            categories[_identifier(entry["id"])] = str(entry["name"]).strip()
        if not categories:
            raise UserError(f"{path} has no categories. Give COCO annotations with images, annotations and categories.")
        for entry in stream_items(path, "images.item"):
            if file_name(entry["file_name"]) not in wanted:
                unwanted.append(entry["file_name"])
            elif (key := _identifier(entry["id"])) in found:
                raise UserError(f"{path} gives two images the same id. Give each its own.")
            else:
                found[key] = Labelled(entry["file_name"], [], stated_size(entry.get("width"), entry.get("height")), key)
        for entry in stream_items(path, "annotations.item"):
            if labelled := found.get(_identifier(entry["image_id"])):
                name = categories[_identifier(entry["category_id"])]
                labelled.boxes.append(Box(name, *read_box(entry), int(entry.get("iscrowd") or 0) != 0))
    except MALFORMED:
        raise UserError(f"{path}: this entry is not as COCO's format has it: {str(entry)[:160]}. Correct it.") from None
    in_order = sorted(categories.items(), key=lambda item: (isinstance(item[0], str), item[0]))
    return Sheet(list(found.values()), dict(in_order), unwanted=unwanted)


def _identifier(value: Any) -> int | str:
    """Tools write 7, 7.0 and "7" for one id."""
    if isinstance(value, str) and not value.isdecimal():
        return value
    if isinstance(value, float) and not value.is_integer():
        raise ValueError("id")
    return int(value)
