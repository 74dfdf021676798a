"""Fusing the scales and activations that ONNX has as nodes of their own into the layers before them."""

from dataclasses import replace

from yolo2dpu.network.formats.folding import fold_affine
from yolo2dpu.network.graph import Activate, Add, ChannelSlice, Conv, DepthToSpace, Graph, Layer, new_conv, rewired
from yolo2dpu.network.rewrites.applying import apply_rewrite
from yolo2dpu.network.rewrites.channel_slices import conv_part, selecting_conv


def fused(graph: Graph) -> Graph:
    """Fold each batch norm, bias and activation into the layer before it, unless something else reads that layer."""
    graph = _with_interleaving_last(graph)
    layers: list[Layer] = []
    place: dict[str, int] = {}  # in `layers`, for every name of the original graph
    renamed: dict[str, str] = {}
    for original in graph.layers:
        layer = rewired(original, renamed)
        merged = None
        if _is_pointwise(layer) and _is_only_reader(original, graph):
            source = layers[place[original.inputs[0]]]
            if isinstance(source, ChannelSlice):  # as a convolution it does both in one pass
                sliced = graph[source.name].inputs[0]
                source = _slice_as_conv(source, layers[place[sliced]], graph.shapes[sliced].channels)
            merged = _merged(source, layer)
        if merged is None:
            place[layer.name] = len(layers)
            layers.append(layer)
        else:
            place[layer.name] = place[original.inputs[0]]
            layers[place[layer.name]] = merged
            renamed[layer.name] = merged.name
    return Graph(tuple(layers), tuple(renamed.get(name, name) for name in graph.outputs)).without_dead_layers()


def _is_only_reader(layer: Layer, graph: Graph) -> bool:
    """Whether the layer has one input, which is no output of the graph and which no other layer reads."""
    if len(layer.inputs) != 1:
        return False
    (source,) = layer.inputs
    return len(graph.consumers[source]) == 1 and source not in graph.outputs


def _is_pointwise(layer: Layer) -> bool:
    """Whether a layer is an activation or a scale."""
    return isinstance(layer, Activate) or (isinstance(layer, Conv) and layer.kind == "scale")


def _merged(source: Layer, layer: Layer) -> Layer | None:
    """One layer that does the work of `source` and then of an activation or a scale `layer`, if there is one."""
    if source.activation:
        return None
    if isinstance(layer, Conv):
        return fold_affine(source, layer.weights.ravel(), layer.bias) if isinstance(source, Conv) else None
    return replace(source, activation=layer.activation) if isinstance(source, Conv | Add) else None


def _slice_as_conv(layer: ChannelSlice, source: Layer, count: int) -> Conv:
    """A slice of the `count` channels of `source` as a convolution: those filters of it, if it is a linear one."""
    if not isinstance(source, Conv) or source.kind != "conv" or source.activation:
        return selecting_conv(layer.name, source.name, count, layer.channels)
    return conv_part(source, f"_{layer.name}", layer.channels)


def _with_interleaving_last(graph: Graph) -> Graph:
    """Move the scales and activations that follow a `DepthToSpace` before it, where they can join convolutions."""
    while True:
        graph, moved = apply_rewrite(graph, _before_interleaving)
        graph = graph.without_dead_layers()
        if not moved:
            return graph


def _before_interleaving(layer: Layer, graph: Graph) -> list[Layer]:
    """Replace a scale or an activation that alone reads a `DepthToSpace` by one for each input of that."""
    original = graph[layer.name]
    if not (_is_pointwise(layer) and _is_only_reader(original, graph)):
        return []
    interleaving = graph[original.inputs[0]]
    if not isinstance(interleaving, DepthToSpace):
        return []
    copies = [_copy(layer, f"_{index}", source) for index, source in enumerate(interleaving.inputs)]
    name = f"{layer.name.split('/')[0]}/DepthToSpace"
    return [*copies, replace(interleaving, name=name, inputs=tuple(copy.name for copy in copies))]


def _copy(layer: Layer, suffix: str, source: str) -> Layer:
    """A scale or an activation that reads `source`, with `suffix` on its names."""
    if isinstance(layer, Conv):
        return replace(new_conv(layer.scope_with(suffix), source, layer.weights, layer.bias), kind="scale")
    assert layer.activation is not None
    activation = replace(layer.activation, node=layer.activation.node + suffix)
    return Activate(name=activation.node, inputs=(source,), activation=activation)
