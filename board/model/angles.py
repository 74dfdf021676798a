"""How a head's logits stand for a rotated box."""

import math
from typing import Dict, Type

import numpy as np

from .codings import NUMPY, Array, ArrayOps, DistanceCoding


class AngleCoding:
    """How a logit stands for the angle of a box. A coding is used as a class, and has no instances."""

    name = ""  # in stored files

    @classmethod
    def radians(cls, ops: ArrayOps, logits: Array) -> Array:
        """The angles, which turn from the x axis towards the y axis: clockwise in a picture."""
        raise NotImplementedError

    @classmethod
    def rotated(cls, box_logits: np.ndarray, angle_logits: np.ndarray, priors: np.ndarray) -> np.ndarray:
        """Decode to [boxes, 5]: the centre's x and y, width and height in input pixels, and radians.

        The distances to the four edges are measured along the box's own axes.
        """
        left, top, right, bottom = DistanceCoding.distances(NUMPY, box_logits).T
        angles = cls.radians(NUMPY, angle_logits[:, 0])
        along = (right - left) / 2
        across = (bottom - top) / 2
        cosines = np.cos(angles)
        sines = np.sin(angles)
        shifts = np.column_stack([along * cosines - across * sines, along * sines + across * cosines])
        centres = priors[:, 0:2] + priors[:, 2:4] * shifts
        sizes = priors[:, 2:4] * np.column_stack([left + right, top + bottom])
        return np.column_stack([centres, sizes, angles])


class SigmoidAngle(AngleCoding):
    """YOLOv8 and YOLO11: (sigmoid(t) - 0.25) pi."""

    name = "sigmoid"

    @classmethod
    def radians(cls, ops: ArrayOps, logits: Array) -> Array:
        """Angles from -pi/4 to 3 pi/4."""
        return (ops.sigmoid(logits) - 0.25) * math.pi


class PlainAngle(AngleCoding):
    """YOLO26: the logit is the angle."""

    name = "plain"

    @classmethod
    def radians(cls, ops: ArrayOps, logits: Array) -> Array:
        """The logits themselves."""
        return logits


ANGLE_CODINGS = {coding.name: coding for coding in (SigmoidAngle, PlainAngle)}  # type: Dict[str, Type[AngleCoding]]
