"""The calibration images, as batches for min-diffs and as one sample in memory for the other steps."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from yolo2dpu.calibration.holdout import MOST_IMAGES
from yolo2dpu.calibration.min_diffs import Batch
from yolo2dpu.common.console import track_each

LoadBatch = Callable[[int], Batch]  # from a batch's index


class Feed:
    """`count` batches of preprocessed images, which `load` gives by their index.

    `sample` and `batches` can be used in any order and any number of times. No image is held unless `sample` is used.
    """

    def __init__(self, load: LoadBatch, count: int) -> None:
        self._load = load
        self._count = count
        self._read_ahead: dict[int, Batch] = {}  # what `sample` has loaded, so that `batches` need not

    @cached_property
    def sample(self) -> np.ndarray:
        """The first `MOST_IMAGES` images as one array, without the batches that repeat an earlier one."""
        images: list[np.ndarray] = []
        for index in range(self._count):
            batch = self._load(index)
            self._read_ahead[index] = batch
            if not isinstance(batch, int):
                images.extend(batch)
            if len(images) >= MOST_IMAGES:
                break
        return np.stack(images[:MOST_IMAGES])

    def batches(self) -> Iterator[Batch]:
        """Yield every batch in order, showing progress."""
        for index in track_each(range(self._count), "min-diffs"):
            yield self._read_ahead.pop(index) if index in self._read_ahead else self._load(index)
