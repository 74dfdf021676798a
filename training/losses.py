"""What each cell of each head should say about a picture's boxes, and the loss for what it does say."""

from collections.abc import Iterator, Sequence

import numpy as np

from yolo2dpu.board.model.description import BOX, CLASSES, OBJECTNESS
from yolo2dpu.network.differentiable import TENSORFLOW, Tensor, TensorFlowOps
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.network.model import Model
from yolo2dpu.training.training_set import Example

_IGNORED = -1  # in place of a class
_BACKGROUND = -2
_MOST_MISFIT = 2.5  # a box goes to each anchor within this factor on both sides, and always to its best
_CELLS_TO_A_BOX = 6  # what a head without anchors is best at
_BOX_WEIGHT = 3.0
_MOST_LOG_GROWTH = 8


class _BoundedOps(TensorFlowOps):
    """TensorFlow's array functions, with an exp() that a wild logit early in training cannot overflow."""

    def exp(self, values: Tensor) -> Tensor:
        return tf.exp(tf.minimum(values, _MOST_LOG_GROWTH))


def targets(model: Model, examples: Sequence[Example]) -> list[np.ndarray]:
    """For each head, [pictures, rows, columns, anchors, (left, top, right, bottom, class)]."""
    description = model.description
    grids = [
        np.zeros((len(examples), *description.grid(index), len(head.anchors), 5), np.float32)
        for index, head in enumerate(model.heads)
    ]
    strides = [description.stride(index) for index in range(len(model.heads))]
    for grid, stride in zip(grids, strides, strict=True):
        grid[..., 4] = _BACKGROUND
        for index, (_, truth) in enumerate(examples):
            for left, top, right, bottom in (truth.corners[truth.ignored] / stride).astype(int):
                grid[index, top : bottom + 1, left : right + 1, :, 4] = _IGNORED
    for index, (_, truth) in enumerate(examples):
        corners, classes = truth.corners, np.where(truth.ignored, _IGNORED, truth.class_indices)
        for box in np.argsort(-(corners[:, 2:] - corners[:, :2]).prod(axis=1)):  # a small box wins a cell
            for head, anchor in _anchors_for(model, corners[box, 2:] - corners[box, :2]) if classes[box] >= 0 else ():
                for column, row in _cells_for(model, head, corners[box] / strides[head]):
                    grids[head][index, row, column, anchor] = *corners[box], classes[box]
    return grids


def _anchors_for(model: Model, sides: np.ndarray) -> list[tuple[int, int]]:
    places = [(index, anchor) for index, head in enumerate(model.heads) for anchor in range(len(head.anchors))]
    anchors = np.concatenate([head.anchors for head in model.heads])
    if not model.heads[0].coding.has_anchors:
        sides, anchors = sides.max(), anchors * _CELLS_TO_A_BOX
    misfits = np.abs(np.log(sides / anchors)).max(axis=1)
    return [places[each] for each in np.flatnonzero(misfits <= max(misfits.min(), np.log(_MOST_MISFIT)))]


def _cells_for(model: Model, index: int, corners: np.ndarray) -> Iterator[tuple[int, int]]:
    """The one under its centre, and the two nearest others if a centre can reach that far."""
    head, limit = model.heads[index], np.array(model.description.grid(index)[::-1]) - 1
    centre = (corners[:2] + corners[2:]) / 2
    own = np.minimum(centre.astype(int), limit)
    yield own[0], own[1]
    for step in np.diag(np.where(centre - own < 0.5, -1, 1)):
        other = (own + step).clip(0, limit)
        inside = ((corners[:2] < other + 0.5) & (other + 0.5 < corners[2:])).all()
        if head.scale_x_y >= 2 if head.coding.has_anchors else inside:
            yield other[0], other[1]


def detection_loss(model: Model, outputs: Sequence[Tensor], wanted: Sequence[Tensor]) -> Tensor:
    """The mean loss of a batch's pictures, against the `targets` of each head.

    It is generalized IoU (GIoU) for the boxes, and binary cross-entropy for the classes and for how good a box is.
    """
    total = sum(_head_loss(model, index, outputs, grid) for index, grid in enumerate(wanted))
    return total / wanted[0].shape[0]


def _head_loss(model: Model, index: int, outputs: Sequence[Tensor], grid: Tensor) -> Tensor:
    """One head's loss against its `grid` of targets, summed over a batch."""
    head = model.heads[index]
    entropy = tf.nn.sigmoid_cross_entropy_with_logits
    logits = model.description.logits(index, outputs, TENSORFLOW)
    logits = {role: tf.reshape(values, [*grid.shape[:4], values.shape[-1]]) for role, values in logits.items()}

    places = tf.where(grid[..., 4] >= 0)  # picture, row, column and anchor of each place that has a box
    found = {role: tf.gather_nd(values, places) for role, values in logits.items()}
    truth = tf.gather_nd(grid, places)
    priors = tf.gather_nd(model.description.priors(index).astype(np.float32), places[:, 1:])
    overlap, waste = _overlaps(head.coding.corners(_BoundedOps(), found[BOX], priors), truth[:, :4])
    loss = _BOX_WEIGHT * tf.reduce_sum(1 - overlap + waste)

    quality = tf.stop_gradient(0.5 + overlap / 2)[:, None]
    classes = tf.one_hot(tf.cast(truth[:, 4], tf.int32), len(model.classes))
    if head.coding.has_objectness:
        loss += tf.reduce_sum(entropy(quality, found[OBJECTNESS]))
        loss += tf.reduce_sum(entropy(classes, found[CLASSES]))
    else:
        loss += tf.reduce_sum(entropy(classes * quality, found[CLASSES]))
    is_background = tf.cast(grid[..., 4:] == _BACKGROUND, tf.float32)
    return loss + tf.reduce_sum(tf.nn.softplus(logits[head.gate]) * is_background)


def _overlaps(boxes: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    """Their intersection over their union, and the share of the box around both that neither covers."""

    def area(starts: Tensor, ends: Tensor) -> Tensor:
        sides = tf.nn.relu(ends - starts)
        return sides[:, 0] * sides[:, 1]

    lower, higher = tf.minimum(boxes, others), tf.maximum(boxes, others)
    shared, around = area(higher[:, :2], lower[:, 2:]), area(lower[:, :2], higher[:, 2:])
    union = area(boxes[:, :2], boxes[:, 2:]) + area(others[:, :2], others[:, 2:]) - shared
    return shared / union, 1 - union / around
