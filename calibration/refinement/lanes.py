"""Step: put copies of the most sensitive channels in the lanes that are idle, each a fraction of a step apart.

The DPU computes channels twelve at a time, one in each lane, so up to eleven more are free. Two copies half a step
apart are one more bit to whoever reads their mean. The offset is in the bias, so a leaky ReLU's negative side gains
little. `widen` pays cycles for further lanes, where they remove the most error.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from yolo2dpu.calibration.channels import Channels, channel_groups, passes_channels, trace_channels
from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.dpu.cycles import elapsed_cycles
from yolo2dpu.dpu.description import LIMITS, Dpu
from yolo2dpu.network.graph import Activate, Conv, Graph, Layer, PiecewiseLinear, Shape

_DECAY = 1.3  # a channel's error falls as its copies to this power. 2 would be perfect offsets, and 1 mere averaging
_PIECES_STEP = 0.03  # fitted pieces are about as far from a smooth activation as rounding it with this step is
_FREE_SHARE = 0.004  # of all cycles, for an average group: copies take no arithmetic, but they are loaded and saved
_MOST_WIDENINGS = 1000  # each is charged at least one in so many of all cycles, so that free ones come to an end


def use_idle_lanes(state: RefinementState) -> RefinementState:
    """Copy channels into the lanes that cost no cycles, and then into as many more as `widen` pays for."""
    channels = trace_channels(state.graph, passes_channels)
    errors = np.zeros(channels.count)
    for name, sensitivity in state.sensitivities.items():
        scales = state.maps[name].scales
        squared_steps = np.where(scales, 4.0 ** -state.positions.outputs[name], 0)  # a constant is exact
        if isinstance(state.context.teacher.graph[name], Activate) and isinstance(state.graph[name], PiecewiseLinear):
            squared_steps += (_PIECES_STEP * scales) ** 2  # copies get different pieces, so those errors fall too
        np.add.at(errors, channels.ids[name], sensitivity.by_channel * squared_steps)
    groups = [_Group(ids, errors[ids], channels.occurrences(ids[0])) for ids in channel_groups(state.graph, channels)]

    planner = _LanePlanner(state.graph, state.context.dpu, groups)
    planner.take_free_lanes(errors.sum())
    planner.buy_lanes(state.context.widen)

    copies = np.ones(channels.count, int)
    for group in groups:
        copies[group.ids] = group.copies(group.extra_lanes)
    return _with_copies(state, channels, copies)


@dataclass(eq=False)
class _Group:
    """Channels that are in the same tensors, and how many further lanes they have been given so far."""

    ids: np.ndarray
    errors: np.ndarray  # from rounding each channel, up to a constant factor
    occurrences: dict[str, int]  # how many times each tensor holds the group
    extra_lanes: int = 0

    def copies(self, extra_lanes: int) -> np.ndarray:
        """How many times each channel stands, if each of `extra_lanes` goes to the one whose error it lowers most."""
        copies = np.ones(len(self.ids), int)
        for _ in range(extra_lanes):
            gains = self.errors * (copies**-_DECAY - (copies + 1) ** -_DECAY)
            copies[gains.argmax()] += 1
        return copies

    def error(self, extra_lanes: int) -> float:
        """The group's rounding error if it has `extra_lanes` for copies."""
        return float((self.errors * self.copies(extra_lanes) ** -_DECAY).sum())


class _Widening(NamedTuple):
    """Further lanes for one group, with their cost and their benefit."""

    group: _Group
    lanes: int
    cycles: int
    gain_per_cycle: float  # the error that they remove; 0 if the DPU cannot run the wider layers


class _LanePlanner:
    """Hands out lanes to groups of channels, and follows what that does to the shapes of a graph's tensors."""

    def __init__(self, graph: Graph, dpu: Dpu, groups: list[_Group]) -> None:
        self._graph = graph
        self._dpu = dpu
        self._groups = groups
        self._shapes = dict(graph.shapes)
        self._total_cycles = self._cycles(graph.layers, graph.shapes)

    def take_free_lanes(self, total_error: float) -> None:
        """Fill each group's last word, if moving the copies takes few cycles for its share of `total_error`."""
        for group in sorted(self._groups, key=lambda group: -group.errors.sum()):
            widening = self._next_widening(group)
            allowed = _FREE_SHARE * self._total_cycles * group.errors.sum() / total_error * len(self._groups)
            is_idle = widening.lanes < self._dpu.output_parallel
            if is_idle and widening.gain_per_cycle > 0 and widening.cycles <= allowed:
                self._apply(widening)

    def buy_lanes(self, share: float) -> None:
        """Spend up to `share` of the graph's cycles on lanes, always where a cycle removes the most error."""
        spare = share * self._total_cycles
        while spare > 0:
            widenings = map(self._next_widening, self._groups)
            affordable = [each for each in widenings if each.gain_per_cycle > 0 and each.cycles <= spare]
            if not affordable:
                return
            best = max(affordable, key=lambda widening: widening.gain_per_cycle)
            self._apply(best)
            spare -= max(best.cycles, self._total_cycles / _MOST_WIDENINGS)

    def _next_widening(self, group: _Group) -> _Widening:
        """What it would cost and gain to widen a group to its next full word."""
        word = self._dpu.output_parallel
        lanes = word - (len(group.ids) + group.extra_lanes) % word
        wider = self._wider_shapes(group, lanes)
        affected = [
            layer
            for layer in self._graph.layers
            if any(name in group.occurrences for name in (layer.name, *layer.inputs))
        ]
        cycles = self._cycles(affected, wider) - self._cycles(affected, self._shapes)
        if not all(self._is_within_limits(layer, wider) for layer in affected if isinstance(layer, Conv)):
            return _Widening(group, lanes, cycles, 0.0)
        gain = group.error(group.extra_lanes) - group.error(group.extra_lanes + lanes)
        return _Widening(group, lanes, cycles, gain / (cycles + 1))

    def _apply(self, widening: _Widening) -> None:
        """Give a group the lanes of `widening`."""
        self._shapes = self._wider_shapes(widening.group, widening.lanes)
        widening.group.extra_lanes += widening.lanes

    def _wider_shapes(self, group: _Group, lanes: int) -> dict[str, Shape]:
        """The shapes of all tensors if `group` had `lanes` more channels."""
        shapes = dict(self._shapes)
        for name, times in group.occurrences.items():
            shapes[name] = shapes[name]._replace(channels=shapes[name].channels + lanes * times)
        return shapes

    def _cycles(self, layers: Iterable[Layer], shapes: Mapping[str, Shape]) -> int:
        """The cycles that `layers` take with tensors of `shapes`, loading and saving included."""
        return sum(elapsed_cycles(layer, self._graph, self._dpu, shapes) for layer in layers)

    def _is_within_limits(self, conv: Conv, shapes: Mapping[str, Shape]) -> bool:
        """Whether the DPU has room for a convolution's channels and one of its filters, with tensors of `shapes`."""
        input_words = self._dpu.words(shapes[conv.inputs[0]].channels)
        output_words = self._dpu.words(shapes[conv.name].channels)
        filter_depth = math.prod(conv.size) * (1 if conv.per_channel else input_words)
        return max(input_words, output_words) <= LIMITS.channel_blocks and filter_depth <= self._dpu.weights_depth


def _with_copies(state: RefinementState, channels: Channels, copies: np.ndarray) -> RefinementState:
    """The state in which each channel stands as many times as `copies` has for its id, side by side."""
    counts = {name: copies[ids] for name, ids in channels.ids.items()}
    taken = {name: np.arange(len(made)).repeat(made) for name, made in counts.items()}
    maps = {name: each.take(taken[name]) for name, each in state.maps.items()}
    changed: list[Layer] = []
    for layer in state.graph.weighted:
        layer = layer.take_outputs(taken[layer.name])
        if isinstance(layer, Conv):
            layer = _reading_copies(layer, counts[layer.inputs[0]])
            if layer.bias is not None and not layer.is_identity:
                stagger = _stagger(counts[layer.name], state.positions.outputs[layer.name])
                layer = replace(layer, bias=layer.bias + stagger)
                maps[layer.name] = maps[layer.name].shifted(stagger)
        changed.append(layer)
    sensitivities = {name: sensitivity.repeated(counts[name]) for name, sensitivity in state.sensitivities.items()}
    return state.with_layers(changed, sensitivities, maps)


def _reading_copies(conv: Conv, copies: np.ndarray) -> Conv:
    """The convolution for an input whose channels stand `copies` times. If it mixes channels, it takes their mean."""
    if conv.is_identity:
        return replace(conv, weights=np.eye(copies.sum(), dtype=np.float32)[None, None])
    if conv.per_channel:
        return conv
    return replace(conv, weights=(conv.weights / copies[:, None]).repeat(copies, axis=2).astype(np.float32))


def _stagger(copies: np.ndarray, position: int) -> np.ndarray:
    """The changes of bias that spread each channel's `copies` evenly over one step at `position`."""
    offsets = np.concatenate([(np.arange(count) + 0.5) / count - 0.5 for count in copies])
    return np.asarray(np.ldexp(offsets, -position), np.float32)
