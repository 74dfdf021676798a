"""The least-squares fit of each channel's piecewise-linear activation to the values that the channel really sees.

The values are gathered in a histogram, in which a pixel weighs more the more sensitive the detections are to it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yolo2dpu.calibration.holdout import split
from yolo2dpu.calibration.sensitivity.hooks import Observer, observe
from yolo2dpu.calibration.sensitivity.tensors import pixel_weights
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS, Arrays, Checkpoints
from yolo2dpu.network.differentiable import activate
from yolo2dpu.network.graph import Activation, PiecewiseLinear
from yolo2dpu.network.loops import compiled
from yolo2dpu.network.model import Model
from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations

_IMAGES = 48
_LOWEST_VALUE = -8.0
_BIN_WIDTH = 0.125
_BINS = 256
_BIN_CENTRES = (_LOWEST_VALUE + _BIN_WIDTH * (np.arange(_BINS) + 0.5)).astype(np.float32)
_PRIOR_SHARE = 0.01  # of a channel's weight, spread over values that these images may not have given it
_PRIOR_SCALE = 4  # of that Laplace distribution

_PIECES = 4
# Breakpoints to start from, besides the layer's own.
_OTHER_STARTS = (-5.0, -1.0, 0.0, 0.9), (-6.0, -1.1, -0.2, 0.7), (-4.5, -0.8, 0.2, 1.2)
_ITERATIONS = 14
_FIRST_DAMPING = 1e-3
_DAMPING_AFTER_SUCCESS = 0.3  # factors
_DAMPING_AFTER_FAILURE = 6
# Within these limits, breakpoints and slopes survive rounding.
_SHORTEST_PIECE = 0.2
_LARGEST_SLOPE_DELTA = 0.9


class _Fit(NamedTuple):
    """A piecewise-linear function for each channel, and how well it matches the smooth activation."""

    parameters: np.ndarray  # [channels, 2 * pieces]: the breakpoints, and then the slope deltas
    ramps: np.ndarray  # [channels, pieces, bins]: relu(x - breakpoint)
    residuals: np.ndarray  # [channels, bins]
    errors: np.ndarray  # [channels]: the weighted sum of the squared residuals


def with_fitted_activations(
    model: Model, images: np.ndarray, seed: int, checkpoints: Checkpoints = NO_CHECKPOINTS
) -> Model:
    """Replace each smooth activation by a piecewise-linear one that is fitted to each channel's values on `images`."""
    model = with_piecewise_activations(model)
    layers = model.graph.piecewise
    training = images[split(len(images), seed).training[:_IMAGES]]
    histograms = checkpoints.remember("histograms", lambda: _input_histograms(model, layers, training, seed))
    fitted = [_fit_layer(layer, histograms[layer.inputs[0]]) for layer in layers]
    return model.with_graph(model.graph.replacing(fitted))


def _input_histograms(model: Model, layers: list[PiecewiseLinear], images: np.ndarray, seed: int) -> Arrays:
    """The weighted histogram of the tensor that each of `layers` reads, as [channels, bins], by that tensor's name."""
    histograms = {layer.inputs[0]: np.zeros((layer.slopes.shape[1], _BINS), np.float32) for layer in layers}

    def hook(name: str, _: slice, values: np.ndarray, gradients: np.ndarray) -> None:
        """Add some images' values to a tensor's histogram, with each pixel weighted by its gradient's length."""
        weights = pixel_weights(np.einsum("ipc,ipc->ip", gradients, gradients).ravel())
        _add_to_histogram(values.reshape(len(weights), -1), weights, histograms[name])

    return observe(model, images, seed, Observer(list(histograms), hook, len(images), histograms))


@compiled()
def _add_to_histogram(values: np.ndarray, weights: np.ndarray, histogram: np.ndarray) -> None:
    """Add each pixel's weight to the bin of its value in each channel. `values` is [pixels, channels]."""
    for pixel in range(values.shape[0]):
        for channel in range(values.shape[1]):
            place = min(max((values[pixel, channel] - _LOWEST_VALUE) / _BIN_WIDTH, 0.0), _BINS - 1.0)
            histogram[channel, 0 if np.isnan(place) else int(place)] += weights[pixel]


def _fit_layer(layer: PiecewiseLinear, histogram: np.ndarray) -> PiecewiseLinear:
    """Fit each channel's pieces to the smooth activation by weighted least squares, from the best of a few starts."""
    if layer.approximates is None:
        return layer
    wanted = np.asarray(activate(Activation(layer.approximates, layer.name), _BIN_CENTRES))
    prior = np.exp(-np.abs(_BIN_CENTRES) / _PRIOR_SCALE)
    weights = histogram / histogram.sum(axis=1, keepdims=True) + _PRIOR_SHARE * prior / prior.sum()

    own = np.hstack([layer.breakpoints.T, layer.slope_deltas.T])
    others = [_with_best_slopes(np.array(breakpoints), prior, wanted) for breakpoints in _OTHER_STARTS]
    parameters = []
    errors = []
    for start in (own, *others):
        fit = _levenberg_marquardt(np.broadcast_to(start, own.shape).astype(np.float32), weights, wanted)
        parameters.append(fit.parameters)
        errors.append(fit.errors)

    best = np.array(parameters)[np.argmin(errors, axis=0), np.arange(len(weights))]
    slopes = best[:, _PIECES:].cumsum(axis=1)
    return replace(layer, breakpoints=np.ascontiguousarray(best[:, :_PIECES].T), slopes=np.ascontiguousarray(slopes.T))


def _with_best_slopes(breakpoints: np.ndarray, weights: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The parameters of the function with those breakpoints that is nearest to `wanted`, by the bins' `weights`."""
    roots = np.sqrt(weights)
    ramps = np.maximum(_BIN_CENTRES - breakpoints[:, None], 0)
    deltas, *_ = np.linalg.lstsq((ramps * roots).T, wanted * roots)
    return np.concatenate([breakpoints, deltas])


def _levenberg_marquardt(start: np.ndarray, weights: np.ndarray, wanted: np.ndarray) -> _Fit:
    """Minimise the weighted squared distance to `wanted` from the parameters `start`, for all channels at once.

    Each channel has its own damping, and takes a step only if that lowers its error and can be quantized.
    """
    fit = _evaluate(start, weights, wanted)
    damping = np.full(len(weights), _FIRST_DAMPING, np.float32)
    for _ in range(_ITERATIONS):
        trial = _evaluate(_damped_step(fit, weights, damping), weights, wanted)
        accepted = (trial.errors < fit.errors) & _can_be_quantized(trial.parameters)
        for current, tried in zip(fit, trial, strict=True):
            current[accepted] = tried[accepted]
        damping *= np.where(accepted, _DAMPING_AFTER_SUCCESS, _DAMPING_AFTER_FAILURE).astype(np.float32)
    return fit


def _evaluate(parameters: np.ndarray, weights: np.ndarray, wanted: np.ndarray) -> _Fit:
    """Compare each channel's piecewise-linear function with `wanted`, the smooth activation at the bins' centres."""
    ramps = np.maximum(_BIN_CENTRES - parameters[:, :_PIECES, None], 0)
    residuals = wanted - (parameters[:, None, _PIECES:] @ ramps)[:, 0]
    return _Fit(parameters, ramps, residuals, (weights * residuals**2).sum(axis=1))


def _damped_step(fit: _Fit, weights: np.ndarray, damping: np.ndarray) -> np.ndarray:
    """Each channel's parameters after one Gauss-Newton step, with the diagonal raised by the share `damping`."""
    by_breakpoints = np.where(fit.ramps > 0, -fit.parameters[:, _PIECES:, None], 0)
    jacobian = np.hstack([by_breakpoints, fit.ramps])
    weighted = jacobian * weights[:, None]
    normal = (weighted @ jacobian.mT).astype(np.float64)
    diagonal = np.einsum("cii->ci", normal)
    normal += (damping[:, None] * diagonal + 1e-9)[:, None] * np.eye(2 * _PIECES)
    change = np.linalg.solve(normal, weighted @ fit.residuals[..., None])[..., 0]
    return np.asarray((fit.parameters + change).astype(np.float32))


def _can_be_quantized(parameters: np.ndarray) -> np.ndarray:
    """For each channel, whether its breakpoints ascend well apart from below zero, and no slope delta is large."""
    breakpoints = parameters[:, :_PIECES]
    apart = (np.diff(breakpoints) > _SHORTEST_PIECE).all(axis=1)
    gentle = (np.abs(parameters[:, _PIECES:]) < _LARGEST_SLOPE_DELTA).all(axis=1)
    in_range = (breakpoints[:, 0] > _LOWEST_VALUE) & (breakpoints[:, 0] < 0)
    return np.asarray(apart & gentle & in_range)
