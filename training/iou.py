"""The overlap of pairs of boxes. A box is its left, top, right and bottom, along the last axis."""

import numpy as np


def iou(boxes: np.ndarray, truths: np.ndarray) -> np.ndarray:
    """The intersection over union (IoU) of each box with its true one."""
    intersection, union = _intersection_and_union(boxes, truths)
    return np.asarray(intersection / union)


def giou_loss(boxes: np.ndarray, truths: np.ndarray) -> np.ndarray:
    """1 less the squared IoU, as in YOLOX, with the penalty of generalized IoU (GIoU; Rezatofighi et al., 2019).

    Neither has a gradient for a box that is inside out, as YOLO26's plain distances may be. So a side that is not
    positive adds its distance from the true side, as a share of that.
    """
    intersection, union = _intersection_and_union(boxes, truths)
    enclosing = _area(np.minimum(boxes[..., :2], truths[..., :2]), np.maximum(boxes[..., 2:], truths[..., 2:]))
    sides = boxes[..., 2:] - boxes[..., :2]
    true_sides = truths[..., 2:] - truths[..., :2]
    emptiness = np.where(sides > 0, 0, 1 - sides / true_sides).sum(axis=-1)
    return np.asarray(1 - (intersection / union) ** 2 + 1 - union / enclosing + emptiness)


def _intersection_and_union(boxes: np.ndarray, truths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The areas that both boxes of each pair cover, and that either does."""
    intersection = _area(np.maximum(boxes[..., :2], truths[..., :2]), np.minimum(boxes[..., 2:], truths[..., 2:]))
    total = _area(boxes[..., :2], boxes[..., 2:]) + _area(truths[..., :2], truths[..., 2:])
    return intersection, total - intersection


def _area(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The areas between pairs of corners, which are 0 where the end lies before the start."""
    sides = np.maximum(ends - starts, 0)
    return np.asarray(sides[..., 0] * sides[..., 1])
