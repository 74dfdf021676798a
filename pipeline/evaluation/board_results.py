"""A board's detections, as COCO results or as the runtime's JSON lines, in the evaluation's own terms."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from yolo2dpu.board.model.decoder import EVALUATION_SCORE
from yolo2dpu.board.sources.listing import image_id_of
from yolo2dpu.common.console import warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import open_text
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.datasets.json_stream import stream_items
from yolo2dpu.datasets.labels.base import match_classes
from yolo2dpu.datasets.labels.coco import read_box
from yolo2dpu.datasets.labels.pairing import pair_names
from yolo2dpu.pipeline.evaluation.found import Found


def read_board_results(path: Path, sample: ImageSet, classes: Sequence[str]) -> Found:
    """Other images and classes are left out."""
    by_id = {entry.image_id: index for index, entry in enumerate(sample.entries)}
    by_path = {photo.path: index for index, photo in enumerate(sample.photos)}
    class_of: dict[str, int | None] = {}
    rows, strangers, unknown, lowest, seen = [], set(), Counter[int | str](), 1.0, set()
    result: Any = None
    try:
        names = {result["file_name"] for result in _results(path) if result.get("file_name")}
        by_name = {name: by_path[image] for name, image in pair_names(names, by_path, path).items()}
        for result in _results(path):
            if name := result.get("file_name"):
                image = by_name.get(name)
            else:
                image = by_id.get(result["image_id"], by_id.get(image_id_of(str(result["image_id"]))))
            label = result.get("category_name") or sample.categories.get(result["category_id"], "")
            if label not in class_of:
                class_of[label] = match_classes([label], classes)[0]
            left, top, width, height = read_box(result)
            if not math.isfinite(result["score"]):
                raise ValueError
            lowest = min(lowest, result["score"])
            seen.add(image)
            if image is None:
                strangers.add(name or result["image_id"])
            elif class_of[label] is None and label not in sample.categories.values():
                unknown[label or result["category_id"]] += 1
            elif class_of[label] is not None:
                rows.append((image, left, top, left + width, top + height, result["score"], class_of[label]))
    except (KeyError, TypeError, ValueError, AttributeError):
        raise UserError(
            f"{path} is neither COCO results nor the board's JSON lines, near {str(result)[:120]}. Copy it again."
        ) from None
    if 0 in unknown:
        raise UserError(
            f"{path}: {unknown[0]} boxes have category_id 0, which the labels lack, so its classes seem to count "
            f"from 0. Write the labels' own ids ({', '.join(map(str, list(sample.categories)[:4]))}, ...)."
        )
    if unknown:
        counts = ", ".join(f"{count} of {name!r}" for name, count in unknown.most_common(5))
        warn(f"{path} has boxes of classes that neither the model nor the labels have, which are left out: {counts}.")
    if not rows:
        raise UserError(
            f"{path} has no box of the model's classes on any image of {sample.source}. Check val= and model=."
        )
    if strangers:
        warn(f"{path} also has boxes on {len(strangers)} image(s) that are not being scored.")
    found = Found.from_rows(np.array(rows, float))
    if lowest > 10 * EVALUATION_SCORE:
        warn(
            f"{path} has no score below {lowest:.2f}, which lowers its AP. "
            f"The board's --coco keeps them down to {EVALUATION_SCORE}."
        )
    if (missing := len(by_path) - len(seen - {None})) > len(by_path) / 10:
        warn(f"{path} has no box on {missing} of the {len(by_path)} images. If its run was cut short, resume it.")
    return found


def _results(path: Path) -> Iterator[dict[str, Any]]:
    with open_text(path) as file:
        is_lines = file.read(512).lstrip().startswith("{")
    if not is_lines:
        yield from stream_items(path, "item")
        return
    for record in stream_items(path, "", lines=True):
        for found in record.get("detections", []):
            left, top, right, bottom = found["box"]
            box = [left, top, right - left, bottom - top]
            yield {"file_name": record["image"], "category_name": found["label"], "bbox": box, "score": found["score"]}
