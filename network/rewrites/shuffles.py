"""Rewrite: a channel shuffle, or any other slice, goes into the weights of the convolutions around it.

No value is moved. Each channel stays where its layer saves it, and the layers that read it have their weights in that
order. A convolution whose channels go to different readers is first cut into one for each.
"""

import math
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yolo2dpu.network.graph import Activate, ChannelSlice, Concat, Conv, Graph, Layer, Pad, Pool, Upsample, rewired
from yolo2dpu.network.rewrites.applying import apply_rewrite
from yolo2dpu.network.rewrites.channel_slices import conv_part


class _Origin(NamedTuple):
    """The layer that computes a channel, and the channel's index there."""

    layer: str
    channel: int


def fold_shuffles(graph: Graph) -> Graph:
    """Remove each slice that the layers around it can do without. Its readers get the same values."""
    if not any(isinstance(layer, ChannelSlice) for layer in graph.layers):
        return graph
    graph = _cut_by_readers(_with_slices_as_filters(graph))
    return _Folding(graph).folded()


def _with_slices_as_filters(graph: Graph) -> Graph:
    """Replace the slices of a convolution by ones that have just those filters, if no filter then runs twice."""
    layers = []
    renamed: dict[str, str] = {}
    for layer in graph.layers:
        source = graph[layer.inputs[0]] if layer.inputs else None
        if isinstance(layer, ChannelSlice) and isinstance(source, Conv) and _is_only_shared_out(source, graph):
            part = conv_part(source, f"_{layer.name}", layer.channels)
            renamed[layer.name] = part.name
            layer = part
        layers.append(rewired(layer, renamed))
    return Graph(tuple(layers), tuple(renamed.get(name, name) for name in graph.outputs)).without_dead_layers()


def _is_only_shared_out(conv: Conv, graph: Graph) -> bool:
    """Whether only slices read an ordinary convolution, and together take no more channels than it has."""
    every = range(conv.weights.shape[3])
    taken = sum(len(each.channels if isinstance(each, ChannelSlice) else every) for each in graph.consumers[conv.name])
    return _is_ordinary(conv) and conv.name not in graph.outputs and taken <= len(every)


def _is_ordinary(layer: Layer) -> bool:
    """Whether a layer is a convolution that mixes its input's channels."""
    return isinstance(layer, Conv) and layer.kind == "conv"


def _is_per_channel(layer: Layer) -> bool:
    """Whether each channel of a layer's result comes from the same channel of its one input."""
    return isinstance(layer, Pool | Pad | Upsample | Activate) or (isinstance(layer, Conv) and layer.per_channel)


class _Origins:
    """Where the channels of each tensor are computed, behind all slices and concats. Layers are added in order."""

    def __init__(self) -> None:
        self.of: dict[str, list[_Origin]] = {}
        self.sliced: set[str] = set()  # the slices, and the concats that have one among their parts

    def add(self, layer: Layer, channels: int) -> None:
        """Record the origins of a layer that has so many channels."""
        if isinstance(layer, ChannelSlice):
            self.of[layer.name] = [self.of[layer.inputs[0]][channel] for channel in layer.channels]
            self.sliced.add(layer.name)
        elif isinstance(layer, Concat):
            self.of[layer.name] = [origin for name in layer.inputs for origin in self.of[name]]
            if not self.sliced.isdisjoint(layer.inputs):
                self.sliced.add(layer.name)
        else:
            self.of[layer.name] = [_Origin(layer.name, channel) for channel in range(channels)]


def _cut_by_readers(graph: Graph) -> Graph:
    """Cut each convolution into the groups of channels that have the same readers, if all of those take any order."""
    origins = _Origins()
    readers: dict[_Origin, set[str]] = defaultdict(set)
    fixed: set[str] = set()  # the layers whose channels something needs in their order
    for layer in graph.layers:
        origins.add(layer, graph.shapes[layer.name].channels)
        if layer.name in graph.outputs:
            fixed.update(origin.layer for origin in origins.of[layer.name])
        if isinstance(layer, ChannelSlice | Concat):
            continue
        for origin in (origin for name in layer.inputs for origin in origins.of[name]):
            readers[origin].add(layer.name)
            if not (_is_ordinary(layer) or _is_per_channel(layer)):
                fixed.add(origin.layer)

    def rewrite(layer: Layer, graph: Graph) -> list[Layer]:
        if not isinstance(layer, Conv) or not _is_ordinary(layer) or layer.name in fixed:
            return []
        groups: dict[frozenset[str], list[int]] = defaultdict(list)
        for origin in origins.of[layer.name]:
            groups[frozenset(readers[origin])].append(origin.channel)
        return _in_groups(layer, list(groups.values())) if len(groups) > 1 else []

    return apply_rewrite(graph, rewrite)[0]


def _in_groups(conv: Conv, groups: list[list[int]]) -> list[Layer]:
    """A convolution for each group of channels, their concat, and the slice that restores the order."""
    parts = [conv_part(conv, f"_part{number}", group) for number, group in enumerate(groups, 1)]
    joined = Concat(name=f"{conv.name}_groups", inputs=tuple(part.name for part in parts))
    order = tuple(np.argsort(np.concatenate(groups)).tolist())
    return [*parts, joined, ChannelSlice(name=conv.scope_with("_order"), inputs=(joined.name,), channels=order)]


class _Folding:
    """Goes through a graph, and has the readers of slices read the layers behind those instead."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._layers: list[Layer] = []
        self._origins = _Origins()
        self._holders: dict[frozenset[str], str] = {}  # for a set of layers, the tensor that has all their channels

    def folded(self) -> Graph:
        """The graph with only those slices that something still reads."""
        renamed: dict[str, str] = {}
        for layer in self._graph.layers:
            renamed[layer.name] = self._fold(rewired(layer, renamed), self._graph.shapes[layer.name].channels)
        outputs = tuple(renamed[name] for name in self._graph.outputs)
        return Graph(tuple(self._layers), outputs).without_dead_layers()

    def _add(self, layer: Layer, channels: int) -> str:
        """Append a layer that has so many channels, and return its name."""
        self._layers.append(layer)
        self._origins.add(layer, channels)
        if layer.name not in self._origins.sliced:
            self._holders.setdefault(frozenset(origin.layer for origin in self._origins.of[layer.name]), layer.name)
        return layer.name

    def _fold(self, layer: Layer, channels: int) -> str:
        """Append the layers that stand for `layer`, and name the one that has its result."""
        if isinstance(layer, ChannelSlice):
            wanted = self._origins.of[layer.inputs[0]]
            return self._sliced(layer.name, *self._find([wanted[channel] for channel in layer.channels]))
        if not (_is_ordinary(layer) or _is_per_channel(layer)) or layer.inputs[0] not in self._origins.sliced:
            return self._add(layer, channels)
        holder, places = self._find(self._origins.of[layer.inputs[0]])
        held = len(self._origins.of[holder])
        if isinstance(layer, Conv) and not layer.per_channel and _is_cheaper_whole(layer, held):
            weights = np.zeros((*layer.size, held, channels), np.float32)
            for channel, place in enumerate(places):  # one by one, since a channel may be read twice
                weights[:, :, place] += layer.weights[:, :, channel]
            return self._add(replace(layer, inputs=(holder,), weights=weights, is_identity=False), channels)
        if _is_per_channel(layer) and sorted(places) == list(range(held)):
            reordered = layer.take_outputs(np.argsort(places)) if isinstance(layer, Conv) else layer
            self._add(replace(reordered, inputs=(holder,)), channels)
            return self._sliced(f"{layer.name}_order", layer.name, places)
        return self._add(layer, channels)

    def _find(self, wanted: list[_Origin]) -> tuple[str, list[int]]:
        """A tensor that has all those channels and involves no slice, and the place of each in it."""
        sources = tuple(dict.fromkeys(origin.layer for origin in wanted))
        if frozenset(sources) not in self._holders:
            channels = sum(len(self._origins.of[source]) for source in sources)
            self._add(Concat(name=f"shuffle_{len(self._layers)}/concat", inputs=sources), channels)
        holder = self._holders[frozenset(sources)]
        place_of = {origin: place for place, origin in enumerate(self._origins.of[holder])}
        return holder, [place_of[origin] for origin in wanted]

    def _sliced(self, name: str, source: str, channels: list[int]) -> str:
        """Append the slice that takes those channels of `source`, unless they are all of them, in order."""
        is_output = name in self._graph.outputs  # which keeps a layer of its own, since `source` may be another
        if not is_output and channels == list(range(len(self._origins.of[source]))):
            return source
        return self._add(ChannelSlice(name=name, inputs=(source,), channels=tuple(channels)), len(channels))


def _is_cheaper_whole(conv: Conv, held: int) -> bool:
    """Whether reading all `held` channels, some with weights of zero, costs no more than copying out those it needs."""
    needed, filters = map(int, conv.weights.shape[2:])
    return (held - needed) * filters * math.prod(conv.size) <= held * needed * math.prod(conv.stride)
