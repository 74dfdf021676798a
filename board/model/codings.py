"""The ways in which a head's logits stand for a box: one class for each.

The formulae are written once, over `ArrayOps`, for the decoder in numpy and for calibration and training in TensorFlow.
Below, t is a box's logits, s their sigmoids, g its cell, k the head's stride and a its anchor.
"""

import math
from typing import Any, Dict, Sequence, Type

import numpy as np

Array = Any  # numpy's, or a TensorFlow tensor

_MOST_BINS = 255
_LARGEST_EXPONENT = 40  # keeps exp() finite
_MOST_LOG_GROWTH = 10  # keeps exp() finite where a logit is wild
_LARGEST_CELL_TO_BOX = 4.0  # a box smaller than this share of a cell is treated as that large, in `edge_features`


class ArrayOps:
    """The array functions that the codings need, for numpy. Those that take no axis work on the last one."""

    def exp(self, values: Array) -> Array:
        """e to the power of each value. A huge value gives a huge result, but a finite one."""
        return np.exp(np.minimum(values, _LARGEST_EXPONENT))

    def sigmoid(self, values: Array) -> Array:
        """1 / (1 + exp(-x)) of each value."""
        return 1 / (1 + self.exp(-values))

    def log_sigmoid(self, values: Array) -> Array:
        """The logarithm of each value's sigmoid, which stays finite where the sigmoid rounds to 0."""
        return -np.logaddexp(0, -values)

    def softmax_mean(self, logits: Array) -> Array:
        """The expected index along the last axis, under the softmax of `logits`."""
        odds = self.exp(np.maximum(logits, -_LARGEST_EXPONENT))
        return odds.dot(np.arange(logits.shape[-1])) / odds.sum(axis=-1)

    def minimum(self, values: Array, highest: float) -> Array:
        """Each value, lowered to `highest` if it is above that."""
        return np.minimum(values, highest)

    def maximum(self, values: Array, lowest: float) -> Array:
        """Each value, raised to `lowest` if it is below that."""
        return np.maximum(values, lowest)

    def concat(self, parts: Sequence[Array]) -> Array:
        """The arrays joined along their last axis."""
        return np.concatenate(parts, axis=-1)

    def reshape(self, values: Array, shape: Sequence[int]) -> Array:
        """The same values in another shape, of which one side may be -1."""
        return values.reshape(shape)


NUMPY = ArrayOps()


class BoxCoding:
    """How a head's logits stand for a box. A coding is used as a class, and has no instances."""

    name = ""  # in stored files
    has_anchors = True  # or else its one anchor is a cell
    has_objectness = True  # or else a box's score is its class's alone

    @classmethod
    def allows(cls, channels: int) -> bool:
        """Whether a box can be coded in that many channels."""
        return channels == 4

    @classmethod
    def origins(cls, cells: np.ndarray, scale_x_y: float) -> np.ndarray:
        """The points, in cells, from which the boxes of the `cells` at those columns and rows are measured."""
        return np.asarray(cells - (scale_x_y - 1) / 2)

    @classmethod
    def corners(cls, ops: ArrayOps, logits: Array, priors: Array) -> Array:
        """Decode [boxes, channels] to left, top, right and bottom in input pixels, by rows of `Description.priors`."""
        raise NotImplementedError

    @classmethod
    def edge_features(
        cls, ops: ArrayOps, logits: Array, reference: Array, anchors: np.ndarray, centre_range: float
    ) -> Array:
        """Map [cells, anchors, channels] to four values whose squared change is how far the box's edges move.

        The moves are relative to the size of the box in `reference`. `centre_range` is scale_x_y times the stride.
        """
        raise NotImplementedError


class _CentreAndSize(BoxCoding):
    """A coding in which two logits move the centre, and two multiply the anchor's width and height."""

    @classmethod
    def shift(cls, ops: ArrayOps, logits: Array) -> Array:
        """How far the centre lies from its origin, in units of scale_x_y cells."""
        return ops.sigmoid(logits)

    @classmethod
    def growth(cls, ops: ArrayOps, logits: Array) -> Array:
        """The size of the box over that of its anchor."""
        return ops.exp(logits)

    @classmethod
    def log_growth(cls, ops: ArrayOps, logits: Array) -> Array:
        """The logarithm of `growth`."""
        return logits

    @classmethod
    def corners(cls, ops: ArrayOps, logits: Array, priors: Array) -> Array:
        """Decode a centre and a size to corners."""
        centres = priors[:, 0:2] + priors[:, 2:4] * cls.shift(ops, logits[:, 0:2])
        halves = priors[:, 4:6] * cls.growth(ops, logits[:, 2:4])
        return ops.concat([centres - halves, centres + halves])

    @classmethod
    def edge_features(
        cls, ops: ArrayOps, logits: Array, reference: Array, anchors: np.ndarray, centre_range: float
    ) -> Array:
        """Give the centre in units of the box, and the logarithm of the size, each scaled by what it does to edges."""
        of_reference = cls.log_growth(ops, reference[..., 2:4])
        sizes = anchors * ops.exp(ops.maximum(ops.minimum(of_reference, _MOST_LOG_GROWTH), -_MOST_LOG_GROWTH))
        centres = cls.shift(ops, logits[..., 0:2]) * ops.minimum(centre_range / sizes, _LARGEST_CELL_TO_BOX)
        # A shift moves both edges, and a change of size moves each by half.
        return ops.concat([centres * 2**0.5, cls.log_growth(ops, logits[..., 2:4]) / 2**0.5])


class ExpCoding(_CentreAndSize):
    """YOLOv3 and v4: the centre is (g + s) k, widened by scale_x_y, and the size exp(t) a."""

    name = "exp"


class SquareCoding(_CentreAndSize):
    """YOLOv5 and v7: the centre is (g + s) k, widened by scale_x_y, and the size (2 s)^2 a."""

    name = "square"

    @classmethod
    def growth(cls, ops: ArrayOps, logits: Array) -> Array:
        """(2 s)^2, so a box is at most four times its anchor."""
        return (2 * ops.sigmoid(logits)) ** 2

    @classmethod
    def log_growth(cls, ops: ArrayOps, logits: Array) -> Array:
        """The logarithm of (2 s)^2."""
        return 2 * (ops.log_sigmoid(logits) + math.log(2))


class OffsetCoding(_CentreAndSize):
    """YOLOX: the centre is (g + t) k, and the size exp(t) k."""

    name = "offset"
    has_anchors = False

    @classmethod
    def shift(cls, ops: ArrayOps, logits: Array) -> Array:
        """The logits themselves, so a centre can lie in any cell."""
        return logits


class DistanceCoding(BoxCoding):
    """YOLOv8: each edge's distance from the middle of the cell, in cells.

    Four channels are the distances themselves. More are a softmax over bins for each edge, as distribution focal
    loss (DFL) trains them.
    """

    name = "distances"
    has_anchors = False
    has_objectness = False

    @classmethod
    def allows(cls, channels: int) -> bool:
        """Whether the channels are the same number of bins for each of the four edges."""
        return channels % 4 == 0 and 1 <= channels // 4 <= _MOST_BINS

    @classmethod
    def origins(cls, cells: np.ndarray, scale_x_y: float) -> np.ndarray:
        """The middle of each cell."""
        return np.asarray(cells + 0.5)

    @classmethod
    def corners(cls, ops: ArrayOps, logits: Array, priors: Array) -> Array:
        """Decode four distances to corners."""
        distances = cls.distances(ops, logits)
        origins = priors[:, 0:2]
        cell = priors[:, 2:4]
        return ops.concat([origins - cell * distances[:, :2], origins + cell * distances[:, 2:]])

    @classmethod
    def edge_features(
        cls, ops: ArrayOps, logits: Array, reference: Array, anchors: np.ndarray, centre_range: float
    ) -> Array:
        """Give each distance over the width or the height of the box."""
        of_reference = cls.distances(ops, reference)
        sizes = ops.maximum(of_reference[..., :2] + of_reference[..., 2:], 1 / _LARGEST_CELL_TO_BOX)
        return cls.distances(ops, logits) / ops.concat([sizes, sizes])

    @classmethod
    def distances(cls, ops: ArrayOps, logits: Array) -> Array:
        """The distances to the left, top, right and bottom edges, in cells, in place of the last axis."""
        bins = logits.shape[-1] // 4
        if bins == 1:
            return logits
        return ops.softmax_mean(ops.reshape(logits, [-1] + list(logits.shape[1:-1]) + [4, bins]))


CODINGS = {coding.name: coding for coding in (ExpCoding, SquareCoding, OffsetCoding, DistanceCoding)}  # type: Dict[str, Type[BoxCoding]]
