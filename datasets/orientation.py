"""Boxes that were drawn on a picture's stored pixels, by a tool that ignored its EXIF rotation."""

import numpy as np

from yolo2dpu.datasets.images import ON_ITS_SIDE, Header
from yolo2dpu.datasets.labels.base import PictureLabels

# The EXIF orientations that mirror each axis, after any exchange of the two.
_MIRRORS_X = 2, 3, 6, 7
_MIRRORS_Y = 3, 4, 7, 8
_OVERHANG = 2  # pixels by which a box may stick out of the picture that it was drawn on


def ignores_rotation(labels: PictureLabels, header: Header) -> bool:
    """Whether a picture lies on its side, and its boxes were drawn on it that way.

    The size that the labels state shows it, or else boxes that are inside the picture only when it lies that way.
    """
    if header.stored == header.upright:
        return False
    if labels.size:
        return labels.size == header.stored
    extent = labels.boxes.corners[:, 2:].max(axis=0, initial=0) - _OVERHANG
    return bool((extent <= header.stored).all() and not (extent <= header.upright).all())


def turned_xywh(labels: PictureLabels, header: Header) -> np.ndarray:
    """Each box's left, top, width and height in the upright picture's pixels, for boxes drawn on the stored one."""
    corners = labels.boxes.corners
    if not labels.in_fractions:
        corners = corners / np.tile(header.stored, 2)
    corners = turned_corners(corners, header.orientation)
    fractions = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    return np.asarray(fractions * np.tile(header.upright, 2))


def turned_corners(corners: np.ndarray, orientation: int) -> np.ndarray:
    """Move rows of left, top, right and bottom, in fractions, from a stored picture to the upright one."""
    points = corners.reshape(-1, 2, 2)  # [boxes, corners, (x, y)]
    return np.sort(turned_points(points, orientation), axis=1).reshape(-1, 4)


def turned_points(points: np.ndarray, orientation: int) -> np.ndarray:
    """Move points, in fractions and with x and y on the last axis, from a stored picture to the upright one."""
    if orientation in ON_ITS_SIDE:
        points = points[..., ::-1]
    mirrored = np.array([orientation in _MIRRORS_X, orientation in _MIRRORS_Y])
    return np.where(mirrored, 1 - points, points)


def turned_mask(mask: np.ndarray, orientation: int) -> np.ndarray:
    """Turn a mask of a stored picture into that of the upright one."""
    if orientation in ON_ITS_SIDE:
        mask = mask.T
    if orientation in _MIRRORS_X:
        mask = mask[:, ::-1]
    return mask[::-1] if orientation in _MIRRORS_Y else mask
