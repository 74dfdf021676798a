"""The calibration images, as batches for min-diffs and as one sample in memory for the other steps."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

import numpy as np

from yolo2dpu.calibration.holdout import MOST_IMAGES
from yolo2dpu.calibration.min_diffs import Batch
from yolo2dpu.common.console import track_each

LoadBatch = Callable[[int], Batch]  # from a batch's index


class Feed:
    """`count` batches of preprocessed images, which `source` loads by their index.

    `sample` and `batches` can be used in any order and any number of times. No image is held unless `sample` is used.
    An iterable may stand in for the function, but then no batch can be read a second time.
    """

    def __init__(self, source: LoadBatch | Iterable[Batch], count: int) -> None:
        self._load = source if callable(source) else _Stream(source)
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


class _Stream:
    """Loads batches by index from an iterable, which can only go forward."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        self._batches = iter(batches)
        self._next_index = 0

    def __call__(self, index: int) -> Batch:
        if index != self._next_index:
            raise RuntimeError(f"batch {index} of an iterable cannot be read again; give Feed a function")
        self._next_index += 1
        return next(self._batches)
