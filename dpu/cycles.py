"""An estimate of the DPU's cycles from a graph alone, before it is quantized or compiled."""

import math
from collections.abc import Mapping
from typing import assert_never

from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.isa import SAVE_PORTS
from yolo2dpu.dpu.lanes import PIECEWISE_PASSES, augments
from yolo2dpu.dpu.timing import transfer_cycles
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
)
from yolo2dpu.network.softmax import bands

_OTHER_PRODUCTS = 3  # of attention, whose filters are pixels: two to find the maxima, and one to transpose the values
_CYCLES_PER_PIXEL = 120  # of attention's copies, and of each job's first and last strip: a fit to compiled programs


def cycles(layer: Layer, shapes: Mapping[str, Shape], dpu: Dpu) -> int:
    """The cycles of a layer's arithmetic at the widths in `shapes`, which are what pruning removes."""
    match layer:
        case PiecewiseLinear():  # it runs beside the convolution before it
            return 0
        case Conv():
            return _window_cycles(layer, shapes, dpu)
        case Pool():  # a 2x2 one runs beside the convolution before it, as an add does
            return 0 if layer.size == layer.stride == (2, 2) else _window_cycles(layer, shapes, dpu)
        case Attention():
            return _attention_cycles(layer, shapes, dpu)
        case Input() | Lowered() | Add() | Activate() | Concat() | Upsample() | DepthToSpace() | Pad() | Reshape():
            return 0
        case _:
            assert_never(layer)


def _window_cycles(layer: Conv | Pool, shapes: Mapping[str, Shape], dpu: Dpu) -> int:
    """The cycles of a sliding window: one for each word under it, for each strip, column and word of the result."""
    inputs = shapes[layer.inputs[0]].channels
    result = shapes[layer.name]
    rows, columns = layer.size
    if isinstance(layer, Conv) and not layer.per_channel:
        row_words = dpu.words(columns * inputs) if augments(inputs, columns, dpu) else columns * dpu.words(inputs)
        rows_at_once = dpu.pixel_parallel
    else:
        row_words = columns
        rows_at_once = math.ceil(dpu.pixel_parallel / 2)
    strips = math.ceil(result.height / rows_at_once)
    return strips * result.width * dpu.words(result.channels) * rows * row_words


def _attention_cycles(layer: Attention, shapes: Mapping[str, Shape], dpu: Dpu) -> int:
    """The cycles of attention's steps, which run in turn. Each counts with its busiest engine, and its filters' loads.

    Subtracting the first maximum about doubles the channels of the queries and the keys.
    """
    height, width, query_channels = shapes[layer.inputs[0]]
    pixels = height * width
    products = len(bands(pixels))  # with the values
    curves = products + 1
    one_pass = math.ceil(pixels / dpu.pixel_parallel) * dpu.words(pixels)  # of CONV, over one word of input channels
    loading = _moving_cycles(Shape(height, width, pixels), dpu)
    maxima = one_pass * (dpu.words(query_channels) + dpu.words(2 * query_channels)) + loading // 2
    activating = curves * 2 * PIECEWISE_PASSES * one_pass  # MISC takes half as many rows as CONV
    weighing = products * max(one_pass * dpu.words(shapes[layer.name].channels), loading)
    filters = (curves + _OTHER_PRODUCTS) * pixels * transfer_cycles(1, 2 * query_channels, 0, dpu)
    return round(maxima + activating + loading + weighing + filters + _CYCLES_PER_PIXEL * pixels)


def total_cycles(graph: Graph, dpu: Dpu) -> int:
    """The cycles of a whole graph's arithmetic, without any loading or saving."""
    return sum(cycles(layer, graph.shapes, dpu) for layer in graph.layers)


def elapsed_cycles(layer: Layer, graph: Graph, dpu: Dpu, shapes: Mapping[str, Shape] | None = None) -> int:
    """Estimate the cycles that a layer takes: the longest of its arithmetic, its loading and its saving.

    A layer with no arithmetic of its own counts as fused, and takes none. `shapes` may give other widths to try.
    """
    shapes = shapes or graph.shapes
    computing = cycles(layer, shapes, dpu)
    if not computing:
        return 0
    if any(isinstance(reader, PiecewiseLinear) for reader in graph.consumers[layer.name]):
        height, width, channels = shapes[layer.name]
        activating = PIECEWISE_PASSES * math.ceil(2 * height / dpu.pixel_parallel) * width * dpu.words(channels)
        shares_engine = isinstance(layer, Conv) and layer.per_channel
        computing = computing + activating if shares_engine else max(computing, activating)
    loading = _moving_cycles(shapes[layer.inputs[0]], dpu)
    if isinstance(layer, Conv):
        loading += _moving_cycles(Shape(1, 1, _parameter_count(layer, shapes)), dpu)
    saving = _moving_cycles(shapes[layer.name], dpu) // SAVE_PORTS
    return max(computing, loading, saving)


def _moving_cycles(shape: Shape, dpu: Dpu) -> int:
    """The cycles to load or save a tensor through one port: a word a cycle, or the port's width if that is slower."""
    port_cycles = shape.channels * 8 // max(dpu.port_bits, 8)
    return shape.height * shape.width * max(dpu.words(shape.channels), port_cycles)


def _parameter_count(conv: Conv, shapes: Mapping[str, Shape]) -> int:
    """How many weights and biases a convolution has at the widths in `shapes`, which need not be its own."""
    inputs = 1 if conv.per_channel else shapes[conv.inputs[0]].channels
    biases = 0 if conv.bias is None else 1
    return (math.prod(conv.size) * inputs + biases) * shapes[conv.name].channels


def layer_cycles(graph: Graph, dpu: Dpu) -> float:
    """Estimate a graph's cycles as the sum of its layers' `elapsed_cycles`, without compiling it."""
    return sum(elapsed_cycles(layer, graph, dpu) for layer in graph.layers)


def estimated_ms(graph: Graph, dpu: Dpu, clock_mhz: float) -> float:
    """The milliseconds that a graph's `layer_cycles` take at a clock."""
    return layer_cycles(graph, dpu) / clock_mhz / 1e3
