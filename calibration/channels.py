"""Which channels of different tensors are one and the same, for rescaling and for pruning."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import assert_never

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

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
    Upsample,
    Weighted,
)


@dataclass(frozen=True, eq=False)
class Channels:
    """An id for each channel of each tensor. Channels that can be rescaled or removed only together share one."""

    ids: dict[str, np.ndarray]  # for each tensor, the id of each of its channels
    pinned: np.ndarray  # for each id, whether it must stay as it is: the outside, a reshape or a softmax depends on it

    @property
    def count(self) -> int:
        """How many different ids there are."""
        return len(self.pinned)

    def occurrences(self, channel: int) -> dict[str, int]:
        """How many times each tensor that has the id `channel` holds it. A concat may hold it more than once."""
        return {name: int(np.sum(ids == channel)) for name, ids in self.ids.items() if channel in ids}


def trace_channels(graph: Graph, passes: Callable[[Weighted], bool]) -> Channels:
    """Follow every channel through the graph, and give it an id.

    A layer with weights makes new channels, unless `passes` says that it hands on those of its input. An add or a
    depth-to-space merges the ids of its inputs, attention hands on those of its values, and other layers keep the ids
    that they are given.
    """
    ids: dict[str, np.ndarray] = {}
    count = 0
    links = [np.zeros((2, 0), int)]  # each column is two ids to merge
    pinned = []
    for layer in graph.layers:
        sources = [ids[name] for name in layer.inputs]
        if _makes_channels(layer, passes):
            ids[layer.name] = count + np.arange(graph.shapes[layer.name].channels)
            count += len(ids[layer.name])
        elif isinstance(layer, Concat):
            ids[layer.name] = np.concatenate(sources)
        elif isinstance(layer, Attention):
            queries, keys, values = sources
            ids[layer.name] = values
            pinned += [queries, keys]
        else:
            ids[layer.name] = sources[0]
            links += [np.stack([sources[0], other]) for other in sources[1:]]
        if isinstance(layer, Input | Reshape) or layer.name in graph.outputs:
            pinned.append(ids[layer.name])
        if isinstance(layer, Reshape):
            pinned += sources

    pairs = np.concatenate(links, axis=1)
    adjacency = coo_array((np.ones(pairs.shape[1]), pairs), (count, count))
    merged_count, merged = connected_components(adjacency, directed=False)
    is_pinned = np.isin(np.arange(merged_count), merged[np.concatenate(pinned)])
    return Channels({name: merged[own] for name, own in ids.items()}, is_pinned)


def channel_groups(graph: Graph, channels: Channels) -> list[np.ndarray]:
    """Group the ids that are not pinned by the tensors that hold them. Layers joined by adds share a group."""
    membership = np.zeros((channels.count, len(graph.layers)), bool)
    for column, layer in enumerate(graph.layers):
        membership[channels.ids[layer.name], column] = True
    _, labels = np.unique(np.packbits(membership, axis=1), axis=0, return_inverse=True)
    groups = [np.flatnonzero((labels == label) & ~channels.pinned) for label in range(labels.max() + 1)]
    return [group for group in groups if len(group)]


def _makes_channels(layer: Layer, passes: Callable[[Weighted], bool]) -> bool:
    """Whether the layer's channels are new ones, and not those of its inputs."""
    match layer:
        case Input() | Reshape():
            return True
        case Conv() | PiecewiseLinear():
            return not passes(layer)
        case Add() | Activate() | Concat() | Upsample() | DepthToSpace() | Attention() | Pool() | Pad():
            return False  # each keeps its inputs' channels in order
        case Lowered():
            raise AssertionError("the graph must be legalized first")
        case _:
            assert_never(layer)


def passes_channels(layer: Weighted) -> bool:
    """Whether a layer with weights mixes no channels, so that each output channel comes from one input channel."""
    return isinstance(layer, PiecewiseLinear) or layer.per_channel or layer.is_identity


def is_identity(layer: Layer) -> bool:
    """Whether the layer is an identity convolution, which is there only to carry an activation."""
    return isinstance(layer, Conv) and layer.is_identity
