"""The integer breakpoints and slopes of a piecewise-linear activation, chosen together for its real int8 inputs.

A breakpoint that is rounded alone lifts or lowers the whole function above it, by about as much as rounding the result
does. So the breakpoints around the nearest ones are tried, each set with its own least-squares slopes, rounded by GPTQ.
A channel has only 256 inputs, so each set is judged by its very integers, with the result's own rounding.
"""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from yolo2dpu.calibration.channel_maps import ChannelMap
from yolo2dpu.calibration.ramps import PRIOR_SCALE, point_weights, solve_deltas, tail_sums
from yolo2dpu.calibration.sensitivity.tensors import PixelWeights
from yolo2dpu.common.machine import parallel_map, slices
from yolo2dpu.network.arithmetic import HIGHEST, LOWEST, PIECE_SUM_BIAS_SHIFT, sum_position
from yolo2dpu.network.graph import Layer, PiecewiseLinear
from yolo2dpu.network.loops import compiled, piecewise_linear
from yolo2dpu.network.rewrites.piecewise import SMOOTH_FUNCTIONS

_INPUTS = np.arange(LOWEST, HIGHEST + 1, dtype=np.float64)
_MOVES = 8, 4, 2, 2  # of a breakpoint, which lies on even steps
_NEIGHBOURS = 3  # breakpoints that move at once
_COPIES_MOVES = 16, 8, 4, 8, 4, 2, 4, 2
_CANCELLED_SHARE = 0.7  # below 1, so that each copy stays close by itself too, as a max pool needs
_PRIOR_SHARE = 0.002  # of a channel's weight, spread over values that these images may not have given it
_CHANNELS_AT_ONCE = 32


def input_histogram(inputs: np.ndarray, pixel_weights: PixelWeights) -> np.ndarray:
    """[channels, 256]: the weight of each int8 value in a batch of tensors, by the weights of their pixels."""
    histogram = np.zeros((inputs.shape[-1], len(_INPUTS)), np.float32)
    _add_to_histogram(inputs.reshape(-1, len(histogram)), *pixel_weights, histogram)
    return histogram


@compiled()
def _add_to_histogram(integers: np.ndarray, step: int, weights: np.ndarray, histogram: np.ndarray) -> None:
    """Add every `step`-th pixel's weight to the bin of its value in each channel. `integers` is [pixels, channels]."""
    for index, weight in enumerate(weights):
        for channel in range(integers.shape[1]):
            histogram[channel, integers[index * step, channel] - LOWEST] += weight


def with_best_integers(
    layer: PiecewiseLinear,
    teacher: Layer,
    maps: tuple[ChannelMap, ChannelMap],
    histogram: np.ndarray,
    input_position: int,
) -> PiecewiseLinear:
    """A quantized layer with the integers nearby that best match `teacher` on the inputs that `histogram` counts.

    `maps` are those of the layer's input and of its result. The first breakpoints and the offsets stay.
    """
    input_map, result_map = maps
    arguments = (np.ldexp(_INPUTS, -input_position) - input_map.shifts[:, None]) / _nonzero(input_map.scales)[:, None]
    sums_at = sum_position(layer, input_position)
    wanted = np.ldexp(_activated(teacher, arguments, input_map.originals) * result_map.scales[:, None], sums_at)
    weights = point_weights(histogram, np.exp(-np.abs(arguments) / PRIOR_SCALE) + 1e-30, _PRIOR_SHARE)
    search = _Search(layer, input_position, weights)

    varying = np.flatnonzero(result_map.scales)
    parts = [varying[part] for part in slices(len(varying), _CHANNELS_AT_ONCE)]
    parallel_map(lambda channels: search.improve(channels, wanted[channels], _MOVES), parts)
    _interleave_copies(search, varying, result_map.originals[varying], wanted)
    return replace(
        layer,
        breakpoints=np.ascontiguousarray(np.ldexp(_INPUTS[search.breakpoints.T], -input_position), np.float32),
        slopes=np.ascontiguousarray(search.deltas.cumsum(axis=1).T, np.float32),
    )


def _nonzero(scales: np.ndarray) -> np.ndarray:
    """The scales with 1 in place of a constant channel's 0."""
    return np.where(scales, scales, 1)


def _activated(teacher: Layer, arguments: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """The teacher's activation of [channels, inputs], whose rows are its channels `originals`."""
    if isinstance(teacher, PiecewiseLinear):
        own = teacher.take_outputs(originals)
        values = np.ascontiguousarray(arguments.T, np.float32)[None, :, None]
        return np.asarray(piecewise_linear(own.breakpoints, own.slope_deltas, values)[0, :, 0].T, np.float64, "C")
    assert teacher.activation
    return SMOOTH_FUNCTIONS[teacher.activation.kind].exact(arguments)


class _Search:
    """The integers of one layer's pieces, as they are being improved. Sums are in the units of its products."""

    def __init__(self, layer: PiecewiseLinear, input_position: int, weights: np.ndarray) -> None:
        assert layer.position is not None
        sums_at = sum_position(layer, input_position)
        # Both are [channels, pieces]. A breakpoint is held as its index among the inputs.
        self.breakpoints = np.rint(np.ldexp(layer.breakpoints.T, input_position) - LOWEST).astype(np.int64, order="C")
        highest = len(_INPUTS) - 2 * np.arange(len(layer.breakpoints), 0, -1)  # which leaves room for the later ones
        self.breakpoints = np.minimum(self.breakpoints, highest)
        self.deltas = layer.slope_deltas.T.astype(np.float64, order="C")
        self._offsets = np.ldexp(layer.offsets_or_zeros.astype(np.float64), sums_at)
        self._result_step = 2.0 ** (sums_at - layer.position)
        self._weights = weights
        self._directions = _directions(len(layer.breakpoints))

    def sums(self, channels: np.ndarray) -> np.ndarray:
        """[channels, 256]: those channels' result for each input, rounded as it will be, without their offsets."""
        ramps = np.maximum(_INPUTS - _INPUTS[self.breakpoints[channels]][..., None], 0)
        sums = np.vecmat(self.deltas[channels], ramps)
        offsets = self._offsets[channels, None]
        return np.asarray(np.floor((sums + offsets) / self._result_step + 0.5) * self._result_step - offsets)

    def improve(self, channels: np.ndarray, wanted: np.ndarray, moves: tuple[int, ...]) -> None:
        """Bring those channels' sums nearer to `wanted`, by moving their breakpoints by each of `moves` in turn."""
        changes = np.array(moves)[:, None, None] * self._directions
        _improve(
            channels, wanted, self._weights, self._offsets, self._result_step, changes, self.breakpoints, self.deltas
        )


@cache
def _directions(count: int) -> np.ndarray:
    """[directions, pieces]: the ways to move none of `count` breakpoints, or a few neighbours. The first one stays."""
    every = np.array([(0, *each) for each in product((0, -1, 1), repeat=count - 1)])
    return np.array([each for each in every if len(np.trim_zeros(each)) <= _NEIGHBOURS])


def _interleave_copies(search: _Search, channels: np.ndarray, originals: np.ndarray, wanted: np.ndarray) -> None:
    """Change the pieces of those `channels` that have the same entry of `originals`, so that their errors cancel.

    Their readers take their mean, which can have more pieces than each. The copies take turns to make up for the rest.
    """
    same = originals[:, None] == originals
    is_copied = same.sum(axis=1) > 1
    copied = channels[is_copied]
    others = same[np.ix_(is_copied, is_copied)] & ~np.eye(len(copied), dtype=bool)
    turns = np.tril(others).sum(axis=1)
    for move, turn in product(_COPIES_MOVES, np.unique(turns)):
        errors = search.sums(copied) - wanted[copied]
        moving = copied[turns == turn]
        search.improve(moving, wanted[moving] - _CANCELLED_SHARE * (others[turns == turn] @ errors), (move,))


@compiled()
def _improve(
    channels: np.ndarray,
    wanted: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    result_step: float,
    changes: np.ndarray,
    breakpoints: np.ndarray,
    deltas: np.ndarray,
) -> None:
    """Overwrite the `breakpoints` and `deltas` of `channels` with the best of each round of `changes` in turn.

    `wanted` has a row for each of `channels`, and `changes` is [rounds, candidates, pieces].
    """
    pieces = breakpoints.shape[1]
    work = np.empty((pieces, pieces + 1))
    tried = np.empty(pieces, np.int64)
    solved = np.empty(pieces)
    results = np.empty(len(_INPUTS), np.float32)
    for row, channel in enumerate(channels):
        tails = tail_sums(_INPUTS, weights[channel], wanted[row])
        offset = offsets[channel]
        goal = ((wanted[row] + offset) / result_step).astype(np.float32), weights[channel].astype(np.float32)
        least = _rounded_error(breakpoints[channel], deltas[channel], offset, result_step, goal, results)
        for candidates in changes:
            centre = breakpoints[channel].copy()
            for change in candidates:
                for piece in range(pieces):
                    tried[piece] = centre[piece] + change[piece]
                if not _ascend(tried):
                    continue
                solve_deltas(_INPUTS, tails, tried, True, work, solved)
                error = _rounded_error(tried, solved, offset, result_step, goal, results)
                if error < least and _fit_int8(solved, offset):
                    least = error
                    for piece in range(pieces):
                        breakpoints[channel, piece] = tried[piece]
                        deltas[channel, piece] = solved[piece]


@compiled()
def _ascend(breakpoints: np.ndarray) -> bool:
    """Whether the indices of the breakpoints ascend, and are those of inputs."""
    for piece in range(1, len(breakpoints)):
        if breakpoints[piece] <= breakpoints[piece - 1]:
            return False
    return bool(breakpoints[-1] < len(_INPUTS))


@compiled()
def _fit_int8(deltas: np.ndarray, offset: float) -> bool:
    """Whether int8 holds each slope, each change of slope, and the bias of the pieces' sum."""
    slope = 0.0
    for delta in deltas:
        slope += delta
        if not (abs(delta) <= HIGHEST and abs(slope) <= HIGHEST):
            return False
    return bool(LOWEST <= slope + offset / 2**PIECE_SUM_BIAS_SHIFT <= HIGHEST)


@compiled(approximate=True)
def _rounded_error(
    breakpoints: np.ndarray,
    deltas: np.ndarray,
    offset: float,
    result_step: float,
    goal: tuple[np.ndarray, np.ndarray],
    results: np.ndarray,
) -> float:
    """The weighted squared error of one channel's int8 results. `goal` has each input's wanted result and weight."""
    wanted, weights = goal
    results[:] = offset / result_step + 0.5
    for piece in range(len(breakpoints)):
        delta = np.float32(deltas[piece] / result_step)
        start = np.int32(breakpoints[piece])
        for index in range(len(results)):
            results[index] += delta * np.float32(max(np.int32(np.int32(index) - start), np.int32(0)))
    error = np.float32(0)
    for index in range(len(results)):
        difference = min(max(np.floor(results[index]), np.float32(LOWEST)), np.float32(HIGHEST)) - wanted[index]
        error += weights[index] * difference * difference
    return float(error)
