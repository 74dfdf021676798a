"""What a rewrite is, and how one is applied to a whole graph."""

from collections.abc import Callable

from yolo2dpu.network.graph import Graph, Layer, rewired

# Gives the layers that replace one layer of a graph, or none if it does not apply. The last makes the layer's result.
Rewrite = Callable[[Layer, Graph], list[Layer]]


def apply_rewrite(graph: Graph, rewrite: Rewrite) -> tuple[Graph, int]:
    """Offer every layer to `rewrite`, in order. Returns the new graph, and how many layers were replaced."""
    layers: list[Layer] = []
    renamed: dict[str, str] = {}
    for layer in graph.layers:
        layer = rewired(layer, renamed)
        replacement = rewrite(layer, graph)
        if replacement:
            renamed[layer.name] = replacement[-1].name
        layers += replacement or [layer]
    outputs = tuple(renamed.get(name, name) for name in graph.outputs)
    return Graph(tuple(layers), outputs), len(renamed)
