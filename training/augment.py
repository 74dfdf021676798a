"""Augmentation of labelled pictures: each is zoomed, shifted, mirrored and recoloured, and its boxes follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import cv2
import numpy as np

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.board.model.preprocessing import Preprocessor, Size, size_of
from yolo2dpu.calibration.augment import recolour_image

HUE_DEGREES = 10
MOSAIC_PICTURES = 4
LOG_ZOOM = 0.35  # either way
LEAST_VISIBLE = 0.3  # of a box's area; with less, it is ignored

_LOG_STRETCH = 0.1  # of the width, and the opposite of the height
_SHIFT = 0.06  # of the input's side, beyond what the zoom leaves room for
_MOSAIC_CENTRES = 0.3, 0.7  # of the input's side
_OBJECT_SHIFT = 0.4  # of a quadrant's side, from its middle
_LEAST_AREA = 1  # in input pixels; a box with no more is dropped


class Example(NamedTuple):
    """A picture and its true boxes."""

    pixels: np.ndarray
    truth: Detections


@dataclass(frozen=True)
class Augmenter:
    """Turns labelled BGR pictures into a network's inputs, with random changes around what `preprocessor` gives."""

    preprocessor: Preprocessor
    mirror: bool = True
    recolour: bool = True
    zoom: float = 1  # as a share of the usual range of zooming and stretching

    def whole(self, example: Example, random: np.random.Generator) -> Example:
        """An input that shows one picture, with its true boxes in the input's pixels."""
        size = np.array([self.preprocessor.width, self.preprocessor.height])
        scale = self._draw_scale(size_of(example.pixels), random)
        slack = np.abs(np.abs(scale) * size_of(example.pixels) - size) / 2 + _SHIFT * size
        return self._warped(example, scale, slack * random.uniform(-1, 1, 2), size, random)

    def mosaic(self, examples: Sequence[Example], random: np.random.Generator) -> Example:
        """An input whose quadrants each show a part of one of four pictures, around one of its objects.

        So one pass of the network learns from more objects, and spends little on padding.
        """
        height, width, _ = self.preprocessor.shape
        column, row = (random.uniform(*_MOSAIC_CENTRES, 2) * (width, height)).astype(int)
        quadrants = product(pairwise([0, column, width]), pairwise([0, row, height]))
        pixels = np.empty(self.preprocessor.shape, np.uint8)
        truths = []
        for example, ((left, right), (top, bottom)) in zip(examples, quadrants, strict=True):
            part, truth = self._around_an_object(example, np.array([right - left, bottom - top]), random)
            pixels[top:bottom, left:right] = part
            truths.append(truth.replace(corners=truth.corners + np.tile((left, top), 2)))
        return Example(pixels, Detections.of_images(truths))

    def fits_a_quadrant(self, example: Example) -> bool:
        """Whether a picture's objects are all under half of the input's width and height, so a mosaic keeps them."""
        sides = example.truth.sizes[~example.truth.ignored] * self._usual_scale(size_of(example.pixels))
        return bool((2 * sides < (self.preprocessor.width, self.preprocessor.height)).all())

    def _around_an_object(self, example: Example, size: np.ndarray, random: np.random.Generator) -> Example:
        """A part of `size` of a picture. It shows one of the picture's objects, if there are any."""
        picture_size = np.array(size_of(example.pixels))
        scale = self._draw_scale(size_of(example.pixels), random)
        slack = np.abs(np.abs(scale) * picture_size - size) / 2
        objects = example.truth.corners[~example.truth.ignored]
        if len(objects):
            middle = random.choice(objects).reshape(2, 2).mean(axis=0)
            offset = scale * (picture_size / 2 - middle) + size * random.uniform(-_OBJECT_SHIFT, _OBJECT_SHIFT, 2)
        else:
            offset = slack * random.uniform(-1, 1, 2)
        return self._warped(example, scale, offset.clip(-slack, slack), size, random)

    def _usual_scale(self, picture_size: Size) -> np.ndarray:
        """The scale in x and y from a picture's pixels to the input's, without augmentation."""
        return np.asarray(np.divide(self.preprocessor.placement(picture_size)[2:], picture_size))

    def _draw_scale(self, picture_size: Size, random: np.random.Generator) -> np.ndarray:
        """A random scale in x and y, from a picture's pixels to the input's. A negative one mirrors."""
        log_zoom = random.uniform(-LOG_ZOOM, LOG_ZOOM)
        log_stretch = random.uniform(-_LOG_STRETCH, _LOG_STRETCH)
        direction = random.choice([-1, 1]) if self.mirror else 1
        zooms = np.exp([log_zoom + log_stretch, log_zoom - log_stretch]) ** self.zoom * (direction, 1)
        return np.asarray(zooms * self._usual_scale(picture_size))

    def _warped(
        self, example: Example, scale: np.ndarray, offset: np.ndarray, size: np.ndarray, random: np.random.Generator
    ) -> Example:
        """A picture scaled, with its middle at `offset` from that of a canvas of `size`, and perhaps recoloured."""
        shift = size / 2 - scale * size_of(example.pixels) / 2 + offset
        # OpenCV counts from the middle of a pixel, and boxes from its corner.
        matrix = np.column_stack([np.diag(scale), shift + (scale - 1) / 2])
        pixels = cv2.warpAffine(example.pixels, matrix, size.tolist(), borderValue=(self.preprocessor.padding,) * 3)
        conversion = cv2.COLOR_BGR2RGB if self.preprocessor.channels == 3 else cv2.COLOR_BGR2GRAY
        pixels = np.atleast_3d(cv2.cvtColor(pixels, conversion))
        if self.recolour:
            pixels = recolour_image(pixels, random, HUE_DEGREES)
        return Example(pixels, _moved_boxes(example.truth, scale, shift, size))


def _moved_boxes(truth: Detections, scale: np.ndarray, shift: np.ndarray, size: np.ndarray) -> Detections:
    """The boxes scaled, shifted and cut to a canvas of `size`. One that is mostly outside is ignored or dropped."""
    whole = np.sort(truth.corners.reshape(-1, 2, 2) * scale + shift, axis=1)  # mirroring swaps left and right
    visible = whole.clip(0, size)
    whole_areas = np.diff(whole, axis=1).prod(axis=(1, 2))
    visible_areas = np.diff(visible, axis=1).prod(axis=(1, 2))
    ignored = truth.ignored | (visible_areas < LEAST_VISIBLE * whole_areas)
    moved = truth.replace(corners=visible.reshape(-1, 4), ignored=ignored)
    kept: Detections = moved[visible_areas > _LEAST_AREA]
    return kept
