"""Loops that numba compiles. Those over a layer's sums fuse the bias and the activation into one vector pass.

`rows` is [count, length] and `offsets` is [length], so that the inner loop is long even where the channels are few.
A sum stands for `(sum + offset) * step`, multiplied by `slope` if it is negative, and at most `cap`.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

_CANDIDATES = 5  # positions that min-diffs tries


def compiled(reorder_sums: bool = False, approximate: bool = False) -> Callable[[F], F]:
    """A decorator that compiles a function with numba, releases the GIL, and caches the machine code where it may.

    `reorder_sums` lets the compiler add floats in any order, which it needs to vectorise a sum. `approximate` also
    lets it fuse a product with a sum, and divide with no check for zero, so results may depend on the processor.
    """
    options: Any = {"nogil": True, "fastmath": {"reassoc", "nnan", "nsz"} if reorder_sums else False}
    if approximate:
        options |= {"fastmath": {"reassoc", "nsz", "contract"}, "error_model": "numpy"}

    def compile_it(function: F) -> F:
        try:
            return cast(F, numba.njit(cache=True, **options)(function))
        except RuntimeError:  # a read-only installation and no home folder
            return cast(F, numba.njit(**options)(function))

    return compile_it


@compiled()
def requantize(rows: np.ndarray, offsets: np.ndarray, step: float, slope: float, cap: float, out: np.ndarray) -> None:
    """Write the values of the sums in `rows` to `out` as int8, with ties rounded up. In float64 they are exact."""
    highest = min(np.floor(cap + 0.5), 127.0)
    for row in range(rows.shape[0]):
        sums = rows[row]
        integers = out[row]
        for index in range(len(sums)):
            value = (np.float64(sums[index]) + offsets[index]) * step
            value = value * slope if value < 0 else value
            value = np.floor(value + 0.5)
            value = -128.0 if value < -128 else value
            integers[index] = np.int32(highest if value > highest else value)


@compiled()
def depthwise_sums(images: np.ndarray, weights: np.ndarray, stride: int, channels: int, sums: np.ndarray) -> None:
    """Add a depthwise convolution's products into `sums`, for every column and every `stride`-th row.

    Each image row of `images` and `sums` is flat, and `weights` is [kernel height, kernel width, a row of `sums`].
    """
    for image in range(sums.shape[0]):
        for row in range(sums.shape[1]):
            for down in range(weights.shape[0]):
                for across in range(weights.shape[1]):
                    values = images[image, row * stride + down, across * channels :]
                    factors = weights[down, across]
                    out = sums[image, row]
                    for index in range(len(out)):
                        out[index] += np.int32(values[index]) * np.int32(factors[index])


@compiled()
def matrix_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The product of two float32 matrices, in the calling thread.

    numpy's would wake the BLAS's threads, which then spin on the cores that the simulator's other threads need.
    """
    product = np.zeros((left.shape[0], right.shape[1]), np.float32)
    for row in range(left.shape[0]):
        for inner in range(left.shape[1]):
            factor = left[row, inner]
            for column in range(right.shape[1]):
                product[row, column] += factor * right[inner, column]
    return product


@compiled()
def _piecewise_values(rows: np.ndarray, breakpoints: np.ndarray, deltas: np.ndarray, out: np.ndarray) -> None:
    """Write to `out` each value's sum over the pieces of delta * relu(value - breakpoint)."""
    for row in range(rows.shape[0]):
        out[row] = 0
        for piece in range(len(breakpoints)):
            for index in range(rows.shape[1]):
                past = np.float32(rows[row, index]) - breakpoints[piece, index]
                out[row, index] += deltas[piece, index] * (past if past > 0 else np.float32(0))


@compiled()
def _piecewise_slopes(
    rows: np.ndarray, breakpoints: np.ndarray, deltas: np.ndarray, gradients: np.ndarray, out: np.ndarray
) -> None:
    """Write to `out` each gradient times the piecewise-linear function's slope at the value in `rows`."""
    for row in range(rows.shape[0]):
        out[row] = 0
        for piece in range(len(breakpoints)):
            for index in range(rows.shape[1]):
                is_past = rows[row, index] > breakpoints[piece, index]
                out[row, index] += deltas[piece, index] if is_past else np.float32(0)
        out[row] *= gradients[row]


def piecewise_linear(breakpoints: np.ndarray, deltas: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Apply a piecewise-linear function to NHWC `values`: the sum over its pieces of delta * relu(x - breakpoint)."""
    return _along_rows(_piecewise_values, breakpoints, deltas, values)


def piecewise_linear_gradient(
    breakpoints: np.ndarray, deltas: np.ndarray, values: np.ndarray, gradients: np.ndarray
) -> np.ndarray:
    """Backpropagate the `gradients` of the result of `piecewise_linear` to its input `values`."""
    return _along_rows(_piecewise_slopes, breakpoints, deltas, values, gradients)


def _along_rows(
    loop: Callable[..., None], breakpoints: np.ndarray, deltas: np.ndarray, *tensors: np.ndarray
) -> np.ndarray:
    """Run a loop over NHWC tensors with each image row as one long row, and the parameters repeated to match."""
    out = np.empty(tensors[0].shape, np.float32)
    _, _, width, channels = tensors[0].shape
    rows = [tensor.reshape(-1, width * channels) for tensor in (*tensors, out)]
    loop(rows[0], np.tile(breakpoints, width), np.tile(deltas, width), *rows[1:])
    return out


@compiled()
def column_extremes(rows: np.ndarray, lowest: np.ndarray, highest: np.ndarray) -> None:
    """Lower `lowest` and raise `highest`, in place, to the extremes of each column of `rows`."""
    for row in range(rows.shape[0]):
        for index in range(rows.shape[1]):
            value = rows[row, index]
            lowest[index] = value if value < lowest[index] else lowest[index]
            highest[index] = value if value > highest[index] else highest[index]


@compiled(reorder_sums=True)
def _squared_error(value: np.float32) -> np.float32:
    """The squared distance from `value` to the nearest int8. Which way a tie goes does not change it."""
    nearest = np.rint(value)
    nearest = np.float32(-128) if nearest < np.float32(-128) else nearest
    nearest = np.float32(127) if nearest > np.float32(127) else nearest
    return np.float32((nearest - value) * (nearest - value))


@compiled(reorder_sums=True)
def candidate_errors(
    rows: np.ndarray, offsets: np.ndarray, step: np.float32, slope: np.float32, cap: np.float32
) -> np.ndarray:
    """The squared error of rounding the sums' values to int8 at `step`, and at each of its next four doublings.

    All five are in units of the first. They are spelled out so that the inner loop is vectorised.
    """
    totals = np.zeros(_CANDIDATES)
    for row in range(rows.shape[0]):
        first = second = third = fourth = fifth = np.float32(0)
        for index in range(rows.shape[1]):
            value = (np.float32(rows[row, index]) + offsets[index]) * step
            value = value * slope if value < 0 else value
            value = cap if value > cap else value
            first += _squared_error(value)
            second += _squared_error(value * np.float32(2))
            third += _squared_error(value * np.float32(4))
            fourth += _squared_error(value * np.float32(8))
            fifth += _squared_error(value * np.float32(16))
        totals[0] += first
        totals[1] += second / 4
        totals[2] += third / 16
        totals[3] += fourth / 64
        totals[4] += fifth / 256
    return totals
