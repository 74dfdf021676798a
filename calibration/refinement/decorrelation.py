"""Step: where a tensor is linear from the convolutions that make it to those that read it, change its basis.

Rounding costs a tensor's spread times what is at stake in it, and the balanced basis minimises that product.
The bottlenecks of MobileNet-style models are such tensors. YOLOv3 has none until pruning factors a layer.
"""

from dataclasses import replace
from typing import assert_never

import numpy as np

from yolo2dpu.calibration.channels import channel_groups, passes_channels, trace_channels
from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.calibration.sensitivity.balancing import balance, dct_rotate
from yolo2dpu.calibration.sensitivity.hooks import Hook, measure
from yolo2dpu.network.graph import (
    Activate,
    Add,
    ChannelSlice,
    Concat,
    Conv,
    Input,
    Layer,
    Pad,
    PiecewiseLinear,
    Pool,
    Reshape,
    Upsample,
    only_moves_values,
)

_IMAGES = 48
_SHRINKAGE = 0.05, 0.05


def decorrelate(state: RefinementState) -> RefinementState:
    graph = state.graph
    channels = trace_channels(graph, passes_channels)
    members = {}
    for group in channel_groups(graph, channels):
        layers = [layer for layer in graph.layers if group[0] in channels.ids[layer.name]]
        if all(map(_keeps_linear, layers)):
            members[tuple(group)] = [layer.name for layer in layers if not only_moves_values(layer)]
    if not members:
        return state
    names = list(dict.fromkeys(name for names in members.values() for name in names))
    moments = state.checkpoints.remember("moments", lambda: _moments(state, names))
    convs = {conv.name: conv for conv in graph.convs}
    for ids, names in members.items():
        spread = stakes = np.zeros((len(ids),) * 2)
        for name in names:
            (place,) = _places(channels.ids[name], ids)
            values, gradients = moments[name][:, place[:, None], place]
            spread, stakes = spread + values / (values.trace() + 1e-30), stakes + gradients * values.trace()
        basis = dct_rotate(balance(spread, stakes, _SHRINKAGE)[0])
        for name, conv in convs.items():
            convs[name] = _in_basis(
                conv, basis, _places(channels.ids[conv.inputs[0]], ids), _places(channels.ids[name], ids)
            )
    return replace(state, model=state.model.with_graph(graph.replacing(convs.values())))


def _keeps_linear(layer: Layer) -> bool:
    match layer:
        case Conv():
            return layer.activation is None and not passes_channels(layer)
        case PiecewiseLinear() | ChannelSlice():
            return False
        case Pool():
            return layer.kind == "average"
        case Input() | Add() | Activate() | Concat() | Upsample() | Pad() | Reshape():
            return layer.activation is None
        case _:
            assert_never(layer)


def _places(ids: np.ndarray, group: tuple[int, ...]) -> np.ndarray:
    """[copies, channels]: where the group's channels are in a tensor. A concat may hold them twice."""
    return np.nonzero(np.array(group)[:, None] == ids)[1].reshape(len(group), -1).T


def _moments(state: RefinementState, names: list[str]) -> dict[str, np.ndarray]:
    moments = {name: np.zeros((2, *[state.graph.shapes[name].channels] * 2)) for name in names}

    def add(name: str, _: slice, *arrays: np.ndarray) -> None:
        moments[name] += [(array.mT @ array).sum(axis=0) for array in arrays]

    return measure(state.model, state.images, state.seed, (Hook(names, add, min(len(state.images), _IMAGES)), moments))


def _in_basis(conv: Conv, basis: np.ndarray, read: np.ndarray, made: np.ndarray) -> Conv:
    if not len(read) + len(made):
        return conv
    weights, bias = conv.weights.copy(), conv.bias_or_zeros.copy()
    for place in read:
        weights[:, :, place] = np.linalg.solve(basis, weights[:, :, place])
    for place in made:
        weights[..., place], bias[place] = weights[..., place] @ basis, bias[place] @ basis
    return replace(conv, weights=weights, bias=None if conv.bias is None else bias)
