"""The boxes found on a set of images, as arrays: the form of evaluation_boxes.npz and of a shard's result."""

from collections.abc import Mapping, Sequence

import numpy as np

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.common.checkpoints import Arrays
from yolo2dpu.pipeline.evaluation.encoded_masks import EncodedMasks, as_encoded


def as_rows(found: Detections) -> np.ndarray:
    """A row for each box, with its image's index, left, top, right, bottom, score and class index."""
    return np.column_stack([found.image_indices, found.corners, found.scores, found.class_indices])


def from_rows(rows: np.ndarray, classes: Sequence[str]) -> Detections:
    """The boxes that `as_rows` stored. `classes` has the names that their class indices stand for."""
    return Detections(
        image_indices=rows[:, 0].astype(int),
        corners=rows[:, 1:5],
        scores=rows[:, 5],
        class_indices=rows[:, 6].astype(int),
        classes=classes,
    )


def as_arrays(name: str, found: Detections) -> Arrays:
    """The boxes as rows under `name`, and any keypoints, rotated boxes or masks under keys that start with it.

    The arrays of several shards can be joined end to end, key by key.
    """
    arrays = {name: as_rows(found)}
    if found.keypoints is not None:
        arrays[f"{name}.keypoints"] = found.keypoints.astype(np.float32)
    if found.rotated is not None:
        arrays[f"{name}.rotated"] = found.rotated
    if found.masks is not None:
        masks = as_encoded(found.masks)
        arrays[f"{name}.mask_counts"] = np.frombuffer(b"".join(counts + b"\n" for counts in masks.counts), np.uint8)
        arrays[f"{name}.mask_sizes"] = masks.sizes
    return arrays


def from_arrays(name: str, arrays: Mapping[str, np.ndarray], classes: Sequence[str]) -> Detections:
    """The boxes that `as_arrays` stored under `name`, with their keypoints, rotated boxes or masks."""
    found = from_rows(arrays[name], classes)
    found.keypoints = arrays.get(f"{name}.keypoints")
    found.rotated = arrays.get(f"{name}.rotated")
    if f"{name}.mask_counts" in arrays:
        counts = arrays[f"{name}.mask_counts"].tobytes().splitlines()
        found.masks = EncodedMasks(np.array(counts, object), arrays[f"{name}.mask_sizes"])
    return found
