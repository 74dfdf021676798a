"""The integer breakpoints and slopes of a piecewise-linear activation, chosen together for its real int8 inputs.

A breakpoint that is rounded alone lifts or lowers the whole function above it, by about as much as rounding the result
does. So the breakpoints around the nearest ones are tried, each set with its own least-squares slopes, rounded by GPTQ.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from yolo2dpu.calibration.reconstruction.gptq import round_solution
from yolo2dpu.calibration.reconstruction.least_squares import Solution
from yolo2dpu.calibration.smooth import SmoothActivation
from yolo2dpu.network.arithmetic import HIGHEST, LOWEST
from yolo2dpu.network.graph import PiecewiseLinear
from yolo2dpu.network.loops import compiled

_INPUTS = np.arange(LOWEST, HIGHEST + 1)
_MOVES = 0, -2, 2  # of a breakpoint, which lies on even steps
_PRIOR_SHARE = 0.02  # of a channel's weight, spread over values that these images may not have given it
_PRIOR_SCALE = 4  # of that Laplace distribution, in the smooth activation's own units
_RIDGE = 1e-4  # toward the slopes that the layer has, which settles those of a piece that gets no input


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

    # From here on, arrays are [channels, candidates, pieces]. The first candidate has the layer's own breakpoints.
    own = np.rint(np.ldexp(layer.breakpoints.T, input_position)).astype(int)
    moves = np.array(list(product(_MOVES, repeat=own.shape[1])))
    breakpoints = np.sort((own[:, None] + moves).clip(LOWEST, HIGHEST - 1), axis=-1)
    gram, correlation = _normal_equations(breakpoints, weights, wanted)
    own_deltas = layer.slope_deltas.T[:, None]
    deltas = _rounded_solutions(gram, correlation, own_deltas)
    deltas[:, :1] = own_deltas  # so that the layer as it is stays a candidate

    slopes = deltas.cumsum(axis=-1)
    errors = np.einsum("cni,cni->cn", deltas, np.matvec(gram, deltas) - 2 * correlation)
    errors[np.maximum(np.abs(slopes), np.abs(deltas)).max(axis=-1) > HIGHEST] = np.inf
    best = np.arange(len(own)), errors.argmin(axis=1)
    return replace(
        layer,
        breakpoints=np.ascontiguousarray(np.ldexp(breakpoints[best].T, -input_position), np.float32),
        slopes=np.ascontiguousarray(slopes[best].T, np.float32),
    )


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
