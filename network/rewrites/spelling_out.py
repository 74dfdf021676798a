"""Rewrite: the kinds of layer that other tools lack are spelled out in those that they have, for the writers."""

from dataclasses import replace

import numpy as np

from yolo2dpu.network.arithmetic import PIECE_SHIFT, piece_biases, piece_sum_bias, piece_sum_position
from yolo2dpu.network.graph import Activation, Concat, Conv, Graph, Layer, PiecewiseLinear, new_conv
from yolo2dpu.network.rewrites.applying import apply_rewrite
from yolo2dpu.network.rewrites.channel_slices import slices_as_convs


def spelled_out(graph: Graph) -> Graph:
    """The graph with convolutions and concats in place of every `PiecewiseLinear` and `ChannelSlice`."""
    return apply_rewrite(slices_as_convs(graph), _piecewise_as_convs)[0]


def _piecewise_as_convs(layer: Layer, graph: Graph) -> list[Layer]:
    """Spell a piecewise-linear activation as a ReLU for each piece, their concat, and a convolution that sums them."""
    if not isinstance(layer, PiecewiseLinear):
        return []
    input_position = graph[layer.inputs[0]].position
    count, channels = layer.breakpoints.shape
    pieces = [_piece(layer, index, input_position) for index in range(count)]
    joined = Concat(name=f"{layer.name}/pieces", inputs=tuple(piece.name for piece in pieces), position=input_position)
    diagonals = layer.slope_deltas[:, None] * np.eye(channels, dtype=np.float32)
    weights = diagonals.reshape(1, 1, count * channels, channels) + 0  # adding 0 turns each -0.0 into 0.0
    total = replace(new_conv(layer.name, joined.name, weights, layer.offsets), name=layer.name)
    if input_position is not None:
        total = replace(
            total,
            position=layer.position,
            weights_position=layer.weights_position,
            bias=piece_sum_bias(layer, input_position),
            bias_position=piece_sum_position(layer, input_position),
        )
    return [*pieces, joined, total]


def _piece(layer: PiecewiseLinear, index: int, input_position: int | None) -> Conv:
    """The depthwise convolution that gives how far each value lies past one breakpoint of `layer`.

    In int8 it gives that less 128. Values before the breakpoint then saturate at -128, which does a ReLU's work and
    leaves all 8 bits for the rest. The bias of the pieces' sum gives the 128s back.
    """
    scope = f"{layer.name}/piece{index}"
    breakpoints = layer.breakpoints[index]
    ones = np.ones((1, 1, 1, len(breakpoints)), np.float32)
    piece = replace(new_conv(scope, layer.inputs[0], ones, -breakpoints), kind="depthwise")
    if input_position is None:
        return replace(piece, activation=Activation("relu", f"{scope}/Relu"))
    return replace(
        piece,
        weights=ones * 2**PIECE_SHIFT,
        bias=piece_biases(breakpoints, input_position),
        position=input_position,
        weights_position=PIECE_SHIFT,
        bias_position=input_position - 1,
    )
