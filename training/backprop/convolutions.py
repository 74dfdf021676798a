"""Convolutions of one image, forward and backward. Their weights are matrices of [taps * inputs, outputs]."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from yolo2dpu.common.machine import slices
from yolo2dpu.training.backprop.windows import Windows, depthwise, depthwise_gradients, fold, unfold

_UNFOLDED_VALUES = 1 << 17  # at a time, so that they stay in the cache
_SHORTEST_PART = 256  # of a run. With less, the matrix product spends its time on loading the weights


class Gradients(NamedTuple):
    """The gradients of a convolution's weights and of its input."""

    weights: np.ndarray
    source: np.ndarray | None  # none if it was not asked for


# From the gradient of the sums, and whether that of the input is wanted.
Backward = Callable[[np.ndarray, bool], Gradients]


def pointwise(source: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, Backward]:
    """The sums of a 1x1 convolution with a stride of 1, and its backward pass."""
    pixels = source.reshape(len(source), -1)

    def backward(gradient: np.ndarray, wants_source: bool) -> Gradients:
        of_sums = gradient.reshape(len(gradient), -1)
        of_source = (weights @ of_sums).reshape(source.shape) if wants_source else None
        return Gradients(pixels @ of_sums.T, of_source)

    return (weights.T @ pixels).reshape(-1, *source.shape[1:]), backward


def per_channel(source: np.ndarray, weights: np.ndarray, windows: Windows) -> tuple[np.ndarray, Backward]:
    """The sums of a depthwise convolution, and its backward pass."""

    def backward(gradient: np.ndarray, _: bool) -> Gradients:
        of_planes = windows.zero_planes(len(source))
        planes = windows.planes(source)
        of_weights = depthwise_gradients(planes, windows.taps, weights, windows.widened(gradient), of_planes)
        return Gradients(of_weights, windows.unpadded(of_planes))

    return windows.cropped(depthwise(windows.planes(source), windows.taps, weights, windows.length)), backward


def full(source: np.ndarray, weights: np.ndarray, windows: Windows) -> tuple[np.ndarray, Backward]:
    """The sums of any other convolution, and its backward pass."""
    planes = windows.planes(source)
    parts = slices(windows.length, max(_UNFOLDED_VALUES // len(weights), _SHORTEST_PART))

    def columns(part: slice) -> np.ndarray:
        return unfold(planes, windows.taps, part.start, part.stop - part.start)

    def backward(gradient: np.ndarray, wants_source: bool) -> Gradients:
        of_sums = windows.widened(gradient)
        of_weights = np.zeros_like(weights)
        for part in parts:
            of_weights += columns(part) @ of_sums[:, part].T
        if not wants_source:
            return Gradients(of_weights, None)
        of_planes = windows.zero_planes(len(source))
        for part in parts:
            fold(weights @ of_sums[:, part], windows.taps, part.start, of_planes)
        return Gradients(of_weights, windows.unpadded(of_planes))

    sums = np.empty((weights.shape[1], windows.length), np.float32)
    for part in parts:
        np.matmul(weights.T, columns(part), out=sums[:, part])
    return windows.cropped(sums), backward
