"""The boxes found on a set of images, as one array: the form of evaluation_boxes.npz and of a shard's result."""

from collections.abc import Sequence

import numpy as np

from yolo2dpu.board.model.detections import Detections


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
