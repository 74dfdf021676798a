"""The keypoints, mask or rotated box of one COCO result. A malformed one raises one of Python's own errors."""

from typing import Any

import numpy as np
from pycocotools import mask as coco_masks

from yolo2dpu.datasets.labels.base import ShapeKind, number
from yolo2dpu.datasets.labels.coco_shapes import read_keypoints, read_segmentation

_ROTATED_VALUES = 5
_LARGEST_VALUE = 1e9  # far larger ones make an overlap NaN, which pycocotools takes for a match


def kind_of_result(result: dict[str, Any]) -> ShapeKind | None:
    """The kind of shape that a result has, if any. A mask counts only as RLE, as in COCO's format for results."""
    if result.get("keypoints"):
        return "keypoints"
    if isinstance(result.get("segmentation"), dict):
        return "masks"
    return "rotated" if result.get("rotated") else None


def read_shape(result: dict[str, Any], kind: ShapeKind) -> Any:
    """A result's keypoints as [keypoints, 3], its RLE, or its rotated box. It must have that `kind`."""
    if kind == "masks":
        rle = read_segmentation(result).rle
        if rle is None:
            raise ValueError(kind)
        return rle
    values = np.array(read_keypoints(result).keypoints if kind == "keypoints" else list(map(number, result["rotated"])))
    if not values.size or np.abs(values).max() > _LARGEST_VALUE:
        raise ValueError(kind)
    return values.astype(np.float32).reshape(-1, 3) if kind == "keypoints" else values.reshape(_ROTATED_VALUES)


def box_around(shape: Any, kind: ShapeKind | None) -> list[float]:
    """The left, top, width and height around keypoints or a mask, for which COCO's results need no `bbox`."""
    if kind == "masks":
        return list(coco_masks.toBbox(shape).tolist())
    if kind != "keypoints":
        raise KeyError("bbox")
    points = shape[:, :2]
    return [*points.min(axis=0).tolist(), *np.ptp(points, axis=0).tolist()]
