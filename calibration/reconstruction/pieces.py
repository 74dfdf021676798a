"""The integer breakpoints and slopes of a piecewise-linear activation, chosen together for its real int8 inputs.

A breakpoint that is rounded alone lifts or lowers the whole function above it, by about as much as rounding the result
does. So the breakpoints around the nearest ones are tried, each set with its own least-squares slopes, rounded by GPTQ.
"""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from yolo2dpu.calibration.reconstruction.gptq import round_solution
from yolo2dpu.calibration.reconstruction.least_squares import Solution
from yolo2dpu.calibration.smooth import SmoothActivation
from yolo2dpu.network.arithmetic import HIGHEST, LOWEST
from yolo2dpu.network.graph import PiecewiseLinear
from yolo2dpu.network.loops import compiled

_INPUTS = np.arange(LOWEST, HIGHEST + 1)
_LEAST_MOVE = 2  # of a breakpoint, which lies on even steps
_COPIES_MOVES = 16, 8, 4, 8, 4, 2, 4, 2
_CANCELLED_SHARE = 0.9  # below 1, so that each copy stays close by itself too, as a max pool needs
_PRIOR_SHARE = 0.02  # of a channel's weight, spread over values that these images may not have given it
_PRIOR_SCALE = 4  # of that Laplace distribution, in the smooth activation's own units
_RIDGE = 1e-4  # toward the slopes that the layer has, which settles those of a piece that gets no input


class _Pieces(NamedTuple):
    """Some channels' functions in integers, each field as [channels, pieces]."""

    breakpoints: np.ndarray  # in steps of the input
    deltas: np.ndarray  # the changes of slope

    def take(self, channels: np.ndarray) -> "_Pieces":
        """The functions of only those channels."""
        return _Pieces(self.breakpoints[channels], self.deltas[channels])

    def results(self) -> np.ndarray:
        """[channels, 256]: each function's unrounded result for each input."""
        return np.asarray(np.vecmat(self.deltas, np.maximum(_INPUTS - self.breakpoints[..., None], 0)))


def input_histogram(inputs: list[np.ndarray], pixel_weights: np.ndarray) -> np.ndarray:
    """[channels, 256]: the weight of each int8 value in some images' tensors, by the weights of their pixels."""
    channels = inputs[0].shape[-1]
    histogram = np.zeros((channels, len(_INPUTS)), np.float32)
    for integers, weights in zip(inputs, pixel_weights, strict=True):
        _add_to_histogram(integers.reshape(-1, channels), weights.ravel(), histogram)
    return histogram


@compiled()
def _add_to_histogram(integers: np.ndarray, weights: np.ndarray, histogram: np.ndarray) -> None:
    """Add each pixel's weight to the bin of its value in each channel. `integers` is [pixels, channels]."""
    for pixel in range(integers.shape[0]):
        for channel in range(integers.shape[1]):
            histogram[channel, integers[pixel, channel] - LOWEST] += weights[pixel]


def with_best_integers(
    layer: PiecewiseLinear, smooth: SmoothActivation, histogram: np.ndarray, input_position: int
) -> PiecewiseLinear:
    """A quantized layer with the integers nearby that best match `smooth` on the inputs that `histogram` counts."""
    assert layer.weights_position is not None
    inputs = np.ldexp(np.broadcast_to(_INPUTS[:, None], histogram.T.shape), -input_position).astype(np.float32)
    results = np.asarray(smooth(inputs[None, None]), np.float64)[0, 0]
    wanted = np.ldexp(results.T, input_position + layer.weights_position)
    prior = np.exp(-np.abs(smooth.arguments(inputs).T) / _PRIOR_SCALE) + 1e-30
    weights = _normalized(histogram.astype(np.float64)) + _PRIOR_SHARE * _normalized(prior)

    breakpoints = np.rint(np.ldexp(layer.breakpoints.T, input_position)).astype(int)
    pieces = _best_nearby(_Pieces(breakpoints, layer.slope_deltas.T.astype(float)), weights, wanted, _LEAST_MOVE)
    _interleave_copies(pieces, smooth.originals, weights, wanted)
    return replace(
        layer,
        breakpoints=np.ascontiguousarray(np.ldexp(pieces.breakpoints.T, -input_position), np.float32),
        slopes=np.ascontiguousarray(pieces.deltas.cumsum(axis=1).T, np.float32),
    )


def _best_nearby(pieces: _Pieces, weights: np.ndarray, wanted: np.ndarray, move: int) -> _Pieces:
    """Each channel's best pieces, among those whose breakpoints are its own or `move` steps from them.

    `weights` and `wanted` are [channels, 256], for each input.
    """
    # These arrays are [channels, candidates, pieces]. The first candidate is the pieces as they are.
    moves = np.array(list(product((0, -move, move), repeat=pieces.breakpoints.shape[1])))
    breakpoints = np.sort((pieces.breakpoints[:, None] + moves).clip(LOWEST, HIGHEST - 1), axis=-1)
    gram, correlation = _normal_equations(breakpoints, weights, wanted)
    deltas = _rounded_solutions(gram, correlation, pieces.deltas[:, None])
    deltas[:, 0] = pieces.deltas

    errors = np.einsum("cni,cni->cn", deltas, np.matvec(gram, deltas) - 2 * correlation)
    errors[np.maximum(np.abs(deltas.cumsum(axis=-1)), np.abs(deltas)).max(axis=-1) > HIGHEST] = np.inf
    best = np.arange(len(errors)), errors.argmin(axis=1)
    return _Pieces(breakpoints[best], deltas[best])


def _interleave_copies(pieces: _Pieces, originals: np.ndarray, weights: np.ndarray, wanted: np.ndarray) -> None:
    """Change the pieces of channels with the same entry of `originals`, in place, so that their errors cancel.

    Their readers take their mean, which can have more pieces than each. The copies take turns to make up for the rest.
    """
    same = originals[:, None] == originals
    copied = np.flatnonzero(same.sum(axis=1) > 1)
    others = same[np.ix_(copied, copied)] & ~np.eye(len(copied), dtype=bool)
    turns = np.tril(others).sum(axis=1)
    for move, turn in product(_COPIES_MOVES, np.unique(turns)):
        errors = pieces.take(copied).results() - wanted[copied]
        channels = copied[turns == turn]
        target = wanted[channels] - _CANCELLED_SHARE * (others[turns == turn] @ errors)
        better = _best_nearby(pieces.take(channels), weights[channels], target, move)
        pieces.breakpoints[channels] = better.breakpoints
        pieces.deltas[channels] = better.deltas


def _normalized(weights: np.ndarray) -> np.ndarray:
    """The weights with each row scaled to a sum of 1."""
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _normal_equations(
    breakpoints: np.ndarray, weights: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's Gram matrix of the ramps `relu(x - breakpoint)`, and their correlations with `wanted`.

    A product of two ramps is a polynomial above the later breakpoint, so sums of powers from there up give them all.
    """

    def sums_from(starts: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """Each channel's weighted sums of `terms`, over the inputs from each of its `starts` up."""
        tails = (weights * terms)[:, ::-1].cumsum(axis=1)[:, ::-1]
        return np.take_along_axis(tails, starts.reshape(len(starts), -1) - LOWEST, axis=1).reshape(starts.shape)

    first = breakpoints[..., :, None]
    second = breakpoints[..., None, :]
    later = np.maximum(first, second)
    zeroth_powers, first_powers, second_powers = (sums_from(later, _INPUTS**power) for power in range(3))
    gram = second_powers - (first + second) * first_powers + first * second * zeroth_powers
    correlation = sums_from(breakpoints, wanted * _INPUTS) - breakpoints * sums_from(breakpoints, wanted)
    return gram, correlation


def _rounded_solutions(gram: np.ndarray, correlation: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The integer changes of slope that nearly solve each candidate's normal equations, damped toward `start`."""
    pieces = gram.shape[-1]
    damped = (gram + _RIDGE * np.eye(pieces)).reshape(-1, pieces, pieces)
    best = np.linalg.solve(damped, (correlation + _RIDGE * start).reshape(-1, pieces, 1))
    # The last is rounded first, so the first piece, which the most inputs reach, makes up for all the others.
    solution = Solution(best, np.linalg.cholesky(damped, upper=True), np.arange(pieces))
    return round_solution(solution, np.ones(pieces)).reshape(correlation.shape)
