"""Step: put copies of the channels that matter most in the lanes that are idle, each a fraction of a step apart.

The DPU computes channels twelve at a time, so up to eleven more are free. Two copies half a step apart are one
more bit to whoever reads their mean. The offset is in the bias, so a leaky ReLU's negative side gains little.
`widen` pays cycles for further lanes, where they remove the most error.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from yolo2dpu.calibration.channels import Channels, channel_groups, passes_channels, trace_channels
from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.dpu.cycles import elapsed_cycles
from yolo2dpu.dpu.description import LIMITS
from yolo2dpu.network.graph import Conv, Layer, Shape

_FALL = 1.3  # a channel's error falls as its copies to this power. 2 would be perfect offsets, and 1 mere averaging
_FREE = 0.004  # of all cycles, for one group: copies take no arithmetic, but they are loaded and saved


@dataclass(eq=False)
class _Group:
    ids: np.ndarray
    errors: np.ndarray
    times: dict[str, int]  # that each tensor holds it
    extra: int = 0

    def copies(self, extra: int) -> np.ndarray:
        copies = np.ones(len(self.ids), int)
        for _ in range(extra):
            copies[(self.errors * (copies**-_FALL - (copies + 1) ** -_FALL)).argmax()] += 1
        return copies

    def error(self, extra: int) -> float:
        return float((self.errors * self.copies(extra) ** -_FALL).sum())


def use_idle_lanes(state: RefinementState) -> RefinementState:
    graph, lanes = state.graph, state.dpu.output_parallel
    channels = trace_channels(graph, passes_channels)
    errors = np.zeros(channels.count)
    for name, findings in state.survey.items():
        np.add.at(errors, channels.ids[name], findings.noise_stakes * 4.0 ** -state.positions.outputs[name])
    groups = [_Group(ids, errors[ids], _times(channels, ids[0])) for ids in channel_groups(graph, channels)]
    shapes, whole = dict(graph.shapes), _cycles(state, graph.layers, graph.shapes)
    spare = state.widen * whole

    def offer(group: _Group) -> tuple[float, int, int]:
        """For the lanes up to the next full word: the error that goes for each cycle, the lanes, and the cycles."""
        count = -(len(group.ids) + group.extra) % lanes or lanes
        layers = [layer for layer in graph.layers if not group.times.keys().isdisjoint((layer.name, *layer.inputs))]
        wider = _wider(shapes, group, count)
        fits = all(_fits(state, layer, wider) for layer in layers if isinstance(layer, Conv))
        cycles = _cycles(state, layers, wider) - _cycles(state, layers, shapes)
        return (group.error(group.extra) - group.error(group.extra + count)) / (cycles + 1) * fits, count, cycles

    for group in sorted(groups, key=lambda group: -group.errors.sum()):
        worth, count, cycles = offer(group)
        if count < lanes and worth > 0 and cycles <= _FREE * whole * group.errors.sum() / errors.sum() * len(groups):
            shapes, group.extra = _wider(shapes, group, count), count
    while spare > 0 and (affordable := [(*offer(group), group) for group in groups]):
        worth, count, cycles, group = max(affordable, key=lambda each: each[0] * (each[2] <= spare))
        if worth <= 0 or cycles > spare:
            break
        shapes, group.extra, spare = (
            _wider(shapes, group, count),
            group.extra + count,
            spare - max(cycles, whole / 1000),
        )
    copies = np.ones(channels.count, int)
    for group in groups:
        copies[group.ids] = group.copies(group.extra)
    return _with_copies(state, channels, copies)


def _times(channels: Channels, member: int) -> dict[str, int]:
    return {name: int(np.sum(ids == member)) for name, ids in channels.ids.items() if member in ids}


def _wider(shapes: Mapping[str, Shape], group: _Group, count: int) -> dict[str, Shape]:
    changed = {
        name: shapes[name]._replace(channels=shapes[name].channels + count * times)
        for name, times in group.times.items()
    }
    return {**shapes, **changed}


def _cycles(state: RefinementState, layers: Iterable[Layer], shapes: Mapping[str, Shape]) -> int:
    return sum(elapsed_cycles(layer, state.graph, state.dpu, shapes) for layer in layers)


def _fits(state: RefinementState, conv: Conv, shapes: Mapping[str, Shape]) -> bool:
    inputs, outputs = (state.dpu.words(shapes[name].channels) for name in (conv.inputs[0], conv.name))
    depth = conv.size[0] * conv.size[1] * (1 if conv.per_channel else inputs)
    return max(inputs, outputs) <= LIMITS.channel_blocks and depth <= state.dpu.weights_depth


def _with_copies(state: RefinementState, channels: Channels, copies: np.ndarray) -> RefinementState:
    """Each channel's copies lie side by side, and its readers take their mean."""
    counts = {name: copies[ids] for name, ids in channels.ids.items()}
    changed: list[Layer] = []
    for layer in state.graph.piecewise:
        made = counts[layer.name]
        changed.append(layer.take_outputs(np.arange(len(made)).repeat(made)))
    for conv in state.graph.convs:
        read, made = counts[conv.inputs[0]], counts[conv.name]
        weights, bias = conv.weights.repeat(made, axis=3), None if conv.bias is None else conv.bias.repeat(made)
        if conv.is_identity:
            weights = np.eye(made.sum(), dtype=np.float32)[None, None]
        elif not conv.per_channel:
            weights = (weights / read[:, None]).repeat(read, axis=2).astype(np.float32)
        if bias is not None and not conv.is_identity:
            offsets = np.concatenate([(np.arange(count) + 0.5) / count - 0.5 for count in made])
            bias = bias + np.ldexp(offsets, -state.positions.outputs[conv.name]).astype(np.float32)
        changed.append(replace(conv, weights=weights, bias=bias))
    survey = {name: findings.repeated(counts[name]) for name, findings in state.survey.items()}
    return replace(state, model=state.model.with_graph(state.graph.replacing(changed)), survey=survey)
