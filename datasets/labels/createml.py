"""Create ML's labels, which labelImg and Roboflow also write: JSON, with each box's centre and size in pixels."""

from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets.json_stream import stream_items
from yolo2dpu.datasets.labels.base import MALFORMED, Box, Labelled, Sheet, number


def read_createml(path: Path, *_: object) -> Sheet:
    pictures = []
    for entry in stream_items(path, "item"):
        try:
            boxes = []
            for item in entry["annotations"]:
                x, y, width, height = (number(item["coordinates"][key]) for key in ("x", "y", "width", "height"))
                boxes.append(Box(str(item["label"]), x - width / 2, y - height / 2, width, height))
            pictures.append(Labelled(str(entry["image"]), boxes))
        except MALFORMED:
            raise UserError(f"{path}: this entry is not as Create ML has it: {str(entry)[:160]}. Correct it.") from None
    return Sheet(pictures)
