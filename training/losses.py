"""The detection loss: how far a batch's outputs are from the targets that its labels give."""

from collections.abc import Sequence

import numpy as np

from yolo2dpu.board.model.description import BOX, CLASSES, OBJECTNESS
from yolo2dpu.network.differentiable import TENSORFLOW, Tensor, TensorFlowOps
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.network.model import Model
from yolo2dpu.training.targets import BACKGROUND, CLASS, CORNERS

_BOX_WEIGHT = 3.0
_LARGEST_EXPONENT = 8


class _BoundedOps(TensorFlowOps):
    """TensorFlow's array functions, with an exp() that a wild logit early in training cannot overflow."""

    def exp(self, values: Tensor) -> Tensor:
        """The exponential of `values`, which stops growing at `_LARGEST_EXPONENT`."""
        return tf.exp(tf.minimum(values, _LARGEST_EXPONENT))


def detection_loss(model: Model, outputs: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
    """The mean loss of a batch's pictures, against each head's `targets` from `assign_targets`.

    It is generalized IoU (GIoU; Rezatofighi et al., 2019) for the boxes, and binary cross-entropy for the classes and
    for how good a box is.
    """
    total = sum(_head_loss(model, index, outputs, grid) for index, grid in enumerate(targets))
    return total / targets[0].shape[0]


def _head_loss(model: Model, index: int, outputs: Sequence[Tensor], grid: Tensor) -> Tensor:
    """One head's loss against its `grid` of targets, summed over a batch."""
    head = model.heads[index]
    entropy = tf.nn.sigmoid_cross_entropy_with_logits
    logits = model.description.logits(index, outputs, TENSORFLOW)
    logits = {role: tf.reshape(values, [*grid.shape[:-1], values.shape[-1]]) for role, values in logits.items()}

    places = tf.where(grid[..., CLASS] >= 0)  # picture, row, column and anchor of each place that has a box
    found = {role: tf.gather_nd(values, places) for role, values in logits.items()}
    truth = tf.gather_nd(grid, places)
    priors = tf.gather_nd(model.description.priors(index).astype(np.float32), places[:, 1:])
    boxes = head.coding.corners(_BoundedOps(), found[BOX], priors)
    iou, penalty = _giou_terms(boxes, truth[:, CORNERS])
    loss = _BOX_WEIGHT * tf.reduce_sum(1 - iou + penalty + _emptiness(boxes, truth[:, CORNERS]))

    quality = tf.stop_gradient(0.5 + iou / 2)[:, None]  # the score to aim at, so that better boxes win suppression
    classes = tf.one_hot(tf.cast(truth[:, CLASS], tf.int32), len(model.classes))
    if head.coding.has_objectness:
        loss += tf.reduce_sum(entropy(quality, found[OBJECTNESS]))
        loss += tf.reduce_sum(entropy(classes, found[CLASSES]))
    else:
        loss += tf.reduce_sum(entropy(classes * quality, found[CLASSES]))

    is_background = tf.cast(grid[..., CLASS:] == BACKGROUND, tf.float32)
    return loss + tf.reduce_sum(
        tf.nn.softplus(logits[head.confidence_role]) * is_background
    )  # the cross-entropy against 0


def _emptiness(boxes: Tensor, truths: Tensor) -> Tensor:
    """For each box, how far any side that is not positive is from the true side, as a share of that.

    Plain distances, as YOLO26 has, may be negative, and GIoU has no gradient for a box that is inside out.
    """
    sides = boxes[:, 2:] - boxes[:, :2]
    true_sides = truths[:, 2:] - truths[:, :2]
    return tf.reduce_sum(tf.where(sides > 0, 0.0, 1 - sides / true_sides), axis=1)


def _giou_terms(boxes: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    """The IoU of pairs of boxes, each [boxes, corners], and the share of the box around both that neither covers."""

    def area(starts: Tensor, ends: Tensor) -> Tensor:
        """The areas between pairs of corners, which are 0 where the end lies before the start."""
        sides = tf.nn.relu(ends - starts)
        return sides[:, 0] * sides[:, 1]

    lower = tf.minimum(boxes, others)
    higher = tf.maximum(boxes, others)
    intersection = area(higher[:, :2], lower[:, 2:])
    enclosing = area(lower[:, :2], higher[:, 2:])
    union = area(boxes[:, :2], boxes[:, 2:]) + area(others[:, :2], others[:, 2:]) - intersection
    return intersection / union, 1 - union / enclosing
