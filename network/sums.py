"""A layer's exact result before it is rounded: its rounding, its range, and its error at several positions."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from yolo2dpu.network import loops
from yolo2dpu.network.arithmetic import RELU6_POSITION
from yolo2dpu.network.graph import Activation

_LARGEST = np.finfo(np.float32).max
_ROW_LENGTH = 4096  # long enough to vectorise, short enough for the first-level cache
_RELU6_CAP = 6.0 * 2**RELU6_POSITION  # the DPU caps at this integer even where a coarser position makes it more than 6


class _Scaling(NamedTuple):
    """How a sum becomes an activated value in the units of some position."""

    step: float  # multiplies every sum
    slope: float  # then multiplies the negative ones
    cap: float  # the largest result


@dataclass(frozen=True, eq=False)
class Sums:
    """An unrounded tensor: `activation((values + bias) * 2**-position)`, with a bias for each channel."""

    values: np.ndarray
    position: int = 0
    bias: np.ndarray | None = None
    activation: Activation | None = None

    def rounded(self, position: int, out: np.ndarray) -> None:
        """Write the activated values into `out` as the int8 of `position`, rounded as the DPU rounds them."""
        if self.values.dtype == np.int8 and position == self.position and self.bias is None and not self.activation:
            out[:] = self.values
            return
        rows, offsets = self._rows()
        step, slope, cap = self._scaling(position)
        loops.requantize(rows, offsets, step, slope, max(cap, _RELU6_CAP), out.reshape(rows.shape))

    def extremes(self) -> tuple[float, float]:
        """The lowest and the highest real value, after the activation."""
        rows, offsets = self._rows()
        lowest = rows[0].copy()
        highest = rows[0].copy()
        loops.column_extremes(rows, lowest, highest)
        step, slope, cap = self._scaling(0)
        extremes = np.array([(lowest + offsets).min(), (highest + offsets).max()]) * step
        low, high = np.minimum(np.where(extremes < 0, extremes * slope, extremes), cap)  # activations keep the order
        return float(low), float(high)

    def rounding_errors(self, position: int) -> np.ndarray:
        """The squared error of rounding to int8 at `position` and at each of the next four, in units of `position`."""
        rows, offsets = self._rows()
        step, slope, cap = np.minimum(self._scaling(position), _LARGEST).astype(np.float32)
        offsets = offsets.clip(-_LARGEST, _LARGEST)  # a bias on an input that is all zero, at position 127
        return loops.candidate_errors(rows, offsets.astype(np.float32), step, slope, cap)

    def _rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The values as long rows of several pixels each, and the bias repeated to the length of a row."""
        channels = self.values.shape[-1]
        pixels = self.values.size // channels
        most_in_row = max(1, _ROW_LENGTH // channels)
        in_row = next(count for count in range(most_in_row, 0, -1) if pixels % count == 0)
        rows = np.ascontiguousarray(self.values).reshape(-1, in_row * channels)
        rows.flags.writeable = False  # as some are already, so one compiled version serves all
        offsets = np.zeros(rows.shape[1]) if self.bias is None else np.tile(self.bias, in_row)
        return rows, offsets

    def _scaling(self, position: int) -> _Scaling:
        """The step, slope and cap that take a sum through the activation to the units of `position`."""
        step = 2.0 ** (position - self.position)
        if self.activation is None:
            return _Scaling(step, 1.0, math.inf)
        cap = 6 * 2.0**position if self.activation.kind == "relu6" else math.inf
        return _Scaling(step, self.activation.slope, cap)
