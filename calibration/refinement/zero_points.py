"""Step: give the result of each piecewise-linear activation a zero point, so that it uses all 8 bits and not 7.

SiLU and its kin are hardly ever negative. So the activation's offset lowers each channel by half of its range, and the
convolutions that read it add that back. A bias does so wherever the whole window lies inside the tensor. But padding is
0, which is now half of the range. So a tensor that is read with padding gets constant channels in its idle lanes. They
are padded too, and their weights add back what each tap lacks.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yolo2dpu.calibration.channel_maps import ChannelMap
from yolo2dpu.calibration.channels import Channels, passes_channels, trace_channels
from yolo2dpu.calibration.positions import placed
from yolo2dpu.calibration.refinement.constant_channels import with_constant_channels
from yolo2dpu.calibration.refinement.expected_error import channel_ranges, channel_tops, concentrated_at
from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.network.arithmetic import round_activations
from yolo2dpu.network.graph import (
    Add,
    Attention,
    Concat,
    Conv,
    Graph,
    Layer,
    Pad,
    PiecewiseLinear,
    Pool,
    Upsample,
    window_padding,
)
from yolo2dpu.network.simulator import Fixed

_BOTTOM_MARGIN = 0.015  # of the range, since the offset is rounded by up to two steps
# A channel that varies has about this share of its range's square as its mean square. A constant is given the same,
# or it would decide the position of its readers' weights.
_CONSTANT_POWER = 0.02


class _Reach(NamedTuple):
    """Where a shift of one activation's result ends up."""

    rounded: list[str]  # the activation, and the adds that pass the shift on
    padded_readers: list[Conv]


def add_zero_points(state: RefinementState) -> RefinementState:
    """Lower each activation's result by half of its range, if all its readers can add that back."""
    channels = trace_channels(state.graph, passes_channels)
    reaches: dict[str, _Reach] = {}
    constants = np.zeros(channels.count, int)  # how many follow each id
    for layer in state.graph.piecewise:
        reach = _reach(state.graph, layer)
        # Of an add's operands only the first is lowered, or the sum would be lowered twice.
        if reach is None or any(name in other.rounded for other in reaches.values() for name in reach.rounded):
            continue
        if reach.padded_readers:
            idle = _idle_lanes(state, channels, layer)
            if not idle:
                continue
            constants[channels.ids[layer.name][-1]] = min(idle, _lanes_wanted(state, channels, layer, reach))
        reaches[layer.name] = reach
    return _lower(with_constant_channels(state, channels, constants), reaches)


def _reach(graph: Graph, activation: PiecewiseLinear) -> _Reach | None:
    """Follow an activation's result to the convolutions that read it. Returns None if a shift could not be undone."""
    reach = _Reach([activation.name], [])
    paths: list[tuple[Layer, bool]] = [(activation, False)]  # each with whether it has been through a concat
    while paths:
        layer, is_joined = paths.pop()
        if layer.name in graph.outputs:
            return None
        for reader in graph.consumers[layer.name]:
            if isinstance(reader, Conv) and _adds_back(graph, reader):
                if _is_padded(graph, reader):
                    reach.padded_readers.append(reader)
                continue
            if isinstance(layer, Pad) or not _passes_shift(reader):
                return None
            if isinstance(reader, Add):
                gets_shift_twice = reader.name in reach.rounded or len(set(reader.inputs)) == 1
                if is_joined or gets_shift_twice:
                    return None
                reach.rounded.append(reader.name)
            paths.append((reader, is_joined or isinstance(reader, Concat)))
    return reach


def _passes_shift(layer: Layer) -> bool:
    """Whether a shift of the layer's input shifts its result by as much. Padding stays 0, as its reader knows."""
    is_max_pool = isinstance(layer, Pool) and layer.kind == "max"
    return (is_max_pool or isinstance(layer, Add | Concat | Upsample | Pad)) and layer.activation is None


def _adds_back(graph: Graph, conv: Conv) -> bool:
    """Whether a convolution can undo a shift of its input. With padding, it must mix in the constant channels."""
    has_own_bias = conv.bias is not None and not conv.is_identity
    return has_own_bias and not (conv.per_channel and _is_padded(graph, conv))


def _is_padded(graph: Graph, conv: Conv) -> bool:
    """Whether some of a convolution's windows reach into padding, its own or that of the layer before it."""
    (source,) = conv.inputs
    rows, columns = window_padding(conv, graph.shapes[source])
    return any(rows + columns) or isinstance(graph[source], Pad)


def _idle_lanes(state: RefinementState, channels: Channels, activation: PiecewiseLinear) -> int:
    """How many channels an activation can gain without another word, or 0 if a layer that holds them cannot."""
    ids = channels.ids[activation.name]
    holders = [state.graph[name] for name in channels.occurrences(ids[-1])]
    is_passed_on = any(isinstance(layer, Conv) and passes_channels(layer) for layer in holders)
    if is_passed_on or channels.pinned[ids].any() or any(isinstance(layer, Attention) for layer in holders):
        return 0
    return -len(ids) % state.context.dpu.output_parallel


def _lanes_wanted(state: RefinementState, channels: Channels, activation: PiecewiseLinear, reach: _Reach) -> int:
    """How many constant channels must share the corrections, so that their weights are no larger than the others."""
    ids = channels.ids[activation.name]
    ranges = np.zeros(channels.count, np.float32)
    ranges[ids] = channel_ranges(state.sensitivities[activation.name])
    ratios = []
    for conv in reach.padded_readers:
        terms = conv.weights * ranges[channels.ids[conv.inputs[0]], None]
        corrections = np.abs(terms.sum(axis=2)).max(axis=(0, 1))
        ratios.append(np.median(corrections / (np.abs(terms).max(axis=(0, 1, 2)) + 1e-30)))
    return max(1, math.ceil(max(ratios)))


def _lower(state: RefinementState, reaches: Mapping[str, _Reach]) -> RefinementState:
    """Give the activations in `reaches` their offsets and their constants' values, and correct their readers."""
    graph = state.graph
    sensitivities = dict(state.sensitivities)
    offsets = {}
    for name, reach in reaches.items():
        is_constant = state.maps[name].is_constant
        bounds = {each: _bounds(state, graph[each]) for each in reach.rounded}
        bottoms, tops = zip(*bounds.values(), strict=True)
        middle = (np.min(bottoms, axis=0) + np.max(tops, axis=0)) / 2
        constant = np.max(tops, axis=0)[~is_constant].mean() / 2
        offsets[name] = np.where(is_constant, constant, -middle).astype(np.float32)
        for each, (bottom, top) in bounds.items():
            ranges = np.maximum(top - middle, (middle - bottom) * (1 + _BOTTOM_MARGIN))
            lowered = concentrated_at(sensitivities[each], np.where(is_constant, constant, ranges))
            mean_square = np.where(is_constant, _CONSTANT_POWER * constant**2, lowered.mean_square)
            sensitivities[each] = replace(lowered, mean_square=mean_square)

    return _with_offsets(replace(state, sensitivities=sensitivities), offsets)


def round_zero_points(state: RefinementState) -> RefinementState:
    """Round the offsets to what the DPU can add at the state's positions, and correct their readers for that."""
    offsets = {}
    for layer in state.graph.piecewise:
        rounded = placed(layer, state.positions)
        assert isinstance(rounded, PiecewiseLinear) and rounded.position is not None
        if rounded.offsets is not None:
            constants = Fixed(round_activations(rounded.offsets, rounded.position), rounded.position).real()
            offsets[layer.name] = np.where(state.maps[layer.name].is_constant, constants, rounded.offsets)
    return _with_offsets(state, offsets)


def _with_offsets(state: RefinementState, offsets: Mapping[str, np.ndarray]) -> RefinementState:
    """Give the named activations those `offsets`, and correct the convolutions that read them."""
    graph = state.graph
    layers = [layer for layer in graph.piecewise if layer.name in offsets]
    shifts = _propagate(graph, {layer.name: offsets[layer.name] - layer.offsets_or_zeros for layer in layers})
    maps = {name: each.shifted(shifts[name]) for name, each in state.maps.items()}
    changed: list[Layer] = [replace(layer, offsets=offsets[layer.name]) for layer in layers]
    for conv in graph.convs:
        (source,) = conv.inputs
        if shifts[source].any():
            changed.append(_corrected(conv, shifts[source], maps[source], _is_padded(graph, conv)))
    return state.with_layers(changed, state.sensitivities, maps)


def _bounds(state: RefinementState, layer: Layer) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest value that each channel of an activation or an add should be able to hold."""
    top = channel_tops(state.sensitivities[layer.name])
    if isinstance(layer, PiecewiseLinear):
        at_breakpoints = (layer.slopes[:-1] * np.diff(layer.breakpoints, axis=0)).cumsum(axis=0)
        return at_breakpoints.min(axis=0, initial=0), top
    operands = [state.graph[name] for name in layer.inputs]
    if all(isinstance(each, PiecewiseLinear | Add) and each.activation is None for each in operands):
        return np.maximum(sum(_bounds(state, each)[0] for each in operands), -top), top
    return -top, top


def _propagate(graph: Graph, offsets: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """How far each channel of every tensor is shifted by the `offsets` of some activations."""
    shifts: dict[str, np.ndarray] = {}
    for layer in graph.layers:
        sources = [shifts[name] for name in layer.inputs]
        if isinstance(layer, Concat):
            shifts[layer.name] = np.concatenate(sources)
        elif _passes_shift(layer):
            shifts[layer.name] = np.sum(sources, axis=0)
        else:
            shifts[layer.name] = offsets.get(layer.name, np.zeros(graph.shapes[layer.name].channels, np.float32))
    return shifts


def _corrected(conv: Conv, shifts: np.ndarray, source: ChannelMap, is_padded: bool) -> Conv:
    """The convolution for an input that has been raised by `shifts`, and so now has the map `source`."""
    if conv.per_channel:
        return replace(conv, bias=conv.bias_or_zeros - conv.weights.sum(axis=(0, 1, 2)) * shifts)
    corrections = -(shifts @ conv.weights)  # [rows, columns, outputs]
    if not is_padded:
        return replace(conv, bias=conv.bias_or_zeros + corrections.sum(axis=(0, 1)))
    constants = np.where(source.is_constant, source.shifts, 0)
    shares = (constants / np.square(constants).sum()).astype(np.float32)
    return replace(conv, weights=conv.weights + shares[:, None] * corrections[:, :, None])
