"""Rewrites of what the DPU cannot run into equivalents that it can. The outputs do not change."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from yolo2dpu.common import limits
from yolo2dpu.network.arithmetic import MAX_POOL_SIDE
from yolo2dpu.network.graph import Activate, Concat, Conv, Graph, Layer, Pool, new_conv
from yolo2dpu.network.model import Model

# A rewrite gives the layers that replace one layer, or none if it does not apply.
Rewrite = Callable[[Layer, Graph], list[Layer]]


def chain_large_max_pool(layer: Layer, graph: Graph) -> list[Layer]:
    """A stride-1 maximum over a, then over b, is the maximum over a + b - 1.

    All but one link are odd, so that the padding lands on the same sides as before.
    """
    if not (isinstance(layer, Pool) and layer.kind == "max" and layer.stride == (1, 1)):
        return []
    if max(layer.size) <= MAX_POOL_SIDE:
        return []
    link = 5  # at most 2 rows of padding a side, and 9 and 13 come out even
    chain: list[Layer] = []
    height, width = layer.size
    inputs = layer.inputs
    while max(height, width) > link:
        size = link if height > link else 1, link if width > link else 1
        chain.append(replace(layer, name=f"{layer.name}_part{len(chain) + 1}", inputs=inputs, size=size))
        height, width, inputs = height - size[0] + 1, width - size[1] + 1, (chain[-1].name,)
    return [*chain, replace(layer, inputs=inputs, size=(height, width))]


def _needs_carrier(layer: Layer) -> bool:
    leaky = layer.activation is not None and layer.activation.kind == "leaky"
    return leaky and not (isinstance(layer, Conv) and not layer.per_channel)


def carry_leaky_relu(layer: Layer, graph: Graph) -> list[Layer]:
    """Only an ordinary convolution can apply a leaky ReLU, so any other layer's moves to an identity one."""
    if layer.activation is None or not _needs_carrier(layer):
        return []
    channels = graph.shapes[layer.name].channels
    before = [] if isinstance(layer, Activate) else [replace(layer, activation=None)]
    identity = np.eye(channels, dtype=np.float32)[None, None]
    source = layer.name if before else layer.inputs[0]
    carrier = new_conv(f"{layer.activation.node}_carrier", source, identity, np.zeros(channels, np.float32))
    return [*before, replace(carrier, activation=layer.activation)]


def selection(scope: str, source: str, channels: int, kept: Sequence[int]) -> Conv:
    """How a reader says "these channels of that tensor". `cut_at_selections` makes it free where it can."""
    weights = np.equal.outer(np.arange(channels), kept).astype(np.float32)[None, None]
    return new_conv(scope, source, weights, np.zeros(len(kept), np.float32))


def _selected(layer: Layer) -> range | None:
    if not isinstance(layer, Conv) or layer.kind != "conv" or layer.activation or layer.bias_or_zeros.any():
        return None
    *_, channels, count = layer.weights.shape
    kept = range(start := int(layer.weights[0, 0, :, 0].argmax()), start + count)
    plain = layer.stride == (1, 1) and count < channels and kept.stop <= channels
    return kept if plain and np.array_equal(layer.weights, selection("", "", channels, kept).weights) else None


def cut_at_selections(layer: Layer, graph: Graph) -> list[Layer]:
    """A convolution of which only some channels are read becomes one for each part, and their concat."""
    ends = {
        end for reader in graph.consumers[layer.name] if (kept := _selected(reader)) for end in (kept[0], kept.stop)
    }
    if not (ends and isinstance(layer, Conv) and layer.kind == "conv") or layer.name in graph.outputs:
        return []
    parts = []
    for start, stop in pairwise(sorted({0, *ends, layer.weights.shape[3]})):
        scope, own = f"{layer.name.removesuffix('/convolution')}_from{start}", slice(start, stop)
        part = new_conv(scope, layer.inputs[0], layer.weights[..., own].copy(), layer.bias_or_zeros[own].copy())
        activation = layer.activation and replace(layer.activation, node=f"{layer.activation.node}_from{start}")
        parts.append(replace(part, stride=layer.stride, padding=layer.padding, activation=activation))
    return [*parts, Concat(name=f"{layer.name}_parts", inputs=tuple(part.name for part in parts))]


def _without_whole_selections(graph: Graph) -> Graph:
    """A selection of exactly one part of a concat is that part."""
    layers, same = [], dict[str, str]()
    for layer in graph.layers:
        if (kept := _selected(layer)) and isinstance(source := graph[layer.inputs[0]], Concat):
            edges = accumulate((graph.shapes[name].channels for name in source.inputs), initial=0)
            for name, span in zip(source.inputs, pairwise(edges), strict=True):
                same |= {layer.name: same.get(name, name)} if range(*span) == kept else {}
        layers.append(replace(layer, inputs=tuple(same.get(name, name) for name in layer.inputs)))
    return Graph(tuple(layers), graph.outputs).without_dead_layers()


def merge_focus(layer: Layer, graph: Graph) -> list[Layer]:
    """A Focus gathers each 2x2 block into channels. With the convolution after it, it is one of twice the size."""
    gather = graph[layer.inputs[0]] if layer.inputs and layer.inputs[0] in graph.shapes else None
    if not (isinstance(layer, Conv) and isinstance(gather, Conv) and layer.kind == gather.kind == "conv"):
        return []
    plain = gather.size == gather.stride == (2, 2) and gather.bias is None and not gather.activation
    if not plain or layer.stride != (1, 1) or layer.padding != "SAME" or not all(side % 2 for side in layer.size):
        return []
    weights = np.einsum("abcm,ijmo->iajbco", gather.weights, layer.weights)
    weights = weights.reshape(2 * layer.size[0], 2 * layer.size[1], *weights.shape[4:])
    return [replace(layer, inputs=gather.inputs, weights=weights, stride=(2, 2))]


REWRITES: list[tuple[Rewrite, str]] = [
    (merge_focus, "Merged {} Focus layer(s) into the convolutions after them."),
    (cut_at_selections, "Cut {} convolution(s) where their channels are split."),
    (chain_large_max_pool, "Rewrote {} max pool(s) too large for the DPU as chains of smaller ones."),
    (carry_leaky_relu, "Moved {} leaky ReLU(s) that follow no ordinary convolution onto identity 1x1 ones."),
]


def apply_rewrite(graph: Graph, rewrite: Rewrite) -> tuple[Graph, int]:
    layers: list[Layer] = []
    renamed: dict[str, str] = {}
    for layer in graph.layers:
        layer = replace(layer, inputs=tuple(renamed.get(name, name) for name in layer.inputs))
        if replacement := rewrite(layer, graph):
            renamed[layer.name] = replacement[-1].name
        layers += replacement or [layer]
    return Graph(tuple(layers), tuple(renamed.get(name, name) for name in graph.outputs)), len(renamed)


def legalize(model: Model) -> Model:
    graph = model.graph
    added = sum(graph.shapes[layer.name].channels ** 2 for layer in graph.layers if _needs_carrier(layer))
    limits.enforce(added, limits.PARAMETERS, "parameters that carry its leaky ReLUs", "Use fewer channels.")
    for rewrite, note in REWRITES:
        graph, count = apply_rewrite(model.graph, rewrite)
        if count:
            model = model.with_graph(graph, note.format(count))
    return model.with_graph(_without_whole_selections(model.graph))
