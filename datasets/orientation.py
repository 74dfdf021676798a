"""Boxes that were drawn on a picture's stored pixels, by a tool that ignored its EXIF rotation."""

import numpy as np


def turned(corners: np.ndarray, orientation: int) -> np.ndarray:
    """Rows of left, top, right and bottom, in fractions: from the stored picture to the upright one."""
    points = corners.reshape(-1, 2, 2)[:, :, :: -1 if orientation > 4 else 1]
    mirrored = np.array([orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8)])
    return np.sort(np.where(mirrored, 1 - points, points), axis=1).reshape(-1, 4)
