"""Fitting each channel's curve to the values that it really sees, where they matter to the detections."""

from dataclasses import replace

import numpy as np

from yolo2dpu.calibration.holdout import split
from yolo2dpu.calibration.sensitivity.hooks import Hook, measure
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS, Arrays, Checkpoints
from yolo2dpu.network.differentiable import activate
from yolo2dpu.network.graph import Activation, PiecewiseLinear
from yolo2dpu.network.loops import kernel
from yolo2dpu.network.model import Model
from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations

_IMAGES = 48
_LOWEST, _STEP, _BINS = -8.0, 0.125, 256
_VALUES = (_LOWEST + _STEP * (np.arange(_BINS) + 0.5)).astype(np.float32)
_UNSEEN = 0.01  # of a channel's weight, spread over values that these images did not give it
_UNIFORM = 0.2
_STARTS = (-5.0, -1.0, 0.0, 0.9), (-4.5, -1.0, -0.4, 0.3)  # besides the general curve's knees
_ITERATIONS = 20


def with_fitted_activations(
    model: Model, images: np.ndarray, seed: int, checkpoints: Checkpoints = NO_CHECKPOINTS
) -> Model:
    """Replace each smooth activation by a piecewise-linear one that is fitted to each channel's values on `images`."""
    model = with_piecewise_activations(model)
    layers = model.graph.piecewise
    learning = images[split(len(images), seed)[0][:_IMAGES]]
    masses = checkpoints.remember("histograms", lambda: _histograms(model, layers, learning, seed))
    return model.with_graph(model.graph.replacing(_fitted(layer, masses[layer.inputs[0]]) for layer in layers))


def _histograms(model: Model, layers: list[PiecewiseLinear], images: np.ndarray, seed: int) -> Arrays:
    """[channels, bins] for the input of each of `layers`, with pixels weighted as the refit weighs them."""
    masses = {layer.inputs[0]: np.zeros((layer.slopes.shape[1], _BINS), np.float32) for layer in layers}

    def add(name: str, _: slice, values: np.ndarray, gradients: np.ndarray) -> None:
        stakes = np.sqrt(np.einsum("ipc,ipc->ip", gradients, gradients)).ravel()
        weights = (1 - _UNIFORM) * stakes / (stakes.mean() + 1e-30) + _UNIFORM
        _tally(values.reshape(len(weights), -1), weights, masses[name])

    return measure(model, images, seed, (Hook(list(masses), add, len(images)), masses))


@kernel()
def _tally(values: np.ndarray, weights: np.ndarray, masses: np.ndarray) -> None:
    for pixel in range(values.shape[0]):
        for channel in range(values.shape[1]):
            place = min(max((values[pixel, channel] - _LOWEST) / _STEP, 0.0), _BINS - 1.0)
            masses[channel, int(place) if place == place else 0] += weights[pixel]


def _fitted(layer: PiecewiseLinear, masses: np.ndarray) -> PiecewiseLinear:
    """Fit each channel's pieces to the smooth activation by weighted least squares, from the best of a few starts."""
    if layer.approximates is None:
        return layer
    wanted = np.asarray(activate(Activation(layer.approximates, layer.name), _VALUES))
    prior = np.exp(-np.abs(_VALUES) / 4)
    masses = masses / masses.sum(axis=1, keepdims=True) + _UNSEEN * prior / prior.sum()
    general = layer.breakpoints.T
    starts = [np.broadcast_to(start, general.shape) for start in (general, *_STARTS)]
    fits = [_descend(start, layer.slope_deltas.T, masses, wanted) for start in starts]
    errors, breakpoints, deltas = (np.array(part) for part in zip(*fits, strict=True))
    best = errors.argmin(axis=0), np.arange(len(masses))
    slopes = deltas[best].cumsum(axis=1).T
    return replace(layer, breakpoints=np.ascontiguousarray(breakpoints[best].T), slopes=np.ascontiguousarray(slopes))


def _descend(knees: np.ndarray, changes: np.ndarray, masses: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, ...]:
    """Levenberg-Marquardt for all channels at once. Returns each one's error, knees and changes of slope."""

    def residuals(unknowns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        pieces = np.maximum(_VALUES - unknowns[:, :4, None], 0)
        misses = wanted - (unknowns[:, None, 4:] @ pieces)[:, 0]
        return pieces, misses, (masses * misses**2).sum(axis=1)

    unknowns, damping = np.hstack([knees, changes]).astype(np.float32), np.full(len(masses), 1e-3, np.float32)
    pieces, misses, errors = residuals(unknowns)
    for _ in range(_ITERATIONS):
        jacobian = np.hstack([-unknowns[:, 4:, None] * (pieces > 0), pieces])
        weighted = jacobian * masses[:, None]
        normal = (weighted @ jacobian.mT).astype(np.float64)
        normal += (damping[:, None] * np.einsum("cii->ci", normal) + 1e-9)[:, None] * np.eye(8)
        trial = (unknowns + np.linalg.solve(normal, weighted @ misses[..., None])[..., 0]).astype(np.float32)
        tried = residuals(trial)
        # In order and gently bent, so that the knees and slopes survive rounding.
        tame = (np.diff(trial[:, :4]) > 0.2).all(axis=1) & (np.abs(trial[:, 4:]) < 0.9).all(axis=1)
        better = (tried[2] < errors) & tame & (trial[:, 0] > _LOWEST) & (trial[:, 0] < 0)
        for kept, new in zip((unknowns, pieces, misses, errors), (trial, *tried), strict=True):
            kept[better] = new[better]
        damping *= np.where(better, 0.3, 6).astype(np.float32)
    return errors, unknowns[:, :4], unknowns[:, 4:]
