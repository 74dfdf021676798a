"""Drawing masks, keypoints and rotated boxes on a picture."""

from typing import List, Sequence

import cv2
import numpy as np

from .keypoints import COCO_KEYPOINTS, SKELETON, VISIBLE
from .labels import Pixel
from .masks import BoxMask
from .preprocessing import size_of
from .rotated import vertices

# The colour of a line, by how many of its ends are on the person's left, where the keypoints are odd. The nose is even.
_SIDE_COLOURS = (0, 160, 255), (0, 255, 255), (80, 255, 80)
_MASK_OPACITY = 0.5
_WHITE = 255, 255, 255
_FARTHEST = 1 << 24  # pixels. OpenCV takes only integers of 32 bits


def draw_mask(canvas: np.ndarray, mask: BoxMask, colour: Sequence[int]) -> None:
    """Tint the pixels of a mask, which is resized to fit the BGR image `canvas`."""
    fitted = mask.resized(size_of(canvas))
    left, top, right, bottom = fitted.window
    region = canvas[top:bottom, left:right]
    if region.size:
        blend = np.column_stack([(1 - _MASK_OPACITY) * np.eye(3), _MASK_OPACITY * np.array(colour)])
        np.copyto(region, cv2.transform(region, blend), where=fitted.inside()[..., None])


def draw_keypoints(canvas: np.ndarray, keypoints: np.ndarray, zoom: float, colour: Sequence[int], weight: int) -> None:
    """Draw a dot at each visible keypoint, with its place times `zoom`. Seventeen are joined as COCO's skeleton."""
    points = _as_pixels(zoom * keypoints[:, :2])
    is_visible = (keypoints[:, 2] >= VISIBLE).tolist()
    for one, other in SKELETON if len(points) == COCO_KEYPOINTS else ():
        if is_visible[one] and is_visible[other]:
            cv2.line(canvas, points[one], points[other], _SIDE_COLOURS[one % 2 + other % 2], weight + 1)
    for point, is_shown in zip(points, is_visible):
        if is_shown:
            cv2.circle(canvas, point, weight + 2, colour, cv2.FILLED)
            cv2.circle(canvas, point, weight, _WHITE, cv2.FILLED)


def draw_rotated(canvas: np.ndarray, rotated: Sequence[float], zoom: float, colour: Sequence[int], weight: int) -> None:
    """Draw the outline of a rotated box, with its place and size times `zoom`."""
    cv2.polylines(canvas, [np.array(outline(rotated, zoom), np.int32)], True, colour, weight + 1)


def outline(rotated: Sequence[float], zoom: float) -> List[Pixel]:
    """The pixels of a rotated box's vertices, times `zoom`."""
    return _as_pixels(zoom * vertices(np.array([rotated]))[0])


def _as_pixels(points: np.ndarray) -> List[Pixel]:
    """The pixel that is nearest to each row's x and y."""
    return [(x, y) for x, y in np.clip(np.rint(points), -_FARTHEST, _FARTHEST).astype(int).tolist()]
