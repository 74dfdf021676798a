"""What a network costs: operations, parameters and memory."""

import math

from yolo2dpu.network.graph import Attention, Conv, Graph, Layer


def operations(layer: Layer, graph: Graph) -> int:
    """A layer's operations: two for each multiply-accumulate, as dnnc counts them. Activations are never counted."""
    height, width, channels = graph.shapes[layer.name]
    if isinstance(layer, Conv):
        return 2 * layer.weights.size * height * width
    if isinstance(layer, Attention):
        return 2 * _scores(layer, graph) * (graph.shapes[layer.inputs[0]].channels + channels)
    return 0


def _scores(layer: Layer, graph: Graph) -> int:
    """How many scores a layer holds while it runs: in attention one for each pair of pixels, and otherwise none."""
    height, width, _ = graph.shapes[layer.name]
    return (height * width) ** 2 if isinstance(layer, Attention) else 0


def total_operations(graph: Graph) -> int:
    """The operations of all layers, for one image."""
    return sum(operations(layer, graph) for layer in graph.layers)


def parameter_count(graph: Graph) -> int:
    """How many weights and biases all the layers have."""
    return sum(layer.parameter_count for layer in graph.layers)


def peak_live_values(graph: Graph) -> int:
    """The most activation values that are needed at once for one image."""
    live = peak = 0
    for layer in graph.layers:
        live += math.prod(graph.shapes[layer.name])
        peak = max(peak, live + _scores(layer, graph))
        live -= sum(math.prod(graph.shapes[name]) for name in graph.last_uses(layer))
    return peak
