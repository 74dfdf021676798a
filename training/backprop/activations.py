"""Activations, each with its bias and its slope in one compiled pass over [channels, pixels], and rounding."""

from typing import assert_never

import numpy as np

from yolo2dpu.network.graph import Activation
from yolo2dpu.network.loops import compiled

LEAST_VARIANCE = 1e-12  # of a channel that is rounded

_ZERO = np.float32(0)
_ONE = np.float32(1)
_TWO = np.float32(2)
_THREE = np.float32(3)
_SIX = np.float32(6)
_SATURATED = np.float32(20)  # beyond it, a sigmoid is 0 or 1 in float32
_SQUARINGS = 5
_TAYLOR = tuple(np.float32(1 / factorial) for factorial in (120, 24, 6, 2, 1, 1))


def activate(activation: Activation, sums: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Add `bias` to `sums` and apply an activation, in place. Returns the activation's slope at each value."""
    slopes = np.empty_like(sums)
    match activation.kind:
        case "leaky" | "relu" | "relu6":
            cap = 6 if activation.kind == "relu6" else np.finfo(np.float32).max
            _rectify(sums, bias, np.float32(activation.slope), np.float32(cap), slopes)
        case "silu":
            _silu(sums, bias, slopes)
        case "mish":
            _mish(sums, bias, slopes)
        case "hardswish":
            _hardswish(sums, bias, slopes)
        case _:
            assert_never(activation.kind)
    return slopes


@compiled(approximate=True)
def chain(gradient: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Multiply `slopes` by the `gradient` of an activation's result, in place. Returns each channel's total."""
    totals = np.empty(len(slopes), np.float32)
    for channel in range(slopes.shape[0]):
        total = _ZERO
        for index in range(slopes.shape[1]):
            product = slopes[channel, index] * gradient[channel, index]
            slopes[channel, index] = product
            total += product
        totals[channel] = total
    return totals


@compiled(approximate=True)
def round_channels(sums: np.ndarray, share: float) -> None:
    """Round each channel in place, to steps of `share` times its standard deviation."""
    pixels = sums.shape[1]
    for channel in range(sums.shape[0]):
        origin = sums[channel, 0]  # so that a large mean does not swamp the squares
        total = _ZERO
        squares = _ZERO
        for index in range(pixels):
            value = sums[channel, index] - origin
            total += value
            squares += value * value
        variance = squares / pixels - (total / pixels) ** 2
        step = np.float32(share * np.sqrt(max(variance, LEAST_VARIANCE)))
        steps_per_unit = _ONE / step
        for index in range(pixels):
            sums[channel, index] = np.rint(sums[channel, index] * steps_per_unit) * step


@compiled(approximate=True)
def _exp(value: np.float32) -> np.float32:
    """The exponential, as a Taylor series squared five times. The C library's would stop a loop being vectorised."""
    small = min(max(value, -_SATURATED), _SATURATED) * np.float32(0.5**_SQUARINGS)
    result = _ZERO
    for coefficient in _TAYLOR:
        result = result * small + coefficient
    for _ in range(_SQUARINGS):
        result *= result
    return result


@compiled(approximate=True)
def _rectify(sums: np.ndarray, bias: np.ndarray, leak: np.float32, cap: np.float32, slopes: np.ndarray) -> None:
    """A ReLU with the slope `leak` below 0, and no result above `cap`."""
    for channel in range(sums.shape[0]):
        offset = bias[channel]
        for index in range(sums.shape[1]):
            value = sums[channel, index] + offset
            slope = _ONE if value > 0 else leak
            sums[channel, index] = min(value * slope, cap)
            slopes[channel, index] = slope if value < cap else _ZERO


@compiled(approximate=True)
def _silu(sums: np.ndarray, bias: np.ndarray, slopes: np.ndarray) -> None:
    """x * sigmoid(x)."""
    for channel in range(sums.shape[0]):
        offset = bias[channel]
        for index in range(sums.shape[1]):
            value = sums[channel, index] + offset
            gate = _ONE / (_ONE + _exp(-value))
            result = value * gate
            sums[channel, index] = result
            slopes[channel, index] = gate + result * (_ONE - gate)


@compiled(approximate=True)
def _mish(sums: np.ndarray, bias: np.ndarray, slopes: np.ndarray) -> None:
    """x * tanh(softplus(x)), in which the tanh is n / (n + 2) for n = exp(x) * (exp(x) + 2)."""
    for channel in range(sums.shape[0]):
        offset = bias[channel]
        for index in range(sums.shape[1]):
            value = sums[channel, index] + offset
            power = _exp(value)
            numerator = power * (power + _TWO)
            gate = numerator / (numerator + _TWO)
            sums[channel, index] = value * gate
            slopes[channel, index] = gate + value * (_ONE - gate * gate) * power / (power + _ONE)


@compiled(approximate=True)
def _hardswish(sums: np.ndarray, bias: np.ndarray, slopes: np.ndarray) -> None:
    """x * relu6(x + 3) / 6."""
    for channel in range(sums.shape[0]):
        offset = bias[channel]
        for index in range(sums.shape[1]):
            value = sums[channel, index] + offset
            gate = min(max(value + _THREE, _ZERO), _SIX) / _SIX
            sums[channel, index] = value * gate
            slopes[channel, index] = gate + (value / _SIX if abs(value) < _THREE else _ZERO)
