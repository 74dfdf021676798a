"""The optimizer of transfer learning: Muon (Jordan et al., 2024) for most convolutions, and Adam for the rest.

Muon makes a layer's step equally large in every direction that the gradient has. Without batch norms, a few
directions would take nearly all of Adam's step, and limit its rate.
"""

import math
from typing import NamedTuple

import numpy as np

from yolo2dpu.network.graph import Conv
from yolo2dpu.training.backprop.network import Filters

_BETA1 = 0.9
_BETA2 = 0.99
_EPSILON = 1e-20

_LEAST_FAN_IN = 100  # a filter with fewer weights learns no faster than one with so many
_BIAS_RATE = 1 / 7  # as a share of a layer's
_LEAST_UNIT = np.float32(0.1)  # as a share of the layer's mean

_BLOCK = 64  # filters that are orthogonalized together. The cost of a weight grows with their number
_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315
_ITERATIONS = 5
_STEP_RMS = 0.22  # about that of Adam's steps


class Rates(NamedTuple):
    """How fast a convolution learns, at the peak of the schedule."""

    rate: float  # before it is divided by the root of the number of weights in a filter
    decay: float = 0  # the share of the way back to its initial parameters that it goes in a step


class LayerOptimizer:
    """The optimizer of one convolution. It replaces its arrays at each step, and so never changes one."""

    def __init__(self, conv: Conv, is_output: bool, rates: Rates) -> None:
        initial = Filters.of(conv)
        self.variable = np.vstack(initial)  # the weights, with the bias as their last row
        self._initial = self.variable
        self._decay = rates.decay
        self._is_adam = is_output or conv.per_channel
        self.moments = [np.zeros_like(self.variable) for _ in range(2 if self._is_adam else 1)]
        fan_in = len(initial.weights)
        self._rates = np.full_like(self.variable, rates.rate * _BIAS_RATE)
        self._rates[:-1] = rates.rate * filter_units(conv, is_output) / math.sqrt(max(fan_in, _LEAST_FAN_IN))

    @property
    def filters(self) -> Filters:
        """The present weights and bias."""
        return Filters(self.variable[:-1], self.variable[-1])

    def update(self, gradients: Filters, step: int, rate_factor: float) -> None:
        """Take step number `step`, counted from 1, at `rate_factor` times the peak rates."""
        gradient = np.vstack(gradients) * self._rates
        momentum = _BETA1 * self.moments[0] + (1 - _BETA1) * gradient
        if self._is_adam:
            squares = _BETA2 * self.moments[1] + (1 - _BETA2) * np.square(gradient)
            self.moments = [momentum, squares]
            direction = momentum / (1 - _BETA1**step) / (np.sqrt(squares / (1 - _BETA2**step)) + _EPSILON)
        else:
            self.moments = [momentum]
            direction = orthogonalized(_BETA1 * momentum + (1 - _BETA1) * gradient)  # Nesterov's momentum
        change = self._rates * direction + self._decay * (self.variable - self._initial)
        self.variable = self.variable - float(rate_factor) * change


def orthogonalized(gradient: np.ndarray) -> np.ndarray:
    """A gradient of [inputs, filters] with the singular values of each block of filters made about equal."""
    blocks = np.array_split(gradient, math.ceil(gradient.shape[1] / _BLOCK), axis=1)
    result = np.hstack([_newton_schulz(block) for block in blocks])
    return np.asarray(result * (_STEP_RMS * math.sqrt(result.size) / (np.linalg.norm(result) + _EPSILON)))


def _newton_schulz(matrix: np.ndarray) -> np.ndarray:
    """A matrix with its singular values brought near to 1, by matrix products alone."""
    if matrix.shape[0] < matrix.shape[1]:
        return np.transpose(_newton_schulz(matrix.T))
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (np.linalg.norm(matrix) + _EPSILON)
    linear_term = linear * np.eye(matrix.shape[1], dtype=np.float32)
    for _ in range(_ITERATIONS):
        gram = matrix.T @ matrix
        matrix = matrix @ (linear_term + cubic * gram + quintic * (gram @ gram))
    return np.asarray(matrix)


def filter_units(conv: Conv, is_output: bool) -> np.ndarray:
    """The unit in which each filter's weights learn: about their root mean square, or 1 in an output's layer.

    The batch norms are folded away, so nothing else evens out filters of different sizes.
    """
    sizes = np.sqrt(np.square(conv.weights).mean(axis=(0, 1, 2)))
    if is_output:
        return np.ones(len(sizes), sizes.dtype)
    return np.asarray(sizes + _LEAST_UNIT * sizes.mean() + np.float32(1e-6))
