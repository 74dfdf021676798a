"""Which channels of different tensors are one and the same, for rescaling and for pruning."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import assert_never

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from yolo2dpu.network.graph import Activate, Add, Concat, Conv, Graph, Input, Layer, Pad, Pool, Reshape, Upsample


@dataclass(frozen=True, eq=False)
class Channels:
    ids: dict[str, np.ndarray]  # for each tensor, the id of each of its channels
    pinned: np.ndarray  # for each id, whether the outside world or a reshape depends on it

    @property
    def count(self) -> int:
        return len(self.pinned)


def trace_channels(graph: Graph, passes: Callable[[Conv], bool]) -> Channels:
    """A convolution makes new channels, unless it `passes` them on. Adds merge them, and the rest keep them."""
    ids: dict[str, np.ndarray] = {}
    count, links, pinned = 0, [np.zeros((2, 0), int)], []
    for layer in graph.layers:
        sources = [ids[name] for name in layer.inputs]
        if _makes_channels(layer, passes):
            ids[layer.name] = count + np.arange(graph.shapes[layer.name].channels)
            count += len(ids[layer.name])
        elif isinstance(layer, Concat):
            ids[layer.name] = np.concatenate(sources)
        else:
            ids[layer.name] = sources[0]
            links += [np.stack([sources[0], other]) for other in sources[1:]]
        if isinstance(layer, Input | Reshape) or layer.name in graph.outputs:
            pinned += [ids[layer.name], *(sources if isinstance(layer, Reshape) else [])]
    pairs = np.concatenate(links, axis=1)
    count, merged = connected_components(coo_array((np.ones(pairs.shape[1]), pairs), (count, count)), False)
    return Channels(
        {name: merged[own] for name, own in ids.items()}, np.isin(np.arange(count), merged[np.concatenate(pinned)])
    )


def channel_groups(graph: Graph, channels: Channels) -> list[np.ndarray]:
    """The free channels that are in exactly the same tensors. Layers joined by adds share theirs."""
    membership = np.zeros((channels.count, len(graph.layers)), bool)
    for column, layer in enumerate(graph.layers):
        membership[channels.ids[layer.name], column] = True
    _, labels = np.unique(np.packbits(membership, axis=1), axis=0, return_inverse=True)
    groups = [np.flatnonzero((labels == label) & ~channels.pinned) for label in range(labels.max() + 1)]
    return [group for group in groups if len(group)]


def _makes_channels(layer: Layer, passes: Callable[[Conv], bool]) -> bool:
    match layer:
        case Input() | Reshape():
            return True
        case Conv():
            return not passes(layer)
        case Add() | Activate() | Concat() | Upsample() | Pool() | Pad():
            return False
        case _:
            assert_never(layer)


def passes_channels(layer: Layer) -> bool:
    """Whether it is a convolution that mixes no channels."""
    return isinstance(layer, Conv) and (layer.per_channel or is_identity(layer))


def is_fitted(layer: Conv) -> bool:
    """Whether its weights may be solved or trained anew. The others only stand for an activation."""
    return layer.kind != "curve" and not is_identity(layer)


def is_identity(layer: Conv) -> bool:
    """Whether the convolution is there only to carry an activation."""
    height, width, inputs, outputs = layer.weights.shape
    if (height, width, inputs) != (1, 1, outputs) or layer.per_channel or layer.bias_or_zeros.any():
        return False
    return np.array_equal(layer.weights[0, 0], np.eye(outputs))
