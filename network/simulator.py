"""The DPU's int8 arithmetic, bit for bit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, assert_never
from weakref import WeakKeyDictionary

import numpy as np

from yolo2dpu.common.machine import CORES, parallel_map, slices
from yolo2dpu.network.arithmetic import as_float, average_fraction, guarded_position, shifted_bias, sum_position
from yolo2dpu.network.convolvers import convolver
from yolo2dpu.network.graph import (
    Activate,
    Add,
    ChannelSlice,
    Concat,
    Conv,
    Graph,
    Input,
    Layer,
    Pad,
    PiecewiseLinear,
    Pool,
    Reshape,
    Shape,
    Upsample,
    window_padding,
)
from yolo2dpu.network.loops import piecewise_linear
from yolo2dpu.network.sums import Sums

_CHUNK_VALUES = 1 << 20  # a chunk's sums should still be in cache when they are rounded


class Fixed(NamedTuple):
    """A batch of int8 tensors."""

    integers: np.ndarray
    position: int

    def real(self) -> np.ndarray:
        values: np.ndarray = self.integers * np.float32(2.0**-self.position)
        return values

    def part(self, images: slice) -> "Fixed":
        return Fixed(self.integers[images], self.position)


Accumulator = Callable[[Sequence[Fixed]], Sums]
_BUILT: WeakKeyDictionary[Conv, Accumulator] = WeakKeyDictionary()  # each holds its weights, packed for the processor


def chunks(count: int, shape: Shape) -> list[slice]:
    return slices(count, max(1, min(_CHUNK_VALUES // math.prod(shape), math.ceil(count / CORES))))


def accumulator(layer: Layer) -> Accumulator:
    """The function from a quantized layer's inputs to its unrounded result.

    A layer that has no position yet is being calibrated, which the vendor does on exact sums.
    """
    if isinstance(layer, PiecewiseLinear):
        return lambda sources: _piecewise_sums(layer, *sources)
    if isinstance(layer, Conv):
        if layer not in _BUILT:
            _BUILT[layer] = _conv_accumulator(replace(layer))  # of a copy, or the entry would keep its own key alive
        return _BUILT[layer]
    return lambda sources: _accumulate(layer, sources)


def _conv_accumulator(layer: Conv) -> Accumulator:
    convolve = convolver(layer)

    def accumulate(sources: Sequence[Fixed]) -> Sums:
        (source,) = sources
        position = sum_position(layer, source.position)
        exact = layer.bias_or_zeros.astype(np.float64), position - (layer.bias_position or 0)
        bias = np.ldexp(*(exact if layer.position is None else shifted_bias(layer, position)))
        return Sums(convolve(source.integers), position, bias, layer.activation)

    return accumulate


def _piecewise_sums(layer: PiecewiseLinear, source: Fixed) -> Sums:
    breakpoints = np.ldexp(layer.breakpoints, source.position)
    sums = piecewise_linear(breakpoints, layer.slope_deltas, source.integers)
    return Sums(sums, sum_position(layer, source.position))


def _accumulate(
    layer: Input | ChannelSlice | Add | Activate | Concat | Upsample | Pool | Pad | Reshape, sources: Sequence[Fixed]
) -> Sums:
    values, position = sources[0]
    match layer:
        case Input():
            values = as_float(values)
        case Add():
            positions = [source.position for source in sources]
            position = max(positions) if layer.position is None else guarded_position(positions)
            exact = np.float32 if position - min(positions) < 16 else np.float64
            first, second = (source.integers * exact(2.0 ** (position - source.position)) for source in sources)
            values = first + second if position == max(positions) else np.floor(first) + np.floor(second)
        case Concat() if all(source.position == position for source in sources):
            values = np.concatenate([source.integers for source in sources], axis=3)
        case Concat():
            values, position = np.concatenate([source.real() for source in sources], axis=3), 0
        case ChannelSlice():
            values = values[..., list(layer.channels)]
        case Upsample():
            values = values.repeat(layer.factor[0], axis=1).repeat(layer.factor[1], axis=2)
        case Pad():
            values = np.pad(values, [(0, 0), layer.rows, layer.columns, (0, 0)])
        case Reshape():
            values = values.reshape(-1, *layer.held_as)
        case Pool(kind="max"):
            values = _pool(layer, values, np.maximum)
        case Pool():
            numerator, denominator = average_fraction(layer)
            values = _pool(layer, values.astype(np.float64), np.add) * numerator / denominator
        case Activate():
            pass
        case _:
            assert_never(layer)
    return Sums(values, position, None, layer.activation)


def _pool(layer: Pool, values: np.ndarray, combine: np.ufunc) -> np.ndarray:
    rows, columns = window_padding(layer, Shape(*values.shape[1:]))
    if any(rows + columns):
        values = np.pad(values, [(0, 0), rows, columns, (0, 0)], mode="edge")  # never changes a maximum
    for axis, size, stride in zip((1, 2), layer.size, layer.stride, strict=True):
        lines = values.swapaxes(0, axis)
        taps = [lines[start : len(lines) - size + start + 1 : stride].swapaxes(0, axis) for start in range(size)]
        values = taps[0]
        for tap in taps[1:]:
            values = combine(values, tap)
    return values


class Simulator:
    """Call it with a batch of images (bytes, or floats in 0..1) for the int8 outputs."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._accumulators = {layer.name: accumulator(layer) for layer in graph.layers}

    def step(self, layer: Layer, sources: Sequence[Fixed]) -> Fixed:
        shape, position = self.graph.shapes[layer.name], self.graph.position(layer.name)
        out = np.empty((len(sources[0].integers), *shape), np.int8)

        def run(images: slice) -> None:
            self._accumulators[layer.name]([source.part(images) for source in sources]).rounded(position, out[images])

        parallel_map(run, chunks(len(out), shape))
        return Fixed(out, position)

    def __call__(self, images: np.ndarray) -> list[Fixed]:
        return self.graph.walk(self.step, Fixed(images, 0))


def every_tensor(graph: Graph, integers: np.ndarray) -> dict[str, np.ndarray]:
    """Each layer's int8 values, for one int8 input."""
    names = tuple(graph.shapes)
    results = Simulator(Graph(graph.layers, names))(Fixed(integers[None], graph.position(names[0])).real())
    return {name: result.integers[0] for name, result in zip(names, results, strict=True)}
