"""The exponentials and the logarithm of a softmax, as the DPU's piecewise-linear functions. attention.py uses them.

Scores, their maxima and logarithms are all at `SCORE_POSITION`, so the 256 values of an int8 span a factor of e**8.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from yolo2dpu.network.arithmetic import HIGHEST, LOWEST, shifted_right

SCORE_POSITION = 5
SLOPE_SHIFT = 5  # a curve's slopes are in units of 2**-5
TOP_SCORE = 124  # the input that a row's maximum gives the exponential. The rest of int8 is for the maximum's rounding
LOGARITHM_SHIFT = 8  # the right shift of the weighted sum that is the logarithm

_STEPS = 2**SCORE_POSITION  # of a score, for each factor of e
_RAMPS_AT_ONCE = 12  # the filters of one CONV on a B1152
_LEAST_RAMP_SHIFT = 7
_RAMP_SPAN = HIGHEST - LOWEST
_MOST_PIXELS = 4096  # no DPU takes more channels


@dataclass(frozen=True, eq=False)
class Curve:
    """An exponential of four straight pieces, from int8 to 0..127. It has variants, which the keys take in turn."""

    breakpoints: np.ndarray  # [variants, pieces]: even, since a piece's bias holds half of one
    slope_deltas: np.ndarray  # [variants, pieces]

    @cached_property
    def table(self) -> np.ndarray:
        """[variants, 256]: the result for each input from -128 on."""
        pieces = np.maximum(np.arange(LOWEST, HIGHEST + 1) - self.breakpoints[..., None], 0)
        return shifted_right(np.einsum("vp,vpx->vx", self.slope_deltas, pieces), SLOPE_SHIFT)

    def variants(self, keys: int) -> np.ndarray:
        """The index of the variant that each of so many keys takes."""
        return np.arange(keys) % len(self.breakpoints)


# Least-squares fits to `127 * exp((x - 127) / 32)`. Four pieces are up to 15% off over so wide a range. But the three
# variants bend at different places, so in a sum over many keys their errors cancel.
EXPONENTIAL = Curve(
    np.array([[-80, 44, 88, 112], [-18, 48, 82, 106], [10, 72, 100, 116]]),
    np.array([[2, 17, 38, 50], [4, 16, 24, 54], [10, 28, 35, 36]]),
)
CURVE_PIECES: int = EXPONENTIAL.breakpoints.shape[1]
# Fits to how far the same function exceeds an eighth, and a sixteenth, of 127.
_ABOVE_AN_EIGHTH = Curve(np.array([[60, 70, 90, 110]]), np.array([[15, 14, 25, 48]]))
_ABOVE_A_SIXTEENTH = Curve(np.array([[40, 64, 88, 110]]), np.array([[12, 14, 25, 53]]))


class Band(NamedTuple):
    """One int8 term of the probabilities: the part of each that the finer bands cannot hold, up to 127 steps."""

    position: int
    curve: Curve

    @property
    def bias(self) -> int:
        """What is added to a score less its row's maximum and logarithm, to put the curve's result at `position`."""
        # The curve gives 127 at the input HIGHEST, and the logarithm that is subtracted counts from LOWEST.
        return round(2.0**SCORE_POSITION * math.log(2.0**self.position / HIGHEST)) + HIGHEST + LOWEST


def bands(pixels: int) -> tuple[Band, ...]:
    """The terms that add up to the probabilities of so many keys, the finest first.

    One int8 cannot hold both a probability near 1 and many near `1 / pixels`.
    """
    if pixels <= 4:
        return (Band(7, EXPONENTIAL),)
    if pixels <= 256:
        return Band(11, EXPONENTIAL), Band(7, _ABOVE_A_SIXTEENTH)
    return Band(13, EXPONENTIAL), Band(10, _ABOVE_AN_EIGHTH), Band(7, _ABOVE_AN_EIGHTH)


class Ramps(NamedTuple):
    """The filters of one convolution. Each adds up a row's exponentials, and saturates at another total."""

    weights: np.ndarray  # one for each filter, which all its inputs share
    biases: np.ndarray  # at the position of the result
    shift: int

    def __call__(self, totals: np.ndarray) -> np.ndarray:
        """Each filter's int8 result for each of `totals`, along a new last axis."""
        sums = totals[..., None] * self.weights + (self.biases << self.shift)
        return shifted_right(sums, self.shift)


class Logarithm(NamedTuple):
    """The logarithm of the total of a row's exponentials, as a weighted sum of ramps. It is -128 for one key alone."""

    ramps: tuple[Ramps, ...]
    weights: np.ndarray  # one for each ramp
    bias: int  # at the position of the result

    def __call__(self, totals: np.ndarray) -> np.ndarray:
        """The int8 logarithm of each of `totals`."""
        values = np.concatenate([ramps(totals) for ramps in self.ramps], axis=-1)
        return shifted_right(values @ self.weights + (self.bias << LOGARITHM_SHIFT), LOGARITHM_SHIFT)


def logarithm(pixels: int) -> Logarithm:
    """The logarithm for a row of so many keys. The weights of one convolution span too little for more than 256."""
    return _logarithm((1, 256) if pixels <= 256 else (1, 64, _MOST_PIXELS))


@cache
def _logarithm(limits: tuple[int, ...]) -> Logarithm:
    """Fit a logarithm with a convolution of ramps between each two `limits`, which count keys at the row's maximum."""
    one_key = EXPONENTIAL.table[:, TOP_SCORE - LOWEST].mean()
    all_ramps = tuple(_ramps(one_key * low, one_key * high) for low, high in pairwise(limits))
    totals = np.geomspace(one_key, one_key * limits[-1], 1024).round().astype(int)
    wanted = (_STEPS * np.log(totals / one_key) + LOWEST) * 2**LOGARITHM_SHIFT
    values = np.concatenate([ramps(totals) for ramps in all_ramps], axis=1)
    terms = np.column_stack([np.full(len(totals), 2**LOGARITHM_SHIFT), values])
    # The bias is rounded first, and then each weight in turn, so that those which remain make up for it.
    integers: list[int] = []
    for index in range(terms.shape[1]):
        solution, *_ = np.linalg.lstsq(terms[:, index:], wanted - terms[:, :index] @ integers)
        integers.append(int(np.clip(round(solution[0]), LOWEST, HIGHEST)))
    return Logarithm(all_ramps, np.array(integers[1:]), integers[0])


def _ramps(lowest: float, highest: float) -> Ramps:
    """Ramps that saturate at totals in even ratios above `lowest`, up to `highest`. Each is as steep as int8 allows."""
    ends = np.geomspace(lowest, highest, _RAMPS_AT_ONCE + 1)[1:]
    shift = max(_LEAST_RAMP_SHIFT, math.ceil(math.log2(highest / _RAMP_SPAN)))
    weights = np.minimum(_RAMP_SPAN * 2**shift // ends, HIGHEST).astype(int)
    biases = HIGHEST - np.rint(weights * ends / 2**shift).astype(int)
    return Ramps(weights, biases, shift)
