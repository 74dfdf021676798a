"""COCO's JSON: one file for the whole set."""

from pathlib import Path
from typing import Any

from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets.json_stream import stream_items
from yolo2dpu.datasets.labels.base import (
    MALFORMED,
    BoxesBuilder,
    FileLabels,
    Format,
    ObjectShape,
    PictureLabels,
    SetContext,
    number,
    stated_size,
)
from yolo2dpu.datasets.labels.coco_shapes import read_keypoints, read_segmentation
from yolo2dpu.datasets.labels.pairing import file_name


def read_coco(path: Path, context: SetContext) -> FileLabels:
    """Read COCO annotations. Only the wanted pictures' boxes are kept, so that a large file takes little memory.

    Keypoints and masks are kept only if the context asks for them.
    """
    read_shape = read_keypoints if context.shape_kind == "keypoints" else read_segmentation
    shapes: dict[int | str, list[ObjectShape]] = {}  # by the image's id
    categories: dict[int | str, str] = {}
    images: dict[int | str, tuple[str, tuple[int, int] | None]] = {}  # each one's name and size, by id
    unwanted = []
    entry: Any = None
    try:
        for entry in stream_items(path, "categories.item"):
            categories[_identifier(entry["id"])] = str(entry["name"]).strip()
        if not categories:
            raise UserError(f"{path} has no categories. Give COCO annotations with images, annotations and categories.")

        for entry in stream_items(path, "images.item"):
            if file_name(entry["file_name"]) not in context.wanted:
                unwanted.append(entry["file_name"])
                continue
            image_id = _identifier(entry["id"])
            if image_id in images:
                raise UserError(f"{path} gives two images the same id. Give each its own.")
            images[image_id] = entry["file_name"], stated_size(entry.get("width"), entry.get("height"))

        builders = {image_id: BoxesBuilder() for image_id in images}
        for entry in stream_items(path, "annotations.item"):
            image_id = _identifier(entry["image_id"])
            boxes = builders.get(image_id)
            if boxes is not None:
                label = categories[_identifier(entry["category_id"])]
                boxes.add(label, *read_bbox(entry), ignored=int(entry.get("iscrowd") or 0) != 0)
                if context.shape_kind:
                    shapes.setdefault(image_id, []).append(read_shape(entry))
    except MALFORMED:
        raise UserError(f"{path}: this entry is not as COCO's format has it: {str(entry)[:160]}. Correct it.") from None
    pictures = [
        PictureLabels(name, builders.pop(key).build(), size, key, shapes=shapes.get(key, ()))
        for key, (name, size) in images.items()
    ]
    numbers_first = sorted(categories, key=lambda key: (isinstance(key, str), key))
    return FileLabels(pictures, {key: categories[key] for key in numbers_first}, unwanted=unwanted)


def read_bbox(entry: Any) -> tuple[float, float, float, float]:
    """The left, top, width and height of a COCO annotation or result. A negative size raises ValueError."""
    left, top, width, height = map(number, entry["bbox"])
    if min(width, height) < 0:
        raise ValueError("bbox")
    return left, top, width, height


def _identifier(value: Any) -> int | str:
    """An id as an integer if it is a whole number, since tools write 7, 7.0 and "7" for one id. Other text stays."""
    if isinstance(value, str) and not value.isdecimal():
        return value
    if isinstance(value, float) and not value.is_integer():
        raise ValueError("id")
    return int(value)


# Categories alone count only at the start of a long file: Label Studio's notes.json has them, and nothing else.
_SIGNATURE = r'\A\s*\{(.*"(annotations|file_name)"|(?=.{32000}).*"categories")\s*:'
FORMAT = Format("COCO", read_coco, ".json", _SIGNATURE, lists_unlabelled=True)
