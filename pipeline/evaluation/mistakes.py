"""Where a model goes wrong at one threshold: which classes it confuses, and on which pictures."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from yolo2dpu.board.model.suppression import overlaps
from yolo2dpu.pipeline.evaluation.found import Found
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator

_OVERLAP = 0.5


class Mistakes(NamedTuple):
    confusion: Counter[tuple[int | None, int | None]]  # by the true category and the found one; None for no box
    by_image: np.ndarray  # [images, (missed, wrong)]


def mistakes(found: Found, labels: CocoEvaluator) -> Mistakes:
    """Boxes take objects of their own class first, the best box first. What is left pairs across classes."""
    truth, result = labels.truth, Mistakes(Counter(), np.zeros((labels.images, 2), int))
    known = np.isin(truth.categories, np.array(labels.category_of, float))
    corners = np.hstack([truth.origins, truth.origins + truth.sides])
    found = found[np.array([labels.category_of[label] is not None for label in found.classes], bool)]
    for image in range(labels.images):
        there, boxes = np.flatnonzero((truth.images == image) & known), found.on(image)
        said = np.array([labels.category_of[label] for label in boxes.class_indices], int)
        true, ignored = truth.categories[there], truth.ignored[there]
        shared, partners = overlaps(boxes.corners, corners[there]), np.full(len(said), -1)
        for allowed in said[:, None] == true, said[:, None] != true:
            for box in np.flatnonzero(partners < 0):
                free = shared[box] * allowed[box] * ~ignored * ~np.isin(np.arange(len(true)), partners)
                partners[box] = free.argmax() if free.max(initial=0) >= _OVERLAP else -1
        excused = _inside(boxes.corners, corners[there][ignored]) & (said[:, None] == true[ignored])
        pairs: list[tuple[int | None, int | None]] = [
            (int(true[partner]) if partner >= 0 else None, int(label))
            for partner, label, excuse in zip(partners, said, excused.any(axis=1), strict=True)
            if partner >= 0 or not excuse
        ]
        pairs += [(int(true[index]), None) for index in np.flatnonzero(~ignored) if index not in partners]
        result.confusion.update(pairs)
        result.by_image[image] = [
            sum(pair[side] is not None and pair[0] != pair[1] for pair in pairs) for side in range(2)
        ]
    return result


def _inside(boxes: np.ndarray, crowds: np.ndarray) -> np.ndarray:
    sides = np.minimum(boxes[:, None, 2:], crowds[:, 2:]) - np.maximum(boxes[:, None, :2], crowds[:, :2])
    return np.asarray(sides.clip(0).prod(axis=2) >= _OVERLAP * (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)[:, None])
