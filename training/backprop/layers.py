"""The layers that have nothing to learn, for one image: each gives its result and its backward pass."""

from collections.abc import Callable, Sequence
from typing import assert_never

import numpy as np
from scipy.special import softmax

from yolo2dpu.network.graph import (
    Activate,
    Add,
    Attention,
    ChannelSlice,
    Concat,
    DepthToSpace,
    Input,
    Pad,
    PiecewiseLinear,
    Pool,
    Reshape,
    Upsample,
)
from yolo2dpu.training.backprop.convolutions import per_channel
from yolo2dpu.training.backprop.windows import Windows, maxima, maxima_gradient

Backward = Callable[[np.ndarray], Sequence[np.ndarray]]  # from the result's gradient to each input's
Pass = tuple[np.ndarray, Backward]
Windowless = (
    Input
    | PiecewiseLinear
    | ChannelSlice
    | Add
    | Activate
    | Concat
    | Upsample
    | DepthToSpace
    | Attention
    | Pad
    | Reshape
)


def run_windowless(layer: Windowless, sources: Sequence[np.ndarray]) -> Pass:
    """A layer's result before its activation, as a new array of [channels, rows, columns], and its backward pass."""
    source = sources[0]
    match layer:
        case Input() | Activate():
            return source.copy(), lambda gradient: [gradient]
        case Add():
            return source + sources[1], lambda gradient: [gradient, gradient]
        case Concat():
            ends = np.cumsum([len(each) for each in sources])
            return np.concatenate(sources), lambda gradient: np.split(gradient, ends[:-1])
        case PiecewiseLinear():
            return _piecewise(layer, source)
        case ChannelSlice():
            return _channel_slice(layer, source)
        case Upsample():
            return _upsample(layer, source)
        case DepthToSpace():
            return _depth_to_space(layer, sources)
        case Attention():
            return _attention(sources)
        case Pad():
            return _pad(layer, source)
        case Reshape():
            return _reshaped(source, layer.held_as), lambda gradient: [_reshaped(gradient, _channels_last(source))]
        case _:
            assert_never(layer)


def run_pool(layer: Pool, source: np.ndarray, windows: Windows) -> Pass:
    """A pool's result, and its backward pass. Padding counts in neither a maximum nor a mean."""
    if layer.kind == "average":
        ones = np.ones((len(windows.taps), len(source)), np.float32)
        counts, _ = per_channel(np.ones_like(source), ones, windows)
        totals, of_totals = per_channel(source, ones, windows)
        return totals / counts, lambda gradient: [np.asarray(of_totals(gradient / counts, True).source)]

    planes = windows.planes(source, -np.inf)
    largest = maxima(planes, windows.taps, windows.length)

    def backward(gradient: np.ndarray) -> list[np.ndarray]:
        of_planes = windows.zero_planes(len(source))
        maxima_gradient(planes, windows.taps, largest, windows.widened(gradient), of_planes)
        return [windows.unpadded(of_planes)]

    return windows.cropped(largest), backward


def _piecewise(layer: PiecewiseLinear, source: np.ndarray) -> Pass:
    """The offset, plus the sum over the pieces of delta * relu(x - breakpoint)."""
    past = source - layer.breakpoints[..., None, None]
    slopes = (past > 0) * layer.slope_deltas[..., None, None]
    slope = slopes.sum(axis=0)
    result = (past * slopes).sum(axis=0) + layer.offsets_or_zeros[:, None, None]
    return result, lambda gradient: [gradient * slope]


def _channel_slice(layer: ChannelSlice, source: np.ndarray) -> Pass:
    """Some channels, of which any may be taken twice."""

    def backward(gradient: np.ndarray) -> list[np.ndarray]:
        of_source = np.zeros_like(source)
        for channel, plane in zip(layer.channels, gradient, strict=True):
            of_source[channel] += plane
        return [of_source]

    return source[list(layer.channels)], backward


def _upsample(layer: Upsample, source: np.ndarray) -> Pass:
    """Each pixel repeated down and across."""
    down, across = layer.factor

    def backward(gradient: np.ndarray) -> list[np.ndarray]:
        copies = [gradient[:, row::down, column::across] for row, column in np.ndindex(down, across)]
        return [sum(copies[1:], copies[0].copy())]

    return source.repeat(across, axis=2).repeat(down, axis=1), backward


def _depth_to_space(layer: DepthToSpace, sources: Sequence[np.ndarray]) -> Pass:
    """The inputs, interleaved."""
    factor = layer.factor
    channels, height, width = sources[0].shape
    places = [np.s_[:, row::factor, column::factor] for row, column in np.ndindex(factor, factor)]
    result = np.empty((channels, factor * height, factor * width), np.float32)
    for place, source in zip(places, sources, strict=True):
        result[place] = source
    return result, lambda gradient: [gradient[place].copy() for place in places]


def _attention(sources: Sequence[np.ndarray]) -> Pass:
    """One head of self-attention among the pixels."""
    queries, keys, values = [source.reshape(len(source), -1) for source in sources]
    shares = softmax(queries.T @ keys, axis=1)

    def backward(gradient: np.ndarray) -> list[np.ndarray]:
        of_result = gradient.reshape(values.shape)
        of_shares = of_result.T @ values
        of_scores = shares * (of_shares - (of_shares * shares).sum(axis=1, keepdims=True))
        flat = keys @ of_scores.T, queries @ of_scores, of_result @ shares
        return [each.reshape(source.shape) for each, source in zip(flat, sources, strict=True)]

    return (values @ shares.T).reshape(sources[2].shape), backward


def _pad(layer: Pad, source: np.ndarray) -> Pass:
    """Zeros around each plane."""
    channels, height, width = source.shape
    top = layer.rows[0]
    left = layer.columns[0]
    inside = np.s_[:, top : top + height, left : left + width]
    result = np.zeros((channels, height + sum(layer.rows), width + sum(layer.columns)), np.float32)
    result[inside] = source
    return result, lambda gradient: [gradient[inside].copy()]


def _channels_last(values: np.ndarray) -> tuple[int, ...]:
    """The rows, columns and channels of a tensor that is held channels first."""
    return *values.shape[1:], len(values)


def _reshaped(values: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """A channels-first tensor in another `shape` of rows, columns and channels, as if it were channels last."""
    return values.transpose(1, 2, 0).reshape(shape).transpose(2, 0, 1).copy()
