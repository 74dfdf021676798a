"""An estimate of the DPU's cycles from a graph alone, before it is quantized or compiled."""

import math
from collections.abc import Mapping
from typing import assert_never

from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.envelope import CONV_KERNEL_SIZES
from yolo2dpu.dpu.isa import SAVE_PORTS
from yolo2dpu.dpu.lanes import augments, first_piece_is_input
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
from yolo2dpu.network.softmax import CURVE_PIECES, bands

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
    activating = curves * (dpu.words(2 * query_channels) + CURVE_PIECES) * one_pass  # the scores and the pieces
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
    for reader in graph.consumers[layer.name]:
        if isinstance(reader, PiecewiseLinear):
            computing = _activated_cycles(computing, reader, graph, shapes[layer.name], dpu)
    loading = _moving_cycles(shapes[layer.inputs[0]], dpu)
    if isinstance(layer, Conv):
        loading += _moving_cycles(Shape(1, 1, _parameter_count(layer, shapes)), dpu)
    saving = _moving_cycles(shapes[layer.name], dpu) // SAVE_PORTS
    return max(computing, loading, saving)


def _activated_cycles(convolving: int, activation: PiecewiseLinear, graph: Graph, shape: Shape, dpu: Dpu) -> int:
    """The cycles of a convolution with its activation, whose pieces are computed by whichever engine makes that less.

    MISC always sums the pieces. A depthwise convolution counts as moved to CONV, if real CONVs have its kernel size.
    """
    row_words = shape.width * dpu.words(shape.channels)
    conv_pass = math.ceil(shape.height / dpu.pixel_parallel) * row_words
    misc_pass = math.ceil(2 * shape.height / dpu.pixel_parallel) * row_words
    conv = graph[activation.inputs[0]]
    assert isinstance(conv, Conv)
    pieces = len(activation.breakpoints)
    computed_pieces = pieces - 1 if first_piece_is_input(activation, graph) else pieces
    activating = (computed_pieces + pieces) * misc_pass
    if conv.per_channel and conv.size not in CONV_KERNEL_SIZES:
        return convolving + activating
    if conv.per_channel:
        convolving = math.prod(conv.size) * conv_pass
    with_pieces_on_misc = max(convolving, activating)
    with_pieces_on_conv = max(convolving + pieces * conv_pass, pieces * misc_pass)
    return min(with_pieces_on_misc, with_pieces_on_conv)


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
