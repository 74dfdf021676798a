"""Meeting a budget of DPU cycles greedily: the next cut is always the one with the least error per cycle saved."""

import math
from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from yolo2dpu.calibration.pruning.low_rank import narrow_name
from yolo2dpu.common.errors import UserError
from yolo2dpu.dpu.cycles import cycles
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.graph import Conv, Graph, Layer, Shape


class Unreachable(UserError):
    """The model has fewer cycles to give than were asked for."""


@dataclass(frozen=True, eq=False)
class PrunableGroup:
    """Channels that are in the same tensors and can be removed, in the order in which they would go."""

    errors: np.ndarray  # from removing each, once those before it are gone
    occurrences: Mapping[str, int]  # how many times each tensor holds them


@dataclass(eq=False)
class _GroupState:
    """How far a group has been cut, and what is known of its further cuts."""

    group: PrunableGroup
    layers: list[Layer]  # whose cycles depend on the group's width
    removed: int = 0
    savings: dict[int, int] = field(default_factory=dict)  # cycles by further channels removed, until `layers` change


class _Cut(NamedTuple):
    """The removal of a group's next channels."""

    state: _GroupState
    channels: int
    saved_cycles: int
    error_per_cycle: float


class CutPlanner:
    """Chooses cuts, and follows what they do to the shapes of a graph's tensors.

    Each `factorizable` convolution has a narrow tensor, which starts as wide as its result and can be cut like any
    other. The convolution counts as two halves around that tensor as soon as those are the cheaper.
    """

    def __init__(self, graph: Graph, factorizable: Collection[Conv], dpu: Dpu) -> None:
        self._graph = graph
        self._dpu = dpu
        self._halves = {conv.name: _placeholder_halves(conv) for conv in factorizable}
        self._shapes = graph.shapes | {narrow_name(conv): graph.shapes[conv.name] for conv in factorizable}

    def cut(self, groups: list[PrunableGroup], share: float) -> list[int]:
        """Cut until `share` of the cycles is saved, and return how many channels each of `groups` has lost."""
        states = [_GroupState(group, self._layers_of(group)) for group in groups]
        original = self._cycles(self._graph.layers, self._shapes)
        to_save = share * original
        while to_save > 0:
            cuts = [cut for state in states for cut in self._possible_cuts(state, to_save)]
            if not cuts:
                given = share - to_save / original
                raise Unreachable(f"prune={share:g} cannot be reached: this model has {given:.0%} to give. Lower it.")
            best = min(cuts, key=lambda cut: cut.error_per_cycle)
            self._shapes |= self._narrower_shapes(best.state.group, best.channels)
            best.state.removed += best.channels
            to_save -= best.saved_cycles
            changed = set(best.state.layers)
            for state in states:
                if not changed.isdisjoint(state.layers):
                    state.savings.clear()
        return [state.removed for state in states]

    def factorizations(self) -> Iterator[tuple[Conv, int]]:
        """Yield the convolutions that the cuts have left cheaper as two, each with the channels between its halves."""
        for conv in self._graph.convs:
            if self._is_cheaper_as_two(conv, self._shapes):
                yield conv, self._shapes[narrow_name(conv)].channels

    def _possible_cuts(self, state: _GroupState, to_save: float) -> Iterator[_Cut]:
        """Yield ever deeper cuts of a group, each to a multiple of the DPU's parallelism, while they get cheaper.

        One word at a time would not do, since a factorization saves cycles only from some depth on. Cycles beyond
        those still `to_save` count for nothing.
        """
        word = self._dpu.output_parallel
        errors = state.group.errors[state.removed :]
        shallowest = len(errors) % word or word
        cheapest = math.inf
        for channels in range(shallowest, len(errors), word):
            saved = self._saved_cycles(state, channels)
            if saved <= 0:
                continue
            error_per_cycle = errors[:channels].sum() / min(saved, to_save)
            if error_per_cycle >= cheapest:
                return
            cheapest = error_per_cycle
            yield _Cut(state, channels, saved, error_per_cycle)

    def _saved_cycles(self, state: _GroupState, channels: int) -> int:
        """The cycles that removing a group's next `channels` would save."""
        if channels not in state.savings:
            narrower = ChainMap(self._narrower_shapes(state.group, channels), self._shapes)
            state.savings[channels] = self._cycles(state.layers, self._shapes) - self._cycles(state.layers, narrower)
        return state.savings[channels]

    def _narrower_shapes(self, group: PrunableGroup, channels: int) -> dict[str, Shape]:
        """The shapes of the tensors that hold `group`, if it had `channels` fewer."""
        return {
            name: self._shapes[name]._replace(channels=self._shapes[name].channels - channels * times)
            for name, times in group.occurrences.items()
        }

    def _layers_of(self, group: PrunableGroup) -> list[Layer]:
        """The layers that read or make a group's channels, whole or in either of their halves."""
        layers = []
        for layer in self._graph.layers:
            forms = (layer, *self._halves.get(layer.name, ()))
            if any(name in group.occurrences for form in forms for name in (form.name, *form.inputs)):
                layers.append(layer)
        return layers

    def _cycles(self, layers: Collection[Layer], shapes: Mapping[str, Shape]) -> int:
        """The cycles of arithmetic that `layers` take with tensors of `shapes`, each in its cheaper form."""
        total = 0
        for layer in layers:
            parts = self._halves[layer.name] if self._is_cheaper_as_two(layer, shapes) else (layer,)
            total += sum(cycles(part, shapes, self._dpu) for part in parts)
        return total

    def _is_cheaper_as_two(self, layer: Layer, shapes: Mapping[str, Shape]) -> bool:
        """Whether a layer can be factorized, and its halves take fewer cycles than it, with tensors of `shapes`."""
        if layer.name not in self._halves:
            return False
        first, second = self._halves[layer.name]
        # The count takes moving data for free. To be safe, a new tensor must earn a cycle for each of its words.
        traffic = math.prod(shapes[first.name]) / self._dpu.output_parallel
        as_two = cycles(first, shapes, self._dpu) + cycles(second, shapes, self._dpu)
        return traffic + as_two < cycles(layer, shapes, self._dpu)


def _placeholder_halves(conv: Conv) -> tuple[Conv, Conv]:
    """The two halves of a factorized convolution, with the names and kernel sizes that cycles are counted from.

    Their weights mean nothing.
    """
    name = narrow_name(conv)
    return replace(conv, name=name), replace(conv, inputs=(name,), weights=conv.weights[:1, :1])
