"""Non-maximum suppression (NMS): of boxes of one class that overlap, only the best is kept.

With box voting (Gidaris and Komodakis, 2015), the others then refine it.
"""

import numpy as np

from .rotated import rotated_overlaps

MAX_BOXES = 100
_BLOCK = 2 * MAX_BOXES  # candidates that are compared at once
VOTING_OVERLAP = 0.7  # or that of NMS if it is higher, so that no kept box votes for another
VOTING_SHARE = 0.5  # of the kept box's score. No fixed score, so that a box is the same at every threshold
MAX_ROTATED_BOXES = 300  # as in Ultralytics, since aerial pictures are crowded
MAX_ROTATED_CANDIDATES = 3000  # that are looked at, since each is compared with all the better ones


def overlaps(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The intersection over union of each of `boxes` with each of `others`. Both have a row of corners for each box."""
    a = boxes.T[:, :, None]
    b = others.T
    width = np.maximum(np.minimum(a[2], b[2]) - np.maximum(a[0], b[0]), 0)
    height = np.maximum(np.minimum(a[3], b[3]) - np.maximum(a[1], b[1]), 0)
    shared = width * height
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared
    return np.asarray(shared / np.maximum(union, 1e-12))


def kept_rows(corners: np.ndarray, class_indices: np.ndarray, threshold: float) -> np.ndarray:
    """The indices of the first MAX_BOXES boxes that overlap no kept one of their class by more than `threshold`.

    The best box must come first. They are taken a block at a time, until enough are kept.
    """
    kept = np.zeros(0, np.intp)
    for start in range(0, len(corners), _BLOCK):
        rivals = np.concatenate([kept, np.arange(start, min(start + _BLOCK, len(corners)))])
        boxes = corners[rivals]
        classes = class_indices[rivals]
        spares = (overlaps(boxes, boxes) <= threshold) | (classes[:, None] != classes)
        alive = np.ones(len(rivals), bool)
        for index in range(len(rivals)):
            if alive[index]:
                alive[index + 1 :] &= spares[index, index + 1 :]
        kept = rivals[alive]
        if len(kept) >= MAX_BOXES:
            break
    return kept[:MAX_BOXES]


def voted_corners(
    corners: np.ndarray, scores: np.ndarray, class_indices: np.ndarray, kept: np.ndarray, threshold: float
) -> np.ndarray:
    """The boxes with the indices `kept`, each as the mean of itself and its voters, weighted by their scores.

    The best box must come first. Voters are the later boxes of its class that overlap it by over `threshold`, and
    have at least VOTING_SHARE of its score. Their mean has less of the noise that int8 puts into each.
    """
    voted = np.empty((len(kept), 4))
    for class_index in set(class_indices[kept].tolist()):
        is_of_class = class_indices[kept] == class_index
        rows = kept[is_of_class]
        rivals = np.flatnonzero(class_indices == class_index)
        is_near = overlaps(corners[rows], corners[rivals]) > threshold
        is_strong = scores[rivals] >= VOTING_SHARE * scores[rows, None]
        is_voter = is_near & is_strong & (rivals > rows[:, None])
        weights = scores[rivals] * (is_voter | (rivals == rows[:, None]))
        voted[is_of_class] = weights.dot(corners[rivals]) / weights.sum(axis=1, keepdims=True)
    return voted


def kept_rotated_rows(boxes: np.ndarray, class_indices: np.ndarray, threshold: float) -> np.ndarray:
    """The indices of the rotated boxes that no better one of their class overlaps by more than `threshold`.

    The best box must come first, and at most MAX_ROTATED_BOXES are kept.
    This is Fast NMS, as Ultralytics uses: a box that was dropped still drops others.
    """
    count = min(len(boxes), MAX_ROTATED_CANDIDATES)
    is_kept = np.zeros(count, bool)
    for start in range(0, count, _BLOCK):
        classes = class_indices[: min(start + _BLOCK, count)]
        for class_index in set(classes[start:].tolist()):
            rivals = np.flatnonzero(classes == class_index)
            rows = rivals[rivals >= start]
            is_close = rotated_overlaps(boxes[rows], boxes[rivals]) > threshold
            is_kept[rows] = ~(is_close & (rivals < rows[:, None])).any(axis=1)
        if np.count_nonzero(is_kept) >= MAX_ROTATED_BOXES:
            break
    return np.flatnonzero(is_kept)[:MAX_ROTATED_BOXES]
