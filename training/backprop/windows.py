"""Sliding windows as flat loops: for convolutions and pools, forward and backward.

A padded plane is stored as stride x stride phases, one after another, each with every stride-th row and column. One
tap of the window then reads a single run of that flat plane for the whole output. The runs have a few surplus columns
in each row, which `cropped` drops from a result and `widened` fills with zeros in a gradient.
"""

import math

import numpy as np

from yolo2dpu.network.graph import Conv, Pool, Shape, output_shape, window_padding
from yolo2dpu.network.loops import compiled


class Windows:
    """The windows of a convolution or a pool on an input of one shape."""

    def __init__(self, layer: Conv | Pool, source: Shape) -> None:
        (top, _), (left, _) = window_padding(layer, source)
        down, across = layer.stride
        self._source = source
        self._height, self._width, _ = output_shape(layer, [source])
        rows = max(self._height + (layer.size[0] - 1) // down, math.ceil((top + source.height) / down))
        self._pitch = max(self._width + (layer.size[1] - 1) // across, math.ceil((left + source.width) / across))
        phase_length = rows * self._pitch
        self._plane_length = down * across * phase_length + self._pitch  # the last run overshoots by less than a row

        def place(row: np.ndarray, column: np.ndarray) -> np.ndarray:
            """Where a pixel of the padded plane lies in the flat one."""
            phase = row % down * across + column % across
            return np.asarray(phase * phase_length + row // down * self._pitch + column // across)

        self.length = self._height * self._pitch  # of a run
        self.taps = place(*np.indices(layer.size)).ravel()  # where each tap's run starts
        # For each row of the input, where each of its first `across` pixels goes. Those of its phase follow each.
        self._row_starts = place(np.arange(source.height)[:, None] + top, np.arange(across) + left)

    def planes(self, values: np.ndarray, padding: float = 0) -> np.ndarray:
        """The flat planes of an input of [channels, rows, columns]."""
        planes = np.full((len(values), self._plane_length), padding, np.float32)
        _spread(values, self._row_starts, planes)
        return planes

    def zero_planes(self, channels: int) -> np.ndarray:
        """Flat planes in which to add up the input's gradient."""
        return np.zeros((channels, self._plane_length), np.float32)

    def unpadded(self, planes: np.ndarray) -> np.ndarray:
        """The input's own pixels in flat planes, as [channels, rows, columns]."""
        values = np.empty((len(planes), self._source.height, self._source.width), np.float32)
        _collect(planes, self._row_starts, values)
        return values

    def cropped(self, runs: np.ndarray) -> np.ndarray:
        """A result of [channels, `length`] as [channels, rows, columns]."""
        return np.ascontiguousarray(runs.reshape(-1, self._height, self._pitch)[..., : self._width])

    def widened(self, gradient: np.ndarray) -> np.ndarray:
        """A result's gradient of [channels, rows, columns] as [channels, `length`]."""
        runs = np.zeros((len(gradient), self._height, self._pitch), np.float32)
        runs[..., : self._width] = gradient
        return runs.reshape(-1, self.length)


@compiled()
def _spread(values: np.ndarray, row_starts: np.ndarray, planes: np.ndarray) -> None:
    """Copy the pixels of `values` to their places in flat `planes`."""
    stride = row_starts.shape[1]
    for channel in range(values.shape[0]):
        for row in range(values.shape[1]):
            line = values[channel, row]
            for phase in range(stride):
                out = planes[channel, row_starts[row, phase] :]
                if stride == 1:  # apart, so that it is vectorised
                    for index in range(len(line)):
                        out[index] = line[index]
                else:
                    for index, value in enumerate(line[phase::stride]):
                        out[index] = value


@compiled()
def _collect(planes: np.ndarray, row_starts: np.ndarray, values: np.ndarray) -> None:
    """Copy to `values` what flat `planes` have at the places of its pixels."""
    stride = row_starts.shape[1]
    for channel in range(values.shape[0]):
        for row in range(values.shape[1]):
            line = values[channel, row]
            for phase in range(stride):
                run = planes[channel, row_starts[row, phase] :]
                if stride == 1:
                    for index in range(len(line)):
                        line[index] = run[index]
                else:
                    out = line[phase::stride]
                    for index in range(len(out)):
                        out[index] = run[index]


@compiled()
def unfold(planes: np.ndarray, taps: np.ndarray, start: int, length: int) -> np.ndarray:
    """A part of every tap's run, as [taps * channels, length]. This is im2col."""
    channels = len(planes)
    columns = np.empty((len(taps) * channels, length), np.float32)
    for channel in range(channels):
        for tap in range(len(taps)):
            run = planes[channel, taps[tap] + start :]
            out = columns[tap * channels + channel]
            for index in range(length):
                out[index] = run[index]
    return columns


@compiled()
def fold(columns: np.ndarray, taps: np.ndarray, start: int, planes: np.ndarray) -> None:
    """Add the gradient of a result of `unfold` to that of its `planes`."""
    channels = len(planes)
    for channel in range(channels):
        for tap in range(len(taps)):
            run = planes[channel, taps[tap] + start :]
            column = columns[tap * channels + channel]
            for index in range(len(column)):
                run[index] += column[index]


@compiled(approximate=True)
def depthwise(planes: np.ndarray, taps: np.ndarray, weights: np.ndarray, length: int) -> np.ndarray:
    """Each channel's sum of its runs times their `weights`, which are [taps, channels]."""
    sums = np.zeros((len(planes), length), np.float32)
    for channel in range(len(planes)):
        out = sums[channel]
        for tap in range(len(taps)):
            run = planes[channel, taps[tap] :]
            weight = weights[tap, channel]
            for index in range(length):
                out[index] += weight * run[index]
    return sums


@compiled(approximate=True)
def depthwise_gradients(
    planes: np.ndarray, taps: np.ndarray, weights: np.ndarray, gradient: np.ndarray, of_planes: np.ndarray
) -> np.ndarray:
    """The gradient of the weights of `depthwise`, given its result's. That of its planes is added to `of_planes`."""
    of_weights = np.empty_like(weights)
    for channel in range(len(planes)):
        of_result = gradient[channel]
        for tap in range(len(taps)):
            run = planes[channel, taps[tap] :]
            of_run = of_planes[channel, taps[tap] :]
            weight = weights[tap, channel]
            total = np.float32(0)
            for index in range(len(of_result)):
                total += of_result[index] * run[index]
                of_run[index] += weight * of_result[index]
            of_weights[tap, channel] = total
    return of_weights


@compiled(approximate=True)
def maxima(planes: np.ndarray, taps: np.ndarray, length: int) -> np.ndarray:
    """The largest value of each window."""
    largest = np.full((len(planes), length), -np.inf, np.float32)
    for channel in range(len(planes)):
        out = largest[channel]
        for tap in range(len(taps)):
            run = planes[channel, taps[tap] :]
            for index in range(length):
                out[index] = max(out[index], run[index])
    return largest


@compiled(approximate=True)
def maxima_gradient(
    planes: np.ndarray, taps: np.ndarray, largest: np.ndarray, gradient: np.ndarray, of_planes: np.ndarray
) -> None:
    """Add the `gradient` of each of the `largest` values to `of_planes`, at the first tap that has that value."""
    count = np.int32(len(taps))
    winners = np.empty(gradient.shape[1], np.int32)
    for channel in range(len(planes)):
        best = largest[channel]
        winners[:] = count - 1
        for tap in range(count):
            run = planes[channel, taps[tap] :]
            for index in range(len(winners)):  # with no branch, so that it is vectorised
                winners[index] = min(winners[index], np.int32(tap + count * (run[index] < best[index])))
        for index in range(len(winners)):
            of_planes[channel, taps[winners[index]] + index] += gradient[channel, index]
