"""From YOLO heads to boxes. Evaluation and the board both come through here."""

import math
from typing import Sequence, Tuple

import numpy as np

from ..errors import BoardError
from .description import DISTANCES, OFFSET, SQUARE, Description, Head, Shape
from .detections import Detections
from .preprocessing import Size

DEFAULT_SCORE = 0.3
DEFAULT_NMS = 0.45
EVALUATION_SCORE = 0.005  # COCO AP needs the weak boxes too
MAX_BOXES = 100


class Decoder:
    def __init__(self, model: Description, score: float = DEFAULT_SCORE, nms: float = DEFAULT_NMS) -> None:
        if not (0 < score < 1 and 0 <= nms <= 1):
            raise BoardError(
                "The score and NMS thresholds are {} and {}. Keep them between 0 and 1.".format(score, nms)
            )
        self._classes, self._preprocessor = model.classes, model.preprocessor
        self._score, self._nms, self._kind = score, nms, model.heads[0].kind
        self._lowest_logit = math.log(score / (1 - score))
        self._priors = [self._priors_of(head, shape) for head, shape in zip(model.heads, model.shapes)]

    def _priors_of(self, head: Head, shape: Shape) -> np.ndarray:
        """For each cell and anchor: the centre's origin, the centre's range, and half the anchor."""
        rows, columns = shape[:2]
        stride = np.array([self._preprocessor.width, self._preprocessor.height]) / (columns, rows)
        cells = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1)[:, :, None]
        priors = np.empty((rows, columns, len(head.anchors), 6))
        priors[..., 0:2] = (cells + 0.5 if head.kind == DISTANCES else cells - (head.scale_x_y - 1) / 2) * stride
        priors[..., 2:4] = head.scale_x_y * stride
        priors[..., 4:6] = np.array(head.anchors) / 2
        return priors.reshape(-1, 6)

    def decode(self, heads: Sequence[np.ndarray], scales: Sequence[float], size: Size) -> Detections:
        """For a picture of `size`. A head's real values are its entries times its scale."""
        found = self.unsuppressed(heads, scales)
        found = found[_suppress(found.corners, found.class_indices, self._nms)]
        left, top, width, height = self._preprocessor.placement(size)
        boxes = (found.corners - (left, top) * 2) * ((size[0] / width, size[1] / height) * 2)
        return found.replace(corners=np.minimum(np.maximum(boxes, 0), size * 2))

    def unsuppressed(self, heads: Sequence[np.ndarray], scales: Sequence[float]) -> Detections:
        """Every box that scores enough, in the input's pixels."""
        logits, priors = self._candidates(heads, scales)
        logits = np.minimum(np.maximum(logits, -40), 40)  # keeps exp() finite
        scores = _sigmoid(logits[:, logits.shape[1] - len(self._classes) :])
        if self._kind != DISTANCES:
            scores *= _sigmoid(logits[:, 4:5])
        rows, classes = np.nonzero(scores >= self._score)
        # Rounded, so that the ties which int8 makes are broken alike by every maths library.
        scores = np.round(scores[rows, classes], 9)
        order = np.argsort(-scores, kind="mergesort")
        return Detections(self._corners(logits, priors)[rows[order]], scores[order], classes[order], self._classes)

    def _corners(self, logits: np.ndarray, priors: np.ndarray) -> np.ndarray:
        origins, ranges, halves = priors[:, 0:2], priors[:, 2:4], priors[:, 4:6]
        if self._kind == DISTANCES:
            cells = _distances(logits[:, : -len(self._classes)])
            return np.concatenate([origins - ranges * cells[:, :2], origins + ranges * cells[:, 2:]], axis=1)
        centres = origins + ranges * (logits[:, 0:2] if self._kind == OFFSET else _sigmoid(logits[:, 0:2]))
        halves = halves * ((2 * _sigmoid(logits[:, 2:4])) ** 2 if self._kind == SQUARE else np.exp(logits[:, 2:4]))
        return np.concatenate([centres - halves, centres + halves], axis=1)

    def _candidates(self, heads: Sequence[np.ndarray], scales: Sequence[float]) -> Tuple[np.ndarray, np.ndarray]:
        """A score is at most its objectness, or is its class's alone. So a comparison in int8 leaves a few rows."""
        logits, priors = [], []
        for head, scale, head_priors in zip(heads, scales, self._priors):
            rows = head.reshape(len(head_priors), -1)
            lowest = self._lowest_logit / scale
            if rows.dtype == np.int8:
                lowest = min(max(math.floor(lowest), -128), 127)
            if self._kind == DISTANCES:
                chosen = np.unique(np.flatnonzero(rows[:, -len(self._classes) :] >= lowest) // len(self._classes))
            else:
                chosen = np.flatnonzero(rows[:, 4] >= lowest)
            logits.append(rows[chosen].astype(np.float64) * scale)
            priors.append(head_priors[chosen])
        return np.concatenate(logits), np.concatenate(priors)


def _distances(logits: np.ndarray) -> np.ndarray:
    """In cells. Four channels are the distances themselves, and more are a softmax over bins for each."""
    bins = logits.shape[1] // 4
    if bins == 1:
        return logits
    odds = np.exp(logits).reshape(-1, 4, bins)
    return np.asarray(odds.dot(np.arange(bins)) / odds.sum(axis=2))


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.asarray(1 / (1 + np.exp(-logits)))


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
