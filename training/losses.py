"""What each cell of each head should say about a picture's boxes, and the loss for what it does say."""

from collections.abc import Iterator, Sequence

import numpy as np

from yolo2dpu.board.model.description import DISTANCES, OFFSET, SQUARE
from yolo2dpu.calibration.sensitivity.head_error import distances
from yolo2dpu.network.differentiable import Tensor
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.network.model import Model
from yolo2dpu.training.training_set import Example

_IGNORED = -1  # in place of a class
_BACKGROUND = -2
_MOST_MISFIT = 2.5  # a box goes to each anchor within this factor on both sides, and always to its best
_CELLS_TO_A_BOX = 6  # what a head without anchors is best at
_BOX_WEIGHT = 3.0


def targets(model: Model, examples: Sequence[Example]) -> list[np.ndarray]:
    """For each head, [pictures, rows, columns, anchors, (left, top, right, bottom, class)]."""
    shapes = model.description.shapes
    grids = [
        np.zeros((len(examples), *shape[:2], len(head.anchors), 5), np.float32)
        for head, shape in zip(model.heads, shapes, strict=True)
    ]
    strides = [model.preprocessor.width / shape[1] for shape in shapes]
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
    if model.heads[0].kind in (OFFSET, DISTANCES):
        sides, anchors = sides.max(), anchors * _CELLS_TO_A_BOX
    misfits = np.abs(np.log(sides / anchors)).max(axis=1)
    return [places[each] for each in np.flatnonzero(misfits <= max(misfits.min(), np.log(_MOST_MISFIT)))]


def _cells_for(model: Model, index: int, corners: np.ndarray) -> Iterator[tuple[int, int]]:
    """The one under its centre, and the two nearest others if a centre can reach that far."""
    head, limit = model.heads[index], np.array(model.description.shapes[index][1::-1]) - 1
    centre = (corners[:2] + corners[2:]) / 2
    own = np.minimum(centre.astype(int), limit)
    yield own[0], own[1]
    for step in np.diag(np.where(centre - own < 0.5, -1, 1)):
        other = (own + step).clip(0, limit)
        inside = ((corners[:2] < other + 0.5) & (other + 0.5 < corners[2:])).all()
        if inside if head.kind in (OFFSET, DISTANCES) else head.scale_x_y >= 2:
            yield other[0], other[1]


def detection_loss(model: Model, outputs: Sequence[Tensor], wanted: Sequence[Tensor]) -> Tensor:
    """For each picture: generalised IoU for the boxes, and cross-entropy for the classes and for how good a box is."""
    total, count, entropy = 0.0, len(model.classes), tf.nn.sigmoid_cross_entropy_with_logits
    for index, (output, grid) in enumerate(zip(outputs, wanted, strict=True)):
        logits = tf.reshape(output, [*grid.shape[:4], -1])
        places = tf.where(grid[..., 4] >= 0)
        found, truth = tf.gather_nd(logits, places), tf.gather_nd(grid, places)
        overlap, waste = _overlaps(_corners(model, index, found, places), truth[:, :4])
        quality, classes = tf.stop_gradient(0.5 + overlap / 2), tf.one_hot(tf.cast(truth[:, 4], tf.int32), count)
        if model.heads[index].kind == DISTANCES:
            gates = logits[..., -count:]
            total += tf.reduce_sum(entropy(classes * quality[:, None], found[:, -count:]))
        else:
            gates = logits[..., 4:5]
            total += tf.reduce_sum(entropy(quality, found[:, 4])) + tf.reduce_sum(entropy(classes, found[:, -count:]))
        total += tf.reduce_sum(tf.nn.softplus(gates) * tf.cast(grid[..., 4:] == _BACKGROUND, tf.float32))
        total += _BOX_WEIGHT * tf.reduce_sum(1 - overlap + waste)
    return total / wanted[0].shape[0]


def _corners(model: Model, index: int, logits: Tensor, places: Tensor) -> Tensor:
    head, stride = model.heads[index], model.preprocessor.width / model.description.shapes[index][1]
    middles = tf.cast(places[:, 2:0:-1], tf.float32) + 0.5
    if head.kind == DISTANCES:
        cells = distances(logits[:, : -len(model.classes)])[:, 0]
        return tf.concat([middles - cells[:, :2], middles + cells[:, 2:]], 1) * stride
    offsets = logits[:, :2] - 0.5 if head.kind == OFFSET else (tf.sigmoid(logits[:, :2]) - 0.5) * head.scale_x_y
    growth = 4 * tf.sigmoid(logits[:, 2:4]) ** 2 if head.kind == SQUARE else tf.exp(tf.minimum(logits[:, 2:4], 8))
    centres, halves = (
        (middles + offsets) * stride,
        growth * tf.gather(np.array(head.anchors, np.float32) / 2, places[:, 3]),
    )
    return tf.concat([centres - halves, centres + halves], 1)


def _overlaps(boxes: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    """Their intersection over their union, and the share of the box around both that neither covers."""

    def area(starts: Tensor, ends: Tensor) -> Tensor:
        sides = tf.nn.relu(ends - starts)
        return sides[:, 0] * sides[:, 1]

    lower, higher = tf.minimum(boxes, others), tf.maximum(boxes, others)
    shared, around = area(higher[:, :2], lower[:, 2:]), area(lower[:, :2], higher[:, 2:])
    union = area(boxes[:, :2], boxes[:, 2:]) + area(others[:, :2], others[:, 2:]) - shared
    return shared / union, 1 - union / around
