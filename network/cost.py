"""What a network costs: operations, parameters and memory."""

import math

from yolo2dpu.network.graph import Conv, Graph, Layer, Shape


def operations(layer: Layer, shape: Shape) -> int:
    """A layer's operations for an output of `shape`: two for each multiply-accumulate, as dnnc counts them."""
    if not isinstance(layer, Conv):  # activations are never counted
        return 0
    return 2 * layer.weights.size * shape.height * shape.width


def total_operations(graph: Graph) -> int:
    """The operations of all layers, for one image."""
    return sum(operations(layer, graph.shapes[layer.name]) for layer in graph.layers)


def parameter_count(graph: Graph) -> int:
    """How many weights and biases all the layers have."""
    return sum(layer.parameter_count for layer in graph.layers)


def peak_live_values(graph: Graph) -> int:
    """The most activation values that are needed at once for one image."""
    live = peak = 0
    for layer in graph.layers:
        live += math.prod(graph.shapes[layer.name])
        peak = max(peak, live)
        live -= sum(math.prod(graph.shapes[name]) for name in graph.last_uses(layer))
    return peak
