"""Rewrites of channel slices, which the DPU lacks: each is made free where it can be, and else a convolution."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from yolo2dpu.network.graph import ChannelSlice, Concat, Conv, Graph, Layer, new_conv, rewired
from yolo2dpu.network.rewrites.applying import apply_rewrite


def cut_at_slices(layer: Layer, graph: Graph) -> list[Layer]:
    """Replace a convolution whose result is sliced by one for each part, and their concat.

    `read_parts_directly` then has each slice's readers read its part directly.
    """
    if not isinstance(layer, Conv) or layer.kind != "conv" or layer.name in graph.outputs:
        return []
    slices = [reader for reader in graph.consumers[layer.name] if isinstance(reader, ChannelSlice)]
    cuts = {end for each in slices if each.span for end in (each.span.start, each.span.stop)}
    if not cuts:
        return []
    bounds = sorted({0, *cuts, layer.weights.shape[3]})
    parts = [conv_part(layer, f"_from{start}", range(start, stop)) for start, stop in pairwise(bounds)]
    return [*parts, Concat(name=f"{layer.name}_parts", inputs=tuple(part.name for part in parts))]


def conv_part(conv: Conv, suffix: str, channels: Sequence[int]) -> Conv:
    """A new convolution that makes those output channels of `conv`, with `suffix` on its names."""
    weights = np.ascontiguousarray(conv.weights[..., list(channels)])
    bias = conv.bias_or_zeros[list(channels)]
    part = new_conv(conv.scope_with(suffix), conv.inputs[0], weights, bias)
    if conv.activation:
        part = replace(part, activation=replace(conv.activation, node=conv.activation.node + suffix))
    return replace(part, stride=conv.stride, padding=conv.padding)


def read_parts_directly(graph: Graph) -> Graph:
    """Replace each slice that takes whole inputs of a concat by that input, or by the concat of those inputs."""
    layers = []
    same: dict[str, str] = {}
    for layer in graph.layers:
        parts = _whole_parts(layer, graph) if isinstance(layer, ChannelSlice) else ()
        if len(parts) == 1:
            same[layer.name] = same.get(parts[0], parts[0])
        elif parts:
            layer = Concat(name=layer.name, inputs=parts)
        layers.append(rewired(layer, same))
    return Graph(tuple(layers), graph.outputs).without_dead_layers()


def _whole_parts(layer: ChannelSlice, graph: Graph) -> tuple[str, ...]:
    """The inputs of a concat that together are exactly the channels that `layer` takes from it, or none."""
    source = graph[layer.inputs[0]]
    if not isinstance(source, Concat):
        return ()
    starts = accumulate((graph.shapes[name].channels for name in source.inputs), initial=0)
    starting_at = dict(zip(starts, source.inputs, strict=False))
    parts = []
    rest = layer.channels
    while rest:
        if rest[0] not in starting_at:
            return ()
        parts.append(starting_at[rest[0]])
        count = graph.shapes[parts[-1]].channels
        if rest[:count] != tuple(range(rest[0], rest[0] + count)):
            return ()
        rest = rest[count:]
    return tuple(parts)


def slices_as_convs(graph: Graph) -> Graph:
    """The graph with a 1x1 convolution in place of each slice, for the DPU and for formats that have no slices."""

    def rewrite(layer: Layer, graph: Graph) -> list[Layer]:
        if not isinstance(layer, ChannelSlice):
            return []
        # An earlier slice has been renamed by now, so the input is looked up under the name that it had.
        source = graph[layer.name].inputs[0]
        return [selecting_conv(layer.name, layer.inputs[0], graph.shapes[source].channels, layer.channels)]

    return apply_rewrite(graph, rewrite)[0]


def selecting_conv(scope: str, source: str, count: int, channels: Sequence[int]) -> Conv:
    """A 1x1 convolution that copies those of the `count` channels of `source`. An index past them gives zeros."""
    weights = np.equal.outer(np.arange(count), channels).astype(np.float32)[None, None]
    return new_conv(scope, source, weights, np.zeros(len(channels), np.float32))
