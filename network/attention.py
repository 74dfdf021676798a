"""Attention in the DPU's integers. docs/compiler.md gives the method, and dpu/compiler/attention.py the program.

A softmax needs no division: a probability is `exp(score - maximum - logarithm)`, where the logarithm is that of the
row's total of `exp(score - maximum)`. The DPU subtracts both in its accumulator, where the scores are still exact.

Every shift follows from the shapes and from the positions of the inputs and the result. Nothing else is calibrated.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from yolo2dpu.network.arithmetic import HIGHEST, LOWEST, MAX_RESCALE, MAX_SHIFT, shifted_right
from yolo2dpu.network.loops import matrix_product
from yolo2dpu.network.softmax import EXPONENTIAL, SCORE_POSITION, TOP_SCORE, Curve, bands, logarithm

MOST_INPUT_SHIFT = 8  # a shift this far leaves nothing of an int8
MOST_QUERY_CHANNELS = 512  # with more, the first maximum needs a larger shift than a convolution has

_INT8_BITS = 7  # beside the sign
_COARSEST_PRODUCTS = SCORE_POSITION + 1  # the position of a query times a key, in the accumulator
_FINEST_PRODUCTS = 13
_MAXIMUM_POSITION = 3  # a row's maximum is found to this position at least
_FEWEST_CHANNELS = 4  # queries of fewer get the first maximum's shift for this many


class ScoreShifts(NamedTuple):
    """The right shifts by which queries and keys become scores, and by which a row's maximum is found."""

    queries: int
    keys: int
    scores: int  # from the accumulator to `SCORE_POSITION`
    # The maximum is found in rounds. The first is so coarse that no score can clip, and each other finds what is left.
    maxima: tuple[int, ...]

    @classmethod
    def of(cls, channels: int, queries_position: int, keys_position: int) -> "ScoreShifts":
        """The shifts for queries and keys of so many channels, at any positions.

        Inputs that are finer than a softmax can tell lose bits. Scores so large that one step of the accumulator is
        over 1/64 are taken as smaller. That matters only between keys that the inputs' rounding has confused already.
        """
        excess = max(0, queries_position + keys_position - _FINEST_PRODUCTS)
        products = max(queries_position + keys_position - excess, _COARSEST_PRODUCTS)
        maxima = [math.ceil(math.log2(max(channels, _FEWEST_CHANNELS))) + _INT8_BITS]
        while products - maxima[-1] < _MAXIMUM_POSITION:
            maxima.append(max(1, maxima[-1] - _INT8_BITS))
        return cls(
            queries=min(excess - excess // 2, MOST_INPUT_SHIFT),
            keys=min(excess // 2, MOST_INPUT_SHIFT),
            scores=products - SCORE_POSITION,
            maxima=tuple(maxima),
        )


def values_shift(pixels: int, values_position: int, position: int) -> int:
    """How far right the values are shifted first, if the result is too coarse for a convolution's shift to reach."""
    return max(0, bands(pixels)[0].position + values_position - position - MAX_SHIFT)


def finest_position(values_position: int) -> int:
    """The finest position that an attention's result can have, since a convolution cannot shift left."""
    return values_position + MAX_RESCALE


def attend(inputs: Sequence[np.ndarray], positions: Sequence[int], position: int | None) -> np.ndarray:
    """One image's result for its int8 queries, keys and values, each [pixels, channels], at those `positions`.

    It is whole numbers at `position`. Without one, as in calibration, it is the real values before they are rounded.
    """
    queries, keys, values = inputs
    queries_position, keys_position, values_position = positions
    shifts = ScoreShifts.of(queries.shape[1], queries_position, keys_position)
    if position is not None:
        shift = values_shift(len(values), values_position, position)
        values = shifted_right(values, min(shift, MOST_INPUT_SHIFT))
        values_position -= shift
    result = np.zeros(values.shape)
    for band_position, probabilities in _probabilities(_scores(queries, keys, shifts)):
        sums = _product(probabilities, values)  # exact, since a row's probabilities add up to about 1
        sums_position = band_position + values_position
        if position is None:
            result += np.ldexp(sums.astype(np.float64), -sums_position)
        else:
            term = shifted_right(sums.astype(np.int32), sums_position - position)
            result = np.clip(result + term, LOWEST, HIGHEST)
    return result


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The product of two matrices of whole numbers, in float32, which is exact up to 2**24."""
    return matrix_product(np.ascontiguousarray(left, np.float32), np.ascontiguousarray(right, np.float32))


def _scores(queries: np.ndarray, keys: np.ndarray, shifts: ScoreShifts) -> np.ndarray:
    """[queries, keys]: each score less its row's maximum, at `SCORE_POSITION`. They are rounded, but not clipped."""
    queries = shifted_right(queries, shifts.queries)
    keys = shifted_right(keys, shifts.keys)
    products = _product(queries, keys.T).astype(np.int32)  # exact, up to `MOST_QUERY_CHANNELS`
    greatest = products.max(axis=1, keepdims=True)
    maximum = np.zeros_like(greatest)
    for shift in shifts.maxima:
        maximum += shifted_right(greatest - maximum, shift) << shift
    half = 1 << (shifts.scores - 1)
    return np.asarray((products - (maximum - half)) >> shifts.scores)


def _probabilities(scores: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the position and the integers, in float32, of each band of the softmax of `scores`."""
    pixels = scores.shape[1]
    totals = _looked_up(EXPONENTIAL, scores + TOP_SCORE).sum(axis=1, keepdims=True)
    logarithms = logarithm(pixels)(totals.astype(int))
    for band in bands(pixels):
        yield band.position, _looked_up(band.curve, scores + (band.bias - logarithms))


def _looked_up(curve: Curve, inputs: np.ndarray) -> np.ndarray:
    """A curve's results, in float32, for [queries, keys] whole numbers that first saturate to int8."""
    table = curve.table.astype(np.float32)
    zeros = curve.variants(inputs.shape[1]) * table.shape[1] - LOWEST  # where each key's variant has the input 0
    return np.asarray(table.take(np.clip(inputs, LOWEST, HIGHEST) + zeros))
