"""Labelled pictures as training takes them: an endless sequence of them, shuffled and augmented."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from yolo2dpu.board.model.preprocessing import Preprocessor
from yolo2dpu.common.machine import parallel_map
from yolo2dpu.network.graph import Graph
from yolo2dpu.training.augment import MOSAIC_PICTURES, Augmenter, Example

_KEPT_BYTES = 600 << 20  # of decoded pictures. Each mosaic would otherwise decode four
_MILD_ZOOM = 0.3
_MOSAIC_SHARE = 0.9
_MOSAIC_SHARE_OF_LARGE = 0.3  # of pictures with an object that a mosaic would cut


@dataclass
class TrainingSet:
    """Labelled pictures to learn from, and a way to evaluate a graph on others."""

    count: int
    example: Callable[[int], Example]  # by its index: BGR, with its boxes in its pixels
    score: Callable[[Graph], tuple[float, float]]  # AP and AP50, on a hold-out
    scored_objects: int  # in that hold-out
    mirror: bool = True
    recolour: bool = True
    _kept: dict[int, Example] = field(default_factory=dict, init=False)
    _kept_bytes: int = field(default=0, init=False)

    def augmented(
        self, preprocessor: Preprocessor, start: int, count: int, seed: int, is_strong: bool
    ) -> list[Example]:
        """`count` results of `augmented_at`, from number `start` on."""
        numbers = range(start, start + count)
        return parallel_map(lambda number: self.augmented_at(preprocessor, number, seed, is_strong), numbers)

    def augmented_at(self, preprocessor: Preprocessor, number: int, seed: int, is_strong: bool) -> Example:
        """The example with that number in the endless sequence that `seed` gives. Any thread may ask for one.

        Each epoch of the sequence goes through all the pictures in a new order. Strong augmentation recolours, zooms
        widely, and makes mosaics with three more that are drawn at random. Mild augmentation stays near the picture.
        """
        epoch, index_in_epoch = divmod(number, self.count)
        random = np.random.default_rng([seed, epoch, index_in_epoch])
        first = self._decoded(int(_order(self.count, seed, epoch)[index_in_epoch]))
        if not is_strong:
            return Augmenter(preprocessor, self.mirror, recolour=False, zoom=_MILD_ZOOM).whole(first, random)
        augmenter = Augmenter(preprocessor, self.mirror, self.recolour)
        share = _MOSAIC_SHARE if augmenter.fits_a_quadrant(first) else _MOSAIC_SHARE_OF_LARGE
        if random.random() >= share:
            return augmenter.whole(first, random)
        indices = random.integers(self.count, size=MOSAIC_PICTURES - 1).tolist()
        others = list(map(self._decoded, indices))
        others.insert(random.integers(MOSAIC_PICTURES), first)
        return augmenter.mosaic(others, random)

    def _decoded(self, index: int) -> Example:
        """An example as it is, which is kept for the next time while there is room."""
        if index in self._kept:
            return self._kept[index]
        example = self.example(index)
        if self._kept_bytes < _KEPT_BYTES:
            self._kept[index] = example
            self._kept_bytes += example.pixels.nbytes
        return example


@lru_cache(maxsize=4)
def _order(count: int, seed: int, epoch: int) -> np.ndarray:
    """The order of the pictures in one epoch."""
    return np.random.default_rng([seed, epoch]).permutation(count)
