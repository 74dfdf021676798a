"""The features of keypoints, masks and angles: values whose squared change measures the error of each.

Each is scaled to count as a move of the box's edges does, as a share of the box's size. The box and the score that
weigh them are the float network's, so no gradient goes through those.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from yolo2dpu.board.model.angles import AngleCoding
from yolo2dpu.board.model.codings import DistanceCoding
from yolo2dpu.board.model.description import COEFFICIENTS, Description
from yolo2dpu.board.model.keypoints import KeypointCoding
from yolo2dpu.network.differentiable import TENSORFLOW, Tensor
from yolo2dpu.network.lazy_tensorflow import tf

_SMALLEST_SIDE = 0.25  # in cells: a smaller box is treated as that large
_LARGEST_ASPECT = 8.0
_POINTS_WEIGHT = 2.0  # all the keypoints of a box count as much as its four edges
_VISIBILITY_WEIGHT = 0.3
_MASK_WEIGHT = 0.7  # the root mean square change of a box's sigmoids costs about that share of an edge's IoU
_MASKS = 32  # of each head on each image: those of the highest scores


class FloatBoxes(NamedTuple):
    """The float network's boxes in one head, each field as [cells of all images, 1, channels]."""

    logits: Tensor
    weights: Tensor  # what the features of each box are multiplied by: more, the higher its score

    @property
    def distances(self) -> Tensor:
        """The distances to the left, top, right and bottom edges, in cells."""
        return DistanceCoding.distances(TENSORFLOW, self.logits)

    @property
    def sides(self) -> tuple[Tensor, Tensor]:
        """The widths and the heights, in cells."""
        distances = self.distances
        sides = tf.maximum(distances[..., :2] + distances[..., 2:], _SMALLEST_SIDE)
        return sides[..., :1], sides[..., 1:]


def keypoint_features(coding: KeypointCoding, logits: Tensor, float_logits: Tensor, boxes: FloatBoxes) -> Tensor:
    """Give each keypoint over the root of its box's area, as object keypoint similarity (OKS) does, and its visibility.

    A keypoint's place counts only as far as the float network takes it to be visible.
    """
    count = logits.shape[-1] // coding.channels_each
    each = tf.reshape(logits, [-1, count, coding.channels_each])
    width, height = boxes.sides
    features = each[..., :2] * (_POINTS_WEIGHT * coding.gain / tf.sqrt(width * height))
    if coding.has_visibility:
        visible = tf.sigmoid(tf.reshape(float_logits, tf.shape(each))[..., 2:])
        features = tf.concat([features * tf.sqrt(visible), _VISIBILITY_WEIGHT * tf.sigmoid(each[..., 2:])], -1)
    return features * (boxes.weights / count**0.5)


def angle_features(coding: type[AngleCoding], logits: Tensor, boxes: FloatBoxes) -> Tensor:
    """Give each angle times the share of its box that a turn of one radian sweeps, which is more for a long box."""
    width, height = boxes.sides
    aspect = tf.minimum(tf.maximum(width / height, height / width), _LARGEST_ASPECT)
    swept = (aspect + 1 / aspect) / 2
    return coding.radians(TENSORFLOW, logits) * swept * boxes.weights


def mask_features(description: Description, head: int, outputs: Sequence[Tensor], boxes: FloatBoxes) -> Tensor:
    """Give the sigmoid of a head's best boxes' mask logits inside those boxes, over the root of their areas.

    The sigmoid leaves out the pixels that lie too far from a mask's edge to change sides.
    """
    grid = description.grid(head)
    cells = grid[0] * grid[1]
    rows, columns, channels = description.shapes[description.prototypes]
    prototypes = outputs[description.prototypes]
    coefficients = outputs[description.fields(head)[COEFFICIENTS].output]
    weights, chosen = tf.math.top_k(tf.reshape(boxes.weights, [-1, cells]), min(_MASKS, cells))
    coefficients = tf.gather(tf.reshape(coefficients, [-1, cells, channels]), chosen, batch_dims=1)
    logits = tf.matmul(coefficients, tf.reshape(prototypes, [-1, rows * columns, channels]), transpose_b=True)

    distances = tf.gather(tf.reshape(boxes.distances, [-1, cells, 4]), chosen, batch_dims=1)
    left, top, right, bottom = tf.unstack(distances, axis=-1)
    in_rows = _is_between(chosen // grid[1], top, bottom, grid[0], rows)
    in_columns = _is_between(chosen % grid[1], left, right, grid[1], columns)
    areas = tf.reduce_sum(in_rows, -1) * tf.reduce_sum(in_columns, -1)
    scales = _MASK_WEIGHT * weights / tf.sqrt(tf.maximum(areas, 1))
    inside = (scales[..., None] * in_rows)[..., :, None] * in_columns[..., None, :]
    return tf.sigmoid(logits) * tf.reshape(inside, tf.shape(logits))


def _is_between(cells: Tensor, before: Tensor, after: Tensor, cell_count: int, pixel_count: int) -> Tensor:
    """Along one axis, 1 for each pixel that lies within those distances of the middle of a cell, and else 0."""
    pixels = (np.arange(pixel_count, dtype=np.float32) + 0.5) * np.float32(cell_count / pixel_count)
    offsets = pixels - (tf.cast(cells, tf.float32) + 0.5)[..., None]
    return tf.cast((offsets >= -before[..., None]) & (offsets < after[..., None]), tf.float32)
