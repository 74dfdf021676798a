"""Labelled pictures as a network is taught them: fitted to its input, and never twice the same."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.board.model.preprocessing import Preprocessor, size_of
from yolo2dpu.calibration.augment import recolour_image
from yolo2dpu.common.machine import parallel_map
from yolo2dpu.network.graph import Graph

_ZOOMS, _STRETCH, _SHIFT = (-0.35, 0.35), 0.1, 0.12  # the first two are logarithms
_HUE_DEGREES = 10
_LEAST_VISIBLE = 0.3  # of a box's area


class Example(NamedTuple):
    """A picture and its true boxes."""

    pixels: np.ndarray
    truth: Detections


@dataclass(frozen=True)
class TrainingSet:
    """What to learn from, and how to tell how well it went."""

    count: int
    example: Callable[[int], Example]  # BGR, with its boxes in its pixels
    score: Callable[[Graph], tuple[float, float]]  # AP and AP50, on other pictures
    mirror: bool = True
    recolour: bool = True

    def views(self, preprocessor: Preprocessor, start: int, count: int, seed: int) -> list[Example]:
        """A stretch of one endless sequence, which goes through all the pictures in a new order each time."""
        places = [divmod(number, self.count) for number in range(start, start + count)]
        orders = {epoch: np.random.default_rng([seed, epoch]).permutation(self.count) for epoch, _ in places}

        def view(place: tuple[int, int]) -> Example:
            example = self.example(int(orders[place[0]][place[1]]))
            return self._varied(example, preprocessor, np.random.default_rng([seed, *place]))

        return parallel_map(view, places)

    def _varied(self, example: Example, preprocessor: Preprocessor, random: np.random.Generator) -> Example:
        size, place = (
            np.array([preprocessor.width, preprocessor.height]),
            preprocessor.placement(size_of(example.pixels)),
        )
        zoom = np.exp(random.uniform(*_ZOOMS) + random.uniform(-_STRETCH, _STRETCH) * np.array([1, -1]))
        scale = zoom * place[2:] / size_of(example.pixels) * (random.choice([-1, 1]) if self.mirror else 1, 1)
        slack = _SHIFT * size + np.maximum(zoom * place[2:] - size, 0) / 2
        shift = size / 2 - scale * size_of(example.pixels) / 2 + slack * random.uniform(-1, 1, 2)
        pixels = cv2.cvtColor(example.pixels, cv2.COLOR_BGR2RGB if preprocessor.channels == 3 else cv2.COLOR_BGR2GRAY)
        pixels = recolour_image(np.atleast_3d(pixels), random, _HUE_DEGREES) if self.recolour else pixels
        # OpenCV counts from the middle of a pixel, and boxes from its corner.
        matrix = np.column_stack([np.diag(scale), shift + (scale - 1) / 2])
        pixels = cv2.warpAffine(pixels, matrix, tuple(size.tolist()), borderValue=(preprocessor.padding,) * 3)
        whole = np.sort(example.truth.corners.reshape(-1, 2, 2) * scale + shift, axis=1)
        seen = whole.clip(0, size)
        areas, whole_areas = (np.diff(points, axis=1).prod(axis=(1, 2)) for points in (seen, whole))
        ignored = example.truth.ignored | (areas < _LEAST_VISIBLE * whole_areas)
        truth = example.truth.replace(corners=seen.reshape(-1, 4), ignored=ignored)
        return Example(pixels.reshape(preprocessor.shape), truth[areas > 1])
