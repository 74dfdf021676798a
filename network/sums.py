"""A layer's exact result before it is rounded, and the three questions asked of it."""

import math
from dataclasses import dataclass

import numpy as np

from yolo2dpu.network import loops as kernels
from yolo2dpu.network.arithmetic import RELU6_POSITION
from yolo2dpu.network.graph import Activation

_LARGEST = np.finfo(np.float32).max
_ROW_LENGTH = 4096  # long enough to vectorise, short enough for the first-level cache


@dataclass(frozen=True, eq=False)
class Sums:
    """Stands for `activation((values + bias) * 2**-position)`, with one bias per last-axis index."""

    values: np.ndarray
    position: int = 0
    bias: np.ndarray | None = None
    activation: Activation | None = None

    def rounded(self, position: int, out: np.ndarray) -> None:
        rows, offsets = self._rows()
        step, slope, cap = self._curve(position)
        kernels.requantize(rows, offsets, step, slope, max(cap, 6.0 * 2**RELU6_POSITION), out.reshape(rows.shape))

    def extremes(self) -> tuple[float, float]:
        rows, offsets = self._rows()
        lowest, highest = rows[0].copy(), rows[0].copy()
        kernels.column_extremes(rows, lowest, highest)
        step, slope, cap = self._curve(0)
        ends = np.array([(lowest + offsets).min(), (highest + offsets).max()]) * step
        low, high = np.minimum(np.where(ends < 0, ends * slope, ends), cap)  # activations keep the order
        return float(low), float(high)

    def rounding_errors(self, position: int) -> np.ndarray:
        """The squared error at `position` and at each of the next four."""
        rows, offsets = self._rows()
        step, slope, cap = np.minimum(self._curve(position), _LARGEST).astype(np.float32)
        offsets = offsets.clip(-_LARGEST, _LARGEST)  # a bias on an input that is all zero, at position 127
        return kernels.candidate_errors(rows, offsets.astype(np.float32), step, slope, cap)

    def _rows(self) -> tuple[np.ndarray, np.ndarray]:
        channels = self.values.shape[-1]
        pixels = self.values.size // channels
        repeats = next(n for n in range(max(1, _ROW_LENGTH // channels), 0, -1) if pixels % n == 0)
        rows = np.ascontiguousarray(self.values).reshape(-1, repeats * channels)
        rows.flags.writeable = False  # as some are already, so one compiled version serves all
        return rows, np.zeros(rows.shape[1]) if self.bias is None else np.tile(self.bias, repeats)

    def _curve(self, position: int) -> tuple[float, float, float]:
        """The step, the negative slope and the cap that take a sum to the integers of `position`."""
        step = 2.0 ** (position - self.position)
        if self.activation is None:
            return step, 1.0, math.inf
        return step, self.activation.slope, 6 * 2.0**position if self.activation.kind == "relu6" else math.inf
