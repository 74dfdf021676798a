"""Fusing the scales and activations that ONNX has as nodes of their own into the layers before them."""

from dataclasses import replace

from yolo2dpu.network.formats.folding import fold_affine
from yolo2dpu.network.graph import Activate, Add, ChannelSlice, Conv, Graph, Layer, rewired
from yolo2dpu.network.rewrites.channel_slices import selecting_conv


def fused(graph: Graph) -> Graph:
    """Fold each batch norm, bias and activation into the layer before it, unless something else reads that layer."""
    layers: list[Layer] = []
    place: dict[str, int] = {}  # in `layers`, for every name of the original graph
    renamed: dict[str, str] = {}
    for original in graph.layers:
        layer = rewired(original, renamed)
        merged = None
        if _is_only_reader(original, graph):
            merged = _merged(layers[place[original.inputs[0]]], layer, graph)
        if merged is None:
            place[layer.name] = len(layers)
            layers.append(layer)
        else:
            place[layer.name] = place[original.inputs[0]]
            layers[place[layer.name]] = merged
            renamed[layer.name] = merged.name
    return Graph(tuple(layers), tuple(renamed.get(name, name) for name in graph.outputs))


def _is_only_reader(layer: Layer, graph: Graph) -> bool:
    """Whether the layer has one input, which is no output of the graph and which no other layer reads."""
    if len(layer.inputs) != 1:
        return False
    (source,) = layer.inputs
    return len(graph.consumers[source]) == 1 and source not in graph.outputs


def _merged(source: Layer, layer: Layer, graph: Graph) -> Layer | None:
    """One layer that does the work of `source` and then of an activation or a scale `layer`, if there is one."""
    is_scale = isinstance(layer, Conv) and layer.kind == "scale"
    if source.activation or not (is_scale or isinstance(layer, Activate)):
        return None
    if isinstance(source, ChannelSlice):  # as a convolution it does both in one pass
        count = graph.shapes[graph[source.name].inputs[0]].channels
        source = selecting_conv(source.name, source.inputs[0], count, source.channels)
    if isinstance(layer, Conv):
        return fold_affine(source, layer.weights.ravel(), layer.bias) if isinstance(source, Conv) else None
    return replace(source, activation=layer.activation) if isinstance(source, Conv | Add) else None
