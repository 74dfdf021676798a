"""Augmentation of labelled pictures: each is zoomed, shifted, mirrored and recoloured, and its boxes follow."""

from dataclasses import dataclass

import cv2
import numpy as np

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.board.model.preprocessing import Preprocessor, Size, size_of
from yolo2dpu.calibration.augment import recolour_image

_LOG_ZOOM = 0.35  # either way
_LOG_STRETCH = 0.1  # of the width, and the opposite of the height
_SHIFT = 0.12  # of the input's side, beyond what the zoom leaves room for
_HUE_DEGREES = 10
_LEAST_VISIBLE = 0.3  # of a box's area; with less, it is ignored
_LEAST_AREA = 1  # in input pixels; a box with no more is dropped


@dataclass(frozen=True)
class Augmenter:
    """Turns labelled pictures into a network's inputs, with a random change around what `preprocessor` would give."""

    preprocessor: Preprocessor
    mirror: bool = True
    recolour: bool = True

    def __call__(
        self, picture: np.ndarray, truth: Detections, random: np.random.Generator
    ) -> tuple[np.ndarray, Detections]:
        """One input made from a BGR picture, and the picture's true boxes in that input's pixels."""
        preprocessor = self.preprocessor
        scale, shift = self._draw_placement(size_of(picture), random)
        pixels = cv2.cvtColor(picture, cv2.COLOR_BGR2RGB if preprocessor.channels == 3 else cv2.COLOR_BGR2GRAY)
        if self.recolour:
            pixels = recolour_image(np.atleast_3d(pixels), random, _HUE_DEGREES)
        # OpenCV counts from the middle of a pixel, and boxes from its corner.
        matrix = np.column_stack([np.diag(scale), shift + (scale - 1) / 2])
        size = preprocessor.width, preprocessor.height
        pixels = cv2.warpAffine(pixels, matrix, size, borderValue=(preprocessor.padding,) * 3)
        return pixels.reshape(preprocessor.shape), _moved_boxes(truth, scale, shift, size)

    def _draw_placement(self, picture_size: Size, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A random scale and shift in x and y, from a picture's pixels to the input's. A negative scale mirrors."""
        input_size = np.array([self.preprocessor.width, self.preprocessor.height])
        usual_size = self.preprocessor.placement(picture_size)[2:]
        log_zoom = random.uniform(-_LOG_ZOOM, _LOG_ZOOM)
        log_stretch = random.uniform(-_LOG_STRETCH, _LOG_STRETCH)
        size = np.exp([log_zoom + log_stretch, log_zoom - log_stretch]) * usual_size
        direction = random.choice([-1, 1]) if self.mirror else 1
        scale = size / picture_size * (direction, 1)
        centring = input_size / 2 - scale * picture_size / 2
        slack = _SHIFT * input_size + np.maximum(size - input_size, 0) / 2
        return scale, centring + slack * random.uniform(-1, 1, 2)


def _moved_boxes(truth: Detections, scale: np.ndarray, shift: np.ndarray, size: Size) -> Detections:
    """The boxes scaled, shifted and cut to an input of `size`. One that is mostly outside is ignored or dropped."""
    whole = np.sort(truth.corners.reshape(-1, 2, 2) * scale + shift, axis=1)  # mirroring swaps left and right
    visible = whole.clip(0, size)
    whole_areas = np.diff(whole, axis=1).prod(axis=(1, 2))
    visible_areas = np.diff(visible, axis=1).prod(axis=(1, 2))
    ignored = truth.ignored | (visible_areas < _LEAST_VISIBLE * whole_areas)
    moved = truth.replace(corners=visible.reshape(-1, 4), ignored=ignored)
    kept: Detections = moved[visible_areas > _LEAST_AREA]
    return kept
