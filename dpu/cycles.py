"""An estimate of the DPU's cycles from a graph alone, before it is quantized or compiled."""

import math
from collections.abc import Mapping
from typing import assert_never

from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.lanes import PIECEWISE_PASSES, augments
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
)


def cycles(layer: Layer, shapes: Mapping[str, Shape], dpu: Dpu) -> int:
    """Those of its arithmetic, which are what pruning removes. The lanes are rows and channels."""
    match layer:
        case PiecewiseLinear():  # it runs beside the convolution before it
            return 0
        case Conv():
            return _window_cycles(layer, shapes, dpu)
        case Pool():  # a 2x2 one runs beside the convolution before it, as an add does
            return 0 if layer.size == layer.stride == (2, 2) else _window_cycles(layer, shapes, dpu)
        case Input() | ChannelSlice() | Add() | Activate() | Concat() | Upsample() | Pad() | Reshape():
            return 0
        case _:
            assert_never(layer)


def _window_cycles(layer: Conv | Pool, shapes: Mapping[str, Shape], dpu: Dpu) -> int:
    inputs, result, (rows, columns) = shapes[layer.inputs[0]].channels, shapes[layer.name], layer.size
    if isinstance(layer, Conv) and not layer.per_channel:
        row_words = dpu.words(columns * inputs) if augments(inputs, columns, dpu) else columns * dpu.words(inputs)
        lanes = dpu.pixel_parallel
    else:
        row_words, lanes = columns, math.ceil(dpu.pixel_parallel / 2)
    return math.ceil(result.height / lanes) * result.width * dpu.words(result.channels) * rows * row_words


def total_cycles(graph: Graph, dpu: Dpu) -> int:
    return sum(cycles(layer, graph.shapes, dpu) for layer in graph.layers)


def elapsed_cycles(layer: Layer, graph: Graph, dpu: Dpu, shapes: Mapping[str, Shape] | None = None) -> int:
    """Loading and saving go on beside the arithmetic, and in a narrow layer they take longer than it."""

    def moving(shape: Shape) -> int:
        return shape.height * shape.width * max(dpu.words(shape.channels), shape.channels * 8 // max(dpu.port_bits, 8))

    shapes = shapes or graph.shapes
    if not (computing := cycles(layer, shapes, dpu)):
        return 0
    if any(isinstance(reader, PiecewiseLinear) for reader in graph.consumers[layer.name]):
        height, width, channels = shapes[layer.name]
        bending = PIECEWISE_PASSES * math.ceil(2 * height / dpu.pixel_parallel) * width * dpu.words(channels)
        computing = computing + bending if isinstance(layer, Conv) and layer.per_channel else max(computing, bending)
    weights = moving(Shape(1, 1, _parameters(layer, shapes))) if isinstance(layer, Conv) else 0
    return max(computing, moving(shapes[layer.inputs[0]]) + weights, moving(shapes[layer.name]) // 2)


def _parameters(conv: Conv, shapes: Mapping[str, Shape]) -> int:
    """At the widths in `shapes`, which need not be the layer's own."""
    depth = 1 if conv.per_channel else shapes[conv.inputs[0]].channels
    return (math.prod(conv.size) * depth + (conv.bias is not None)) * shapes[conv.name].channels


def estimated_ms(graph: Graph, dpu: Dpu, clock_mhz: float) -> float:
    return sum(elapsed_cycles(layer, graph, dpu) for layer in graph.layers) / clock_mhz / 1e3
