"""The DPU's int8 arithmetic, bit for bit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, assert_never
from weakref import WeakKeyDictionary

import numpy as np

from yolo2dpu.common.machine import CORES, parallel_map, slices
from yolo2dpu.network.arithmetic import as_float, average_fraction, guarded_position, shifted_bias, sum_position
from yolo2dpu.network.attention import attend
from yolo2dpu.network.convolvers import convolver
from yolo2dpu.network.graph import (
    Activate,
    Add,
    Attention,
    Concat,
    Conv,
    DepthToSpace,
    Graph,
    Input,
    Layer,
    Lowered,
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
_EXACT_SHIFTS = 16  # float32 holds the sum of two int8 values exactly if they are fewer bits apart than this


class Fixed(NamedTuple):
    """A batch of int8 tensors in fixed point: each value is `integer * 2**-position`."""

    integers: np.ndarray
    position: int

    def real(self) -> np.ndarray:
        """The values that the integers stand for, in float32."""
        values: np.ndarray = self.integers * np.float32(2.0**-self.position)
        return values

    def part(self, images: slice) -> "Fixed":
        """Some of the batch's images, without a copy."""
        return Fixed(self.integers[images], self.position)


Accumulator = Callable[[Sequence[Fixed]], Sums]

# A cache, which changes no result: layers never change. Packing a convolution's weights for the processor is slow, and
# refinement simulates many graphs that share most of their layers. An entry lasts as long as its layer.
_CONV_ACCUMULATORS: WeakKeyDictionary[Conv, Accumulator] = WeakKeyDictionary()


def chunks(count: int, shape: Shape) -> list[slice]:
    """Cut a batch of `count` tensors of `shape` into slices that stay in the cache and give every core some work."""
    in_cache = _CHUNK_VALUES // math.prod(shape)
    for_each_core = math.ceil(count / CORES)
    return slices(count, max(1, min(in_cache, for_each_core)))


def accumulator(layer: Layer) -> Accumulator:
    """Build the function from a quantized layer's inputs to its unrounded result.

    A layer that has no position yet is being calibrated, which the vendor does on exact sums.
    """
    if isinstance(layer, PiecewiseLinear):
        return lambda sources: _piecewise_sums(layer, *sources)
    if isinstance(layer, Conv):
        if layer not in _CONV_ACCUMULATORS:
            copy = replace(layer)  # or the entry would keep its own key alive
            _CONV_ACCUMULATORS[layer] = _conv_accumulator(copy)
        return _CONV_ACCUMULATORS[layer]
    return lambda sources: _accumulate(layer, sources)


def _conv_accumulator(layer: Conv) -> Accumulator:
    """Pack a convolution's weights, and return the function from its input to its sums and bias."""
    convolve = convolver(layer)

    def accumulate(sources: Sequence[Fixed]) -> Sums:
        (source,) = sources
        position = sum_position(layer, source.position)
        return Sums(convolve(source.integers), position, _bias_at(layer, position), layer.activation)

    return accumulate


def _bias_at(layer: Conv, position: int) -> np.ndarray:
    """A convolution's bias in units of `position`: as the DPU adds it, or exact while the layer is being calibrated."""
    if layer.position is None:
        bias = layer.bias_or_zeros.astype(np.float64)
        shift = position - (layer.bias_position or 0)
    else:
        bias, shift = shifted_bias(layer, position)
    return np.asarray(np.ldexp(bias, shift))


def _piecewise_sums(layer: PiecewiseLinear, source: Fixed) -> Sums:
    """The unrounded result of a quantized piecewise-linear activation."""
    breakpoints = np.ldexp(layer.breakpoints, source.position)
    sums = piecewise_linear(breakpoints, layer.slope_deltas, source.integers)
    position = sum_position(layer, source.position)
    return Sums(sums, position, np.ldexp(layer.offsets_or_zeros.astype(np.float64), position))


def _accumulate(
    layer: Input | Lowered | Add | Activate | Concat | Upsample | DepthToSpace | Attention | Pool | Pad | Reshape,
    sources: Sequence[Fixed],
) -> Sums:
    """The unrounded result of a layer that has no weights."""
    values, position = sources[0]
    match layer:
        case Input():
            values = as_float(values)
        case Add():
            return _add(layer, *sources)
        case Concat():
            return _concat(sources)
        case DepthToSpace():
            return _depth_to_space(layer, sources)
        case Attention():
            return _attention(layer, sources)
        case Lowered():
            raise AssertionError("the graph must be legalized first")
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


def _add(layer: Add, first: Fixed, second: Fixed) -> Sums:
    """Sum two tensors as the DPU does, without the bits below its guard bits, or exactly while being calibrated."""
    positions = first.position, second.position
    position = max(positions) if layer.position is None else guarded_position(positions)
    dtype = np.float32 if position - min(positions) < _EXACT_SHIFTS else np.float64
    left = first.integers * dtype(2.0 ** (position - first.position))
    right = second.integers * dtype(2.0 ** (position - second.position))
    values = left + right if position == max(positions) else np.floor(left) + np.floor(right)
    return Sums(values, position, None, layer.activation)


def _concat(sources: Sequence[Fixed]) -> Sums:
    """Join tensors along their channels: their integers if they share a position, and else their real values."""
    position = sources[0].position
    if all(source.position == position for source in sources):
        return Sums(np.concatenate([source.integers for source in sources], axis=3), position)
    return Sums(np.concatenate([source.real() for source in sources], axis=3))


def _depth_to_space(layer: DepthToSpace, sources: Sequence[Fixed]) -> Sums:
    """Interleave tensors: join them along their channels, and spread each pixel of that over a block."""
    joined = _concat(sources)
    images, height, width, channels = sources[0].integers.shape
    blocks = joined.values.reshape(images, height, width, layer.factor, layer.factor, channels)
    spread = blocks.swapaxes(2, 3).reshape(images, height * layer.factor, width * layer.factor, channels)
    return Sums(spread, joined.position)


def _attention(layer: Attention, sources: Sequence[Fixed]) -> Sums:
    """Attend image by image, so that only one image's scores are held at a time."""
    positions = [source.position for source in sources]
    results = np.empty(sources[-1].integers.shape, np.float32)
    for image, result in enumerate(results):
        by_pixel = [source.integers[image].reshape(-1, source.integers.shape[3]) for source in sources]
        result[:] = attend(by_pixel, positions, layer.position).reshape(result.shape)
    return Sums(results, layer.position or 0)


def _pool(layer: Pool, values: np.ndarray, combine: np.ufunc) -> np.ndarray:
    """Reduce each of a pool's windows with `combine`, first down the rows and then across the columns."""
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


def simulate_layer(layer: Layer, sources: Sequence[Fixed], shape: Shape) -> Fixed:
    """A quantized layer's int8 result of `shape` for its inputs, computed on all cores."""
    position = layer.position
    assert position is not None
    accumulate = accumulator(layer)
    out = np.empty((len(sources[0].integers), *shape), np.int8)

    def run(images: slice) -> None:
        sums = accumulate([source.part(images) for source in sources])
        sums.rounded(position, out[images])

    parallel_map(run, chunks(len(out), shape))
    return Fixed(out, position)


class Simulator:
    """Runs a quantized graph as the DPU does. Call it with images (bytes, or floats in 0..1) for the int8 outputs."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def step(self, layer: Layer, sources: Sequence[Fixed]) -> Fixed:
        """A layer's int8 result for its inputs. It is a step for `Graph.walk`."""
        return simulate_layer(layer, sources, self.graph.shapes[layer.name])

    def __call__(self, images: np.ndarray) -> list[Fixed]:
        return self.graph.walk(self.step, Fixed(images, 0))


def every_tensor(graph: Graph, integers: np.ndarray) -> dict[str, np.ndarray]:
    """Each layer's int8 values by the layer's name, for the int8 input of one image."""
    names = tuple(graph.shapes)
    image = Fixed(integers[None], graph.position(graph.input.name)).real()
    results = Simulator(Graph(graph.layers, names))(image)
    return {name: result.integers[0] for name, result in zip(names, results, strict=True)}
