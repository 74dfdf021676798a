"""The detection loss: how far an image's outputs are from its labels, and the gradient of that."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_softmax

from yolo2dpu.board.model.codings import NUMPY
from yolo2dpu.board.model.description import BOX, CLASSES, OBJECTNESS, Description
from yolo2dpu.board.model.detections import Detections
from yolo2dpu.training.iou import giou_loss
from yolo2dpu.training.places import Logits, Places
from yolo2dpu.training.targets import Predictions, Targets, assign, is_under

_BOX_WEIGHT = 5
_DISTRIBUTION_WEIGHT = 1.5
# Label smoothing. Without it, a head that no object goes to lowers its logits without end, and they outgrow int8.
_LEAST_TARGET = 1e-4
_DIFFERENCE_STEP = 1e-4
# No change, then each of a box's four values up, then each down.
_DIFFERENCE_STEPS = _DIFFERENCE_STEP * np.vstack([np.zeros(4), np.eye(4), -np.eye(4)])[:, None]


class Loss(NamedTuple):
    """A loss, and its gradient."""

    value: float
    gradient: np.ndarray


class DetectionLoss:
    """The loss of a model's outputs: GIoU for the boxes, and binary cross-entropy for objectness and the classes.

    Boxes that are coded in bins add the distribution focal loss (DFL; Li et al., 2020).
    """

    def __init__(self, description: Description) -> None:
        self._places = Places(description)
        self._coding = description.heads[0].coding

    def __call__(self, outputs: Sequence[np.ndarray], truth: Detections) -> tuple[float, list[np.ndarray]]:
        """The loss of one image's outputs, and its gradient for each of them.

        A place with no box is background, unless it lies under an ignored one.
        """
        logits = self._places.logits(outputs)
        objects = truth[~truth.ignored]
        targets = assign(self._coding, self._places, partial(self._predict, logits), objects)
        is_counted = ~is_under(self._places, truth[truth.ignored])
        is_counted[targets.places] = True

        losses = self._score_losses(logits, targets, objects.class_indices[targets.boxes], is_counted)
        boxes = self._box_loss(logits[BOX][targets.places], targets, objects.corners[targets.boxes])
        losses[BOX] = Loss(boxes.value, np.zeros_like(logits[BOX]))
        losses[BOX].gradient[targets.places] = boxes.gradient
        gradients = self._places.as_outputs({role: loss.gradient for role, loss in losses.items()})
        return sum(loss.value for loss in losses.values()), gradients

    def _predict(self, logits: Logits, places: np.ndarray) -> Predictions:
        """The boxes and the scores of some places."""
        corners = self._coding.corners(NUMPY, logits[BOX][places], self._places.priors[places])
        scores = expit(logits[CLASSES][places], dtype=float)
        if self._coding.has_objectness:
            scores *= expit(logits[OBJECTNESS][places])
        return Predictions(corners, scores)

    def _score_losses(
        self, logits: Logits, targets: Targets, class_indices: np.ndarray, is_counted: np.ndarray
    ) -> dict[str, Loss]:
        """The losses of the classes and of any objectness, at the places for which `is_counted` holds."""
        scores = np.zeros_like(logits[CLASSES])
        scores[targets.places, class_indices] = targets.scores
        if not self._coding.has_objectness:
            return {CLASSES: _cross_entropy(logits[CLASSES], scores, is_counted)}
        has_box = np.zeros(len(is_counted), bool)
        has_box[targets.places] = True
        objectness = np.zeros_like(logits[OBJECTNESS])
        objectness[targets.places, 0] = targets.objectness
        return {
            OBJECTNESS: _cross_entropy(logits[OBJECTNESS], objectness, is_counted),
            CLASSES: _cross_entropy(logits[CLASSES], scores, has_box),
        }

    def _box_loss(self, logits: np.ndarray, targets: Targets, truths: np.ndarray) -> Loss:
        """The loss of the boxes of the places that have one, from those places' logits."""
        priors = self._places.priors[targets.places]
        bins = logits.shape[1] // 4
        if bins == 1:
            return self._overlap_loss(logits, priors, truths, targets.weights)

        steps = np.arange(bins)
        log_shares = log_softmax(logits.reshape(-1, 4, bins), axis=2)
        shares = np.exp(log_shares)
        distances = shares @ steps
        overlap = self._overlap_loss(distances, priors, truths, targets.weights)
        gradient = overlap.gradient[..., None] * shares * (steps - distances[..., None])

        true_distances = _distances(truths, priors).clip(0, bins - 1)
        true_shares = np.maximum(1 - np.abs(steps - true_distances[..., None]), 0)  # the two nearest bins share it
        weights = _DISTRIBUTION_WEIGHT / 4 * targets.weights[:, None, None]
        gradient += weights * (shares - true_shares)
        return Loss(overlap.value - float((weights * true_shares * log_shares).sum()), gradient.reshape(logits.shape))

    def _overlap_loss(self, values: np.ndarray, priors: np.ndarray, truths: np.ndarray, weights: np.ndarray) -> Loss:
        """The GIoU loss of boxes that are each coded in four `values`.

        The gradient is by central differences in float64, which serves every coding with its own formula.
        """
        nudged = (values + _DIFFERENCE_STEPS).reshape(-1, 4)
        corners = self._coding.corners(NUMPY, nudged, np.tile(priors, (len(_DIFFERENCE_STEPS), 1)))
        losses = _BOX_WEIGHT * weights * giou_loss(corners.reshape(len(_DIFFERENCE_STEPS), len(values), 4), truths)
        up, down = np.split(losses[1:], 2)
        return Loss(float(losses[0].sum()), (up - down).T / (2 * _DIFFERENCE_STEP))


def per_object(loss: float, truth: Detections) -> float:
    """An image's loss as it is shown: for each of its objects, so that a mosaic's compares with a plain picture's."""
    return loss / max(int(np.count_nonzero(~truth.ignored)), 1)


def _distances(corners: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """How many cells each edge of a box lies outward from its place."""
    origins = np.tile(priors[:, 0:2], 2)
    cells = np.tile(priors[:, 2:4], 2)
    return np.asarray((corners - origins) * (-1, -1, 1, 1) / cells)


def _cross_entropy(logits: np.ndarray, targets: np.ndarray, is_counted: np.ndarray) -> Loss:
    """The binary cross-entropy of [places, channels], over the places for which `is_counted` holds."""
    rows = np.flatnonzero(is_counted)
    counted = logits[rows]
    gradient = np.zeros_like(logits)
    smoothed = targets[rows].clip(_LEAST_TARGET, 1 - _LEAST_TARGET)
    gradient[rows] = expit(counted) - smoothed
    return Loss(float((np.logaddexp(0, counted) - counted * smoothed).sum()), gradient)
