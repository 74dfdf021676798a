"""Label Studio's own exports, JSON and JSON-MIN: a list of tasks, each a picture with its regions in percent."""

from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets.json_stream import stream_items
from yolo2dpu.datasets.labels.base import (
    MALFORMED,
    Author,
    BoxesBuilder,
    FileLabels,
    Format,
    PictureLabels,
    SetContext,
    number,
    stated_size,
)


def read_label_studio(path: Path, _: SetContext) -> FileLabels:
    """Read the upright rectangles and the polygons, as fractions, of each task that has an annotation.

    A task's predictions are never read.
    """
    pictures = []
    left_out = Counter[str]()
    for task in stream_items(path, "item"):
        try:
            annotation = _last_annotation(task)
            if annotation is None:
                continue
            regions = [region | region.get("value", {}) for region in annotation["result"]]
            boxes = BoxesBuilder()
            size = None
            for region in regions:
                if _add_region(boxes, region):
                    size = stated_size(region.get("original_width"), region.get("original_height"))
                elif "x" in region:
                    left_out["rotated box" if region.get("rotation") else "other shape"] += 1
            name = _picture_name(task.get("data", task))
            pictures.append(PictureLabels(name, boxes.build(), size, in_fractions=True, author=_author(annotation)))
        except (*MALFORMED, StopIteration):
            raise UserError(
                f"{path}: this task is not as Label Studio has it: {str(task)[:160]}. Correct it."
            ) from None
    return FileLabels(pictures, left_out=left_out)


def _last_annotation(task: dict[str, Any]) -> dict[str, Any] | None:
    """A task's last finished annotation, as the full JSON has it, or None if that JSON gives the task none."""
    if "data" in task:
        finished = [each for each in task.get("annotations", ()) if not each.get("was_cancelled")]
        return finished[-1] if finished else None
    if not task.get("annotation_id", True):
        return {"result": [], "is_unopened": True}
    # JSON-MIN has the regions in a list, under a key that the user chose.
    lists = [value for value in task.values() if isinstance(value, list)]
    regions = [item for items in lists for item in items if isinstance(item, dict)]
    return {"result": regions, "lead_time": task.get("lead_time"), "is_minimal": True}


def _author(annotation: dict[str, Any]) -> Author | None:
    """Who answers for an annotation. One that was made from a prediction, and that nobody spent time on, is a model's.

    "Create Annotations From Predictions" makes those. JSON-MIN does not say what an annotation was made from.
    """
    if annotation.get("is_unopened"):
        return "nobody"
    if annotation.get("lead_time"):
        return "person"
    origins = {region.get("origin") for region in annotation["result"]}
    if origins & {"manual", "prediction-changed"}:
        return "person"
    if annotation.get("parent_prediction") or "prediction" in origins:
        return "model"
    return None if annotation.get("is_minimal") else "person"


def _add_region(boxes: BoxesBuilder, region: dict[str, Any]) -> bool:
    """Add the box of a region that is a polygon or an upright rectangle, and return whether it was one."""
    labels = region.get("rectanglelabels") or region.get("polygonlabels") or region.get("labels")
    if labels and "points" in region:
        xs = [number(point[0]) / 100 for point in region["points"]]
        ys = [number(point[1]) / 100 for point in region["points"]]
        boxes.add_around(str(labels[0]), xs, ys)
        return True
    if labels and "height" in region and not region.get("rotation"):
        left, top, width, height = [number(region[key]) / 100 for key in ("x", "y", "width", "height")]
        boxes.add(str(labels[0]), left, top, width, height)
        return True
    return False


def _picture_name(data: dict[str, Any]) -> str:
    """The path of a task's picture, from the address in the task's data. An upload's prefix is left to the pairing."""
    address = data.get("image") or next(text for text in data.values() if isinstance(text, str) and "/" in text)
    return unquote(address.rpartition("?d=")[2].partition("?")[0])


FORMAT = Format(
    "Label Studio", read_label_studio, ".json", r'\A\s*\[.*"(rectanglelabels|polygonlabels|was_cancelled)"\s*:'
)
