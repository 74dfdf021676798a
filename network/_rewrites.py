"""Rewrites of what the DPU cannot run into equivalents that it can. The outputs do not change."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from yolo2dpu.common import _limits as limits
from yolo2dpu.network._arithmetic import MAX_POOL_SIDE
from yolo2dpu.network._graph import Activate, Conv, Graph, Layer, Pool, new_conv
from yolo2dpu.network._model import Model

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


REWRITES: list[tuple[Rewrite, str]] = [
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


def fit_to_dpu(model: Model) -> Model:
    graph = model.graph
    added = sum(graph.shapes[layer.name].channels ** 2 for layer in graph.layers if _needs_carrier(layer))
    limits.enforce(added, limits.PARAMETERS, "parameters that carry its leaky ReLUs", "Use fewer channels.")
    for rewrite, note in REWRITES:
        graph, count = apply_rewrite(model.graph, rewrite)
        if count:
            model = model.with_graph(graph, note.format(count))
    return model
