"""The least-squares fit of each channel's piecewise-linear activation to the values that the channel really sees."""

from dataclasses import replace

import numpy as np

from yolo2dpu.calibration.holdout import split
from yolo2dpu.calibration.ramps import PRIOR_SCALE, point_weights, solve_deltas, tail_sums
from yolo2dpu.calibration.subsampling import pixel_step
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS, Arrays, Checkpoints
from yolo2dpu.common.console import track_each
from yolo2dpu.common.machine import parallel_map, slices
from yolo2dpu.network.graph import PiecewiseLinear
from yolo2dpu.network.loops import compiled
from yolo2dpu.network.model import Model
from yolo2dpu.network.rewrites.piecewise import (
    BREAKPOINTS,
    SMOOTH_FUNCTIONS,
    with_piecewise_activations,
    with_smooth_activations,
)
from yolo2dpu.network.runner import IMAGES_AT_ONCE, sums_runner

_IMAGES = 24
_MOST_PIXELS = 1024  # of one image, that a histogram counts
_PRIOR_SHARE = 5e-4  # of a channel's weight, spread over values that these images may not have given it

# The bins are narrow from -8 to 8, where the activations bend, and wide above.
_BENDS_WITHIN = 8.0
_NARROW_WIDTH = 1 / 16
_NARROW_BINS = 256
_WIDE_WIDTH = 2.0
_WIDE_BINS = 128
_BIN_WIDTHS = np.repeat([_NARROW_WIDTH, _WIDE_WIDTH], [_NARROW_BINS, _WIDE_BINS])
_BIN_CENTRES = _BIN_WIDTHS.cumsum() - _BIN_WIDTHS / 2 - _BENDS_WITHIN
_PRIOR = _BIN_WIDTHS * np.exp(-np.abs(_BIN_CENTRES) / PRIOR_SCALE)

# Breakpoints to start from, besides the layer's own, by their number.
_OTHER_STARTS: dict[int, list[tuple[float, ...]]] = {
    4: [(-5.0, -1.0, 0.0, 0.9), (-6.0, -1.1, -0.2, 0.7), (-4.5, -0.8, 0.2, 1.2), (-6.0, -1.5, -0.6, 0.4)],
    6: [(-6.0, -3.8, -1.2, -0.3, 0.5, 1.3), (-6.0, -4.0, -1.1, 0.0, 1.0, 4.5)],
    8: [(-6.0, -3.8, -1.6, -1.0, -0.4, 0.2, 0.8, 1.5)],
}
_MOVES = 8, 4, 2, 1  # of a breakpoint, in bins
_LOWEST_BREAKPOINT = -6.5  # the input's 8 bits must reach down to it
# Within these limits, breakpoints and slopes survive rounding.
_SHORTEST_PIECE = 4  # bins
_LARGEST_SLOPE_DELTA = 0.9


def with_fitted_activations(
    model: Model, images: np.ndarray, seed: int, checkpoints: Checkpoints = NO_CHECKPOINTS
) -> Model:
    """Replace each smooth activation by a piecewise-linear one that is fitted to each channel's values on `images`."""
    model = with_piecewise_activations(model)
    layers = [layer for layer in model.graph.piecewise if layer.approximates]
    training = images[split(len(images), seed).training[:_IMAGES]]
    histograms = checkpoints.remember("histograms", lambda: _input_histograms(model, layers, training))
    fitted = parallel_map(lambda layer: _fit_layer(layer, histograms[layer.name]), layers)
    return model.with_graph(model.graph.replacing(fitted))


def _input_histograms(model: Model, layers: list[PiecewiseLinear], images: np.ndarray) -> Arrays:
    """The histogram of what each of `layers` reads in the original network, as [channels, bins], by its name."""
    run = sums_runner(with_smooth_activations(model.graph), [layer.inputs[0] for layer in layers])
    histograms = [np.zeros((layer.slopes.shape[1], len(_BIN_CENTRES)), np.int64) for layer in layers]

    def count(histogram: np.ndarray, *tensors: np.ndarray) -> None:
        """Add one layer's input for some images to its histogram."""
        for values in tensors:
            pixels = values.reshape(-1, len(histogram))
            _add_to_histogram(pixels, pixel_step(len(pixels), values.shape[-2], _MOST_PIXELS), histogram)

    for part in track_each(slices(len(images), IMAGES_AT_ONCE), "fitting activations"):
        parallel_map(lambda each: count(*each), zip(histograms, *parallel_map(run, images[part]), strict=True))
    return {layer.name: histogram for layer, histogram in zip(layers, histograms, strict=True)}


@compiled()
def _add_to_histogram(values: np.ndarray, step: int, histogram: np.ndarray) -> None:
    """Count the values of every `step`-th pixel in their channels' bins. `values` is [pixels, channels]."""
    for pixel in range(0, values.shape[0], step):
        for channel in range(values.shape[1]):
            value = values[pixel, channel]
            narrow = (value + _BENDS_WITHIN) / _NARROW_WIDTH
            wide = _NARROW_BINS + (value - _BENDS_WITHIN) / _WIDE_WIDTH
            place = min(narrow, wide, histogram.shape[1] - 1.0)
            histogram[channel, int(place) if place > 0 else 0] += 1


def _fit_layer(layer: PiecewiseLinear, histogram: np.ndarray) -> PiecewiseLinear:
    """Fit each channel's pieces to the smooth activation by weighted least squares, from the best of a few starts."""
    assert layer.approximates
    wanted = SMOOTH_FUNCTIONS[layer.approximates].exact(_BIN_CENTRES)
    count = len(layer.breakpoints)
    starts = np.searchsorted(_BIN_CENTRES, [BREAKPOINTS[count], *_OTHER_STARTS[count]])
    breakpoints = layer.breakpoints.T.astype(np.float64, order="C")
    deltas = layer.slope_deltas.T.astype(np.float64, order="C")
    _search(_BIN_CENTRES, point_weights(histogram, _PRIOR, _PRIOR_SHARE), wanted, starts, breakpoints, deltas)
    return replace(
        layer,
        breakpoints=np.ascontiguousarray(breakpoints.T, np.float32),
        slopes=np.ascontiguousarray(deltas.cumsum(axis=1).T, np.float32),
    )


@compiled()
def _search(
    points: np.ndarray,
    weights: np.ndarray,
    wanted: np.ndarray,
    starts: np.ndarray,
    best_breakpoints: np.ndarray,
    best_deltas: np.ndarray,
) -> None:
    """Overwrite each channel's row of the last two arrays with the best pieces that descent from a start finds."""
    work = np.empty((starts.shape[1], starts.shape[1] + 1))
    deltas = np.empty(starts.shape[1])
    for channel in range(len(weights)):
        tails = tail_sums(points, weights[channel], wanted)
        least = np.inf
        for start in starts:
            breakpoints = start.copy()
            _descend(points, tails, breakpoints, work, deltas)
            error = _error(points, tails, breakpoints, work, deltas)
            if error < least:
                least = error
                for piece in range(len(deltas)):
                    best_breakpoints[channel, piece] = points[breakpoints[piece]]
                    best_deltas[channel, piece] = deltas[piece]


@compiled()
def _descend(
    points: np.ndarray, tails: np.ndarray, breakpoints: np.ndarray, work: np.ndarray, deltas: np.ndarray
) -> None:
    """Move one of `breakpoints` at a time, in place and by ever shorter moves, for as long as that lowers the error."""
    least = _error(points, tails, breakpoints, work, deltas)
    for move in _MOVES:
        has_moved = True
        while has_moved:
            has_moved = False
            for piece in range(len(breakpoints)):
                for change in -move, move:
                    breakpoints[piece] += change
                    error = _error(points, tails, breakpoints, work, deltas)
                    if error < least:
                        least = error
                        has_moved = True
                    else:
                        breakpoints[piece] -= change


@compiled()
def _error(
    points: np.ndarray, tails: np.ndarray, breakpoints: np.ndarray, work: np.ndarray, deltas: np.ndarray
) -> float:
    """The error of `solve_deltas`, or infinity unless the pieces start below zero, and are long and gentle enough."""
    if not _LOWEST_BREAKPOINT <= points[breakpoints[0]] < 0 or breakpoints[-1] >= _NARROW_BINS:
        return np.inf
    for piece in range(1, len(breakpoints)):
        if breakpoints[piece] - breakpoints[piece - 1] < _SHORTEST_PIECE:
            return np.inf
    error = solve_deltas(points, tails, breakpoints, False, work, deltas)
    for delta in deltas:
        if not abs(delta) < _LARGEST_SLOPE_DELTA:
            return np.inf
    return error
