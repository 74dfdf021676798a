"""One convolution's weights as a damped least-squares problem (ridge regression toward the weights that it has).

Its inputs are int8, so the Gram matrix comes from integer products, which are quick and the same on any machine.
Arrays have a leading axis of independent problems: one for an ordinary convolution, and one per channel for a
depthwise one. The unknowns are a filter's weights and, last, its bias.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from yolo2dpu.calibration.reconstruction.cholesky import factorize_in_place
from yolo2dpu.common.machine import parallel_map, slices
from yolo2dpu.network.arithmetic import HIGHEST, LOWEST
from yolo2dpu.network.graph import Conv
from yolo2dpu.network.integer_products import ZERO, product, product_with
from yolo2dpu.network.loops import compiled

_ROWS_AT_ONCE = 1024
_PANEL = 256  # columns of the Gram matrix that one product makes
_LEAST_POWER = 1e-3  # as a share of all problems' mean, so that a dead depthwise channel is damped too
_BIAS_DAMPING = 1e-8
_FLOAT32_CONDITION = 2e5  # the largest trace over damping for which a Cholesky factor in float32 is good


class Damping(NamedTuple):
    """The pull toward the starting weights, as a share of the inputs' mean variance."""

    least: float
    when_scarce: float  # more, times the unknowns per distinct row of data


class Rows(NamedTuple):
    """The data of a convolution's problem. A row is one pixel of its result."""

    patches: np.ndarray  # [rows, taps, channels] of uint8, in which `ZERO` stands for 0
    targets: np.ndarray  # [rows, outputs]: the sums that are wanted
    distinct: float  # how many independent rows they are worth, since a pixel may have been drawn more than once


@dataclass(frozen=True, eq=False)
class Solution:
    """A solved problem: any unknowns `x` cost `|factor @ (x - start)[order] - projected|**2` more than the best."""

    start: np.ndarray  # [problems, unknowns, outputs]
    factor: np.ndarray  # [problems, unknowns, unknowns]: the upper Cholesky factor of the damped Gram matrix
    projected: np.ndarray  # [problems, unknowns, outputs]
    order: np.ndarray  # of the unknowns in `factor`: from the weakest input to the strongest, and then the bias


def as_unknowns(conv: Conv) -> np.ndarray:
    """A convolution's weights and bias as [problems, unknowns, outputs]."""
    matrix = conv.weights.reshape(-1, conv.weights.shape[3])
    if conv.bias is not None:
        matrix = np.vstack([matrix, conv.bias])
    return matrix.T[:, :, None] if conv.per_channel else matrix[None]


def with_unknowns(conv: Conv, unknowns: np.ndarray) -> Conv:
    """The convolution with the weights and bias in `unknowns`, which is [problems, unknowns, outputs]."""
    matrix = np.ascontiguousarray(unknowns[:, :, 0].T if conv.per_channel else unknowns[0], np.float32)
    if conv.bias is None:
        return replace(conv, weights=matrix.reshape(conv.weights.shape))
    return replace(conv, weights=matrix[:-1].reshape(conv.weights.shape), bias=matrix[-1])


def solve(conv: Conv, rows: Rows, damping: Damping) -> Solution:
    """Solve for the weights and bias that best turn the patches into the targets, by Cholesky's method.

    The convolution's weights are real numbers in about the range of int8, and its bias is in the units of the sums.
    """
    own = as_unknowns(conv)
    weight_count = rows.patches[0].size // len(own)
    means, variances = _column_moments(rows.patches)
    powers = (variances + means**2).reshape(weight_count, -1).sum(axis=1)
    order = np.append(powers.argsort(kind="stable"), np.arange(weight_count, own.shape[1]))
    ridge = _ridge(variances, len(own), damping.least + damping.when_scarce * own.shape[1] / rows.distinct)

    if conv.per_channel:
        start = own
        system = _depthwise_equations(rows, own, order)
    else:
        # From whole weights, the residuals are an integer product too.
        start = np.concatenate([np.rint(own[:, :weight_count]).clip(LOWEST, HIGHEST), own[:, weight_count:]], axis=1)
        dtype = np.float32 if powers.sum() < _FLOAT32_CONDITION * ridge.min() else np.float64
        system = _dense_equations(rows, start[0], order, dtype)[None]
    gram, correlation = np.split(system, [len(order)], axis=1)
    ridge = (ridge * len(rows.patches))[:, None].astype(gram.dtype)
    diagonal = np.einsum("pii->pi", gram)  # writing to it changes the matrix
    diagonal[:, :weight_count] += ridge
    diagonal[:, weight_count:] *= 1 + _BIAS_DAMPING
    correlation += ridge[..., None] * (own - start)[:, order].mT
    if conv.per_channel:
        lower = np.linalg.cholesky(gram)
        return Solution(start, lower.mT, np.linalg.solve(lower, correlation.mT), order)
    factorize_in_place(system[0])
    return Solution(start, gram.mT, correlation.mT, order)


def _column_moments(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance of each input of a filter, as [taps, channels]."""
    totals = np.zeros((2, patches[0].size), np.int32)
    _add_powers(patches.reshape(len(patches), -1), totals)
    means, mean_squares = totals.reshape(2, *patches.shape[1:]) / len(patches)
    return means, np.maximum(mean_squares - means**2, 0)


@compiled()
def _add_powers(patches: np.ndarray, totals: np.ndarray) -> None:
    """Add the values of each column to the first row of `totals`, and their squares to the second."""
    sums = totals[0]
    squares = totals[1]
    for row in range(patches.shape[0]):
        for column in range(patches.shape[1]):
            value = np.int32(patches[row, column]) - np.int32(ZERO)
            sums[column] += value
            squares[column] += value * value


def _ridge(variances: np.ndarray, problems: int, share: float) -> np.ndarray:
    """[problems]: what is added to the diagonal for each row of data."""
    # Padding adds to the variance of a channel with a zero point. The tap that meets none has the channel's own.
    power = variances.min(axis=0).reshape(problems, -1).mean(axis=1)
    return np.asarray(share * (power + _LEAST_POWER * power.mean()) + 1e-4)


def _dense_equations(rows: Rows, start: np.ndarray, order: np.ndarray, dtype: type[np.floating]) -> np.ndarray:
    """The lower triangle of the Gram matrix of the inputs, in `order`.

    Below it is a row for each output: the inputs' correlations with the residuals that `start` leaves.
    """
    patches = rows.patches.reshape(len(rows.patches), -1)
    row_count, weight_count = patches.shape
    sums_of = product_with(start[:weight_count])
    bias = start[weight_count:].sum(axis=0)
    residuals = np.empty(rows.targets.shape, np.float32)
    inputs = np.empty((len(order), row_count), np.uint8)  # one row for each unknown
    inputs[weight_count:] = ZERO + 1  # the bias's input is 1
    places = np.argsort(order)[:weight_count]

    def prepare(part: slice) -> tuple[np.ndarray, np.ndarray]:
        """Fill in the inputs and the residuals of some rows, and return the residuals' extremes."""
        inputs[places, part] = cv2.transpose(patches[part])
        np.subtract(rows.targets[part], sums_of(patches[part]), out=residuals[part], dtype=np.float32)
        residuals[part] -= bias
        return residuals[part].min(axis=0), residuals[part].max(axis=0)

    lows, highs = zip(*parallel_map(prepare, slices(row_count, _ROWS_AT_ONCE)), strict=True)
    lowest = np.min(lows, axis=0)
    highest = np.max(highs, axis=0)
    middles = (highest + lowest) / 2
    steps = np.maximum((highest - lowest) / (2 * HIGHEST), np.float32(1e-6))
    system = np.zeros((len(order) + start.shape[1], len(order)), dtype)
    gram, correlation = np.split(system, [len(order)])

    def correlate(outputs: slice) -> None:
        """Fill in some outputs' correlations. Rounding their residuals to 8 bits adds little to the noise in them."""
        integers = np.empty((row_count, outputs.stop - outputs.start + 1), np.int8)
        _round_residuals(residuals[:, outputs], middles[outputs], steps[outputs], integers)
        sums = product(inputs, integers)
        correlation[outputs] = (sums[:, :-1] * steps[outputs] + sums[:, -1:] * middles[outputs].astype(float)).T

    def multiply(columns: slice) -> None:
        """Fill in some columns of the Gram matrix, from the diagonal down."""
        signed = np.bitwise_xor(cv2.transpose(inputs[columns]), ZERO).view(np.int8)
        gram[columns.start :, columns] = product(inputs[columns.start :], signed)

    correlations = [partial(correlate, outputs) for outputs in slices(start.shape[1], _PANEL - 1)]
    products = [partial(multiply, columns) for columns in slices(len(order), _PANEL)]
    parallel_map(lambda job: job(), correlations + products)
    return system


@compiled(approximate=True)
def _round_residuals(residuals: np.ndarray, middles: np.ndarray, steps: np.ndarray, integers: np.ndarray) -> None:
    """Write each residual's distance from its column's middle to `integers`, in steps, and 1 to the last column."""
    scales = np.float32(1) / steps
    for row in range(residuals.shape[0]):
        for column in range(residuals.shape[1]):
            integers[row, column] = np.int32(np.rint((residuals[row, column] - middles[column]) * scales[column]))
        integers[row, residuals.shape[1]] = 1


def _depthwise_equations(rows: Rows, start: np.ndarray, order: np.ndarray) -> np.ndarray:
    """As `_dense_equations`, for each channel of a depthwise convolution."""
    _, taps, channels = rows.patches.shape
    gram = np.zeros((taps + 1, taps + 1, channels), np.int32)
    with_targets = np.zeros((taps + 1, channels))
    _add_depthwise_products(rows.patches, rows.targets, gram, with_targets)
    lower = gram.transpose(2, 0, 1)
    symmetric = lower + np.tril(lower, -1).mT
    ordered = symmetric[:, order][:, :, order].astype(np.float64, order="C")
    correlation = with_targets[order].T[:, None] - start[:, order].mT @ ordered
    return np.concatenate([ordered, correlation], axis=1)


@compiled()
def _add_depthwise_products(
    patches: np.ndarray, targets: np.ndarray, gram: np.ndarray, with_targets: np.ndarray
) -> None:
    """Add each channel's products of two inputs to the lower triangle of `gram`, and those with its targets.

    The channels are the last axis. After the taps comes the bias's input, which is 1.
    """
    _, taps, channels = patches.shape
    inputs = np.ones((taps + 1, channels), np.int32)
    for row in range(len(patches)):
        for tap in range(taps):
            for channel in range(channels):
                inputs[tap, channel] = np.int32(patches[row, tap, channel]) - np.int32(ZERO)
        for first in range(taps + 1):
            for channel in range(channels):
                with_targets[first, channel] += np.float64(inputs[first, channel]) * targets[row, channel]
            for second in range(first + 1):
                for channel in range(channels):
                    gram[first, second, channel] += inputs[first, channel] * inputs[second, channel]
