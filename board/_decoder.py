"""From YOLO heads to boxes. Evaluation and the board both come through here."""

import math
from typing import Any, Dict, List, NamedTuple, Sequence, Tuple

import numpy as np

from ._description import BOX_FIELDS, Description, Head, Shape
from ._errors import BoardError
from ._fitting import Size

DEFAULT_SCORE = 0.3
DEFAULT_NMS = 0.45
EVALUATION_SCORE = 0.005  # COCO AP needs the weak boxes too
MAX_BOXES = 100

# `box` is left, top, right and bottom, in the pixels of the original picture.
Detection = NamedTuple(
    "Detection", [("label", str), ("class_index", int), ("score", float), ("box", Tuple[float, ...])]
)


# One picture's boxes, best first. `corners` has a row of left, top, right and bottom for each.
Boxes = NamedTuple("Boxes", [("corners", np.ndarray), ("scores", np.ndarray), ("classes", np.ndarray)])


def as_json(detections: Sequence[Detection]) -> List[Dict[str, Any]]:
    return [
        {
            "label": found.label,
            "class_index": found.class_index,
            "score": round(found.score, 5),
            "box": [round(side, 2) for side in found.box],
        }
        for found in detections
    ]


class Decoder:
    def __init__(self, model: Description, score: float = DEFAULT_SCORE, nms: float = DEFAULT_NMS) -> None:
        if not (0 < score < 1 and 0 <= nms <= 1):
            raise BoardError(
                "The score and NMS thresholds are {} and {}. Keep them between 0 and 1.".format(score, nms)
            )
        self._classes, self._fitting = model.classes, model.fitting
        self._score, self._nms = score, nms
        self._lowest_logit = math.log(score / (1 - score))
        self._priors = [self._priors_of(head, shape) for head, shape in zip(model.heads, model.shapes)]

    def _priors_of(self, head: Head, shape: Shape) -> np.ndarray:
        """For each cell and anchor: the centre's origin, the centre's range, and half the anchor."""
        rows, columns = shape[:2]
        stride = np.array([self._fitting.width, self._fitting.height]) / (columns, rows)
        cells = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1)[:, :, None]
        priors = np.empty((rows, columns, len(head.anchors), 6))
        priors[..., 0:2] = (cells - (head.scale_x_y - 1) / 2) * stride
        priors[..., 2:4] = head.scale_x_y * stride
        priors[..., 4:6] = np.array(head.anchors) / 2
        return priors.reshape(-1, 6)

    def boxes(self, heads: Sequence[np.ndarray], scales: Sequence[float], size: Size) -> Boxes:
        """For a picture of `size`. A head's real values are its entries times its scale."""
        logits, priors = self._candidates(heads, scales)
        logits = np.minimum(np.maximum(logits, -40), 40)  # keeps exp() finite
        probabilities = 1 / (1 + np.exp(-logits))
        scores = probabilities[:, BOX_FIELDS:] * probabilities[:, 4:5]
        rows, classes = np.nonzero(scores >= self._score)
        # Rounded, so that the ties which int8 makes are broken alike by every maths library.
        scores = np.round(scores[rows, classes], 9)
        order = np.argsort(-scores, kind="mergesort")
        centres = priors[:, 0:2] + priors[:, 2:4] * probabilities[:, 0:2]
        halves = priors[:, 4:6] * np.exp(logits[:, 2:4])
        boxes = np.concatenate([centres - halves, centres + halves], axis=1)[rows[order]]
        kept = _suppress(boxes, classes[order], self._nms)
        left, top, width, height = self._fitting.placement(size)
        boxes = (boxes[kept] - (left, top) * 2) * ((size[0] / width, size[1] / height) * 2)
        return Boxes(np.minimum(np.maximum(boxes, 0), size * 2), scores[order[kept]], classes[order[kept]])

    def detections(self, boxes: Boxes) -> List[Detection]:
        rows = zip(boxes.corners.tolist(), boxes.scores.tolist(), boxes.classes.tolist())
        return [Detection(self._classes[index], index, score, tuple(corners)) for corners, score, index in rows]

    def _candidates(self, heads: Sequence[np.ndarray], scales: Sequence[float]) -> Tuple[np.ndarray, np.ndarray]:
        """A score is at most its objectness, so one comparison in int8 leaves a handful of rows."""
        logits, priors = [], []
        for head, scale, head_priors in zip(heads, scales, self._priors):
            rows = head.reshape(len(head_priors), -1)
            lowest = self._lowest_logit / scale
            if rows.dtype == np.int8:
                lowest = min(max(math.floor(lowest), -128), 127)
            chosen = np.nonzero(rows[:, 4] >= lowest)[0]
            logits.append(rows[chosen].astype(np.float64) * scale)
            priors.append(head_priors[chosen])
        return np.concatenate(logits), np.concatenate(priors)


def overlaps(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The intersection over union of each of `boxes` with each of `others`."""
    a, b = boxes.T[:, :, None], others.T
    width = np.maximum(np.minimum(a[2], b[2]) - np.maximum(a[0], b[0]), 0)
    shared = width * np.maximum(np.minimum(a[3], b[3]) - np.maximum(a[1], b[1]), 0)
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared
    return np.asarray(shared / np.maximum(union, 1e-12))


def _suppress(boxes: np.ndarray, classes: np.ndarray, threshold: float) -> np.ndarray:
    """Greedy suppression within each class, over sorted boxes, a block at a time until enough are kept."""
    kept = np.zeros(0, np.intp)
    for start in range(0, len(boxes), 2 * MAX_BOXES):
        rivals = np.concatenate([kept, np.arange(start, min(start + 2 * MAX_BOXES, len(boxes)))])
        chosen, labels = boxes[rivals], classes[rivals]
        spares = (overlaps(chosen, chosen) <= threshold) | (labels[:, None] != labels)
        alive = np.ones(len(rivals), bool)
        for index in range(len(rivals)):
            if alive[index]:
                alive[index + 1 :] &= spares[index, index + 1 :]
        kept = rivals[alive]
        if len(kept) >= MAX_BOXES:
            break
    return kept[:MAX_BOXES]
