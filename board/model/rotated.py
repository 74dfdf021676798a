"""The geometry of rotated boxes.

Each is a row of five: the centre's x and y, the width, the height, and radians from the x axis towards the y axis.
"""

from typing import Tuple

import numpy as np

_SIGNS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])  # of each vertex, along the width and along the height
_TINY = 1e-12  # keeps a box of no area from dividing by zero


def vertices(boxes: np.ndarray) -> np.ndarray:
    """The x and y of each box's four vertices, in order around it, as [boxes, 4, 2]."""
    x, y, widths, heights, angles = boxes.T[:, :, None]
    along = _SIGNS[:, 0] * widths / 2
    across = _SIGNS[:, 1] * heights / 2
    cosines = np.cos(angles)
    sines = np.sin(angles)
    return np.stack([x + along * cosines - across * sines, y + along * sines + across * cosines], axis=-1)


def upright_corners(boxes: np.ndarray) -> np.ndarray:
    """The left, top, right and bottom of the smallest upright box around each box."""
    points = vertices(boxes)
    return np.concatenate([points.min(axis=1), points.max(axis=1)], axis=1)


def enclosing_box(boxes: np.ndarray) -> np.ndarray:
    """The smallest box that holds all of `boxes` and is turned as one of them is."""
    points = vertices(boxes).reshape(-1, 2)
    candidates = []
    for angle in boxes[:, 4]:
        axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        projected = points.dot(axes.T)
        lows = projected.min(axis=0)
        sides = projected.max(axis=0) - lows
        centre = (lows + sides / 2).dot(axes)
        candidates.append(np.concatenate([centre, sides, [angle]]))
    return min(candidates, key=lambda box: box[2] * box[3])


def zoomed_boxes(boxes: np.ndarray, zoom: Tuple[float, float]) -> np.ndarray:
    """The boxes in a picture whose x and y are multiplied by the two factors of `zoom`.

    Unequal factors shear a box into a parallelogram. The result has its centre, its area, and the length and the
    direction of the box's longer side.
    """
    x, y, widths, heights, angles = boxes.T
    is_tall = heights > widths
    directions = angles + is_tall * (np.pi / 2)
    cosines = np.cos(directions)
    sines = np.sin(directions)
    new_cosines = zoom[0] * cosines
    new_sines = zoom[1] * sines
    turns = np.arctan2(cosines * new_sines - sines * new_cosines, cosines * new_cosines + sines * new_sines)
    long_zooms = np.hypot(new_cosines, new_sines)
    short_zooms = zoom[0] * zoom[1] / long_zooms
    new_widths = widths * np.where(is_tall, short_zooms, long_zooms)
    new_heights = heights * np.where(is_tall, long_zooms, short_zooms)
    return np.column_stack([zoom[0] * x, zoom[1] * y, new_widths, new_heights, angles + turns])


def rotated_overlaps(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The probabilistic IoU (ProbIoU) of each of `boxes` with each of `others`, from 0 to 1.

    A box is taken for the Gaussian with its mean and covariance. The overlap is 1 less the Hellinger distance of two.
    """
    return _gaussian_overlaps(_gaussians(boxes)[:, :, None], _gaussians(others))


def paired_rotated_overlaps(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The ProbIoU of each of `boxes` with the same row of `others`."""
    return _gaussian_overlaps(_gaussians(boxes), _gaussians(others))


def _gaussian_overlaps(gaussians: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The ProbIoU of boxes as `_gaussians` gives them. The axes after the first are broadcast."""
    x, y, xx, yy, xy, root = gaussians
    other_x, other_y, other_xx, other_yy, other_xy, other_root = others
    dx = x - other_x
    dy = y - other_y
    sum_xx = xx + other_xx
    sum_yy = yy + other_yy
    sum_xy = xy + other_xy
    determinant = np.maximum(sum_xx * sum_yy - sum_xy * sum_xy, _TINY)
    distance = np.maximum(sum_yy * dx * dx + sum_xx * dy * dy - 2 * sum_xy * dx * dy, 0) / (4 * determinant)
    bhattacharyya_coefficient = np.exp(-distance) * np.sqrt(4 * root * other_root / determinant)
    return np.asarray(1 - np.sqrt(np.maximum(1 - bhattacharyya_coefficient, 0)))


def _gaussians(boxes: np.ndarray) -> np.ndarray:
    """Each box's mean x and y, its covariances xx, yy and xy, and their determinant's square root, as [6, boxes]."""
    x, y, widths, heights, angles = boxes.T
    along = widths * widths / 12
    across = heights * heights / 12
    cosines = np.cos(angles)
    sines = np.sin(angles)
    xx = along * cosines * cosines + across * sines * sines
    xy = (along - across) * cosines * sines
    return np.array([x, y, xx, along + across - xx, xy, np.abs(widths * heights) / 12])
