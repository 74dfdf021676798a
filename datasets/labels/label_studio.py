"""Label Studio's own exports, JSON and JSON-MIN: a list of tasks, with boxes in percent."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets.json_stream import stream_items
from yolo2dpu.datasets.labels.base import MALFORMED, Box, Labelled, Sheet, between, number, stated_size
from yolo2dpu.datasets.labels.pairing import file_name


def read_label_studio(path: Path, wanted: Collection[str]) -> Sheet:
    pictures, left_out = [], Counter[str]()
    for task in stream_items(path, "item"):
        try:
            if (regions := _regions(task)) is None:
                continue  # nobody has labelled it yet
            boxes, size = [], None
            for region in regions:
                if box := _box(region):
                    boxes.append(box)
                    size = stated_size(region.get("original_width"), region.get("original_height"))
                elif "x" in region:
                    left_out["rotated box" if region.get("rotation") else "other shape"] += 1
            pictures.append(Labelled(_name(task.get("data", task), wanted), boxes, size, in_fractions=True))
        except (*MALFORMED, StopIteration):
            raise UserError(
                f"{path}: this task is not as Label Studio has it: {str(task)[:160]}. Correct it."
            ) from None
    return Sheet(pictures, left_out=left_out)


def _regions(task: dict[str, Any]) -> list[dict[str, Any]] | None:
    if "data" not in task:
        return [item for value in task.values() if isinstance(value, list) for item in value if isinstance(item, dict)]
    done = [each for each in task.get("annotations", ()) if not each.get("was_cancelled")]
    return [region | region.get("value", {}) for region in done[-1]["result"]] if done else None


def _box(region: dict[str, Any]) -> Box | None:
    labels = region.get("rectanglelabels") or region.get("polygonlabels") or region.get("labels")
    if labels and "points" in region:
        xs, ys = ([number(point[axis]) / 100 for point in region["points"]] for axis in range(2))
        return between(str(labels[0]), xs, ys)
    if labels and "height" in region and not region.get("rotation"):
        left, top, width, height = (number(region[key]) / 100 for key in ("x", "y", "width", "height"))
        return Box(str(labels[0]), left, top, width, height)
    return None


def _name(data: dict[str, Any], wanted: Collection[str]) -> str:
    """An upload is stored under eight random digits and its own name, and the user has either file."""
    address = data.get("image") or next(text for text in data.values() if isinstance(text, str) and "/" in text)
    name = unquote(address.rpartition("?d=")[2].partition("?")[0])
    return name if file_name(name) in wanted else re.sub(r"(^|/)[0-9a-f]{8}-(?=[^/]*$)", r"\1", name)
