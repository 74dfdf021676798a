"""Positions, and the DPU's rules about them."""

from dataclasses import dataclass, replace

from yolo2dpu.network.arithmetic import MAX_SHIFT, RELU6_POSITION, quantized_activation, round_knees, round_parameters
from yolo2dpu.network.graph import Concat, Conv, Graph, Layer, only_moves_values


@dataclass(frozen=True)
class Positions:
    """Each is keyed by the layer's name."""

    outputs: dict[str, int]
    weights: dict[str, int]
    biases: dict[str, int]

    @classmethod
    def of(cls, graph: Graph) -> "Positions":
        return cls(
            {layer.name: graph.position(layer.name) for layer in graph.layers},
            {conv.name: conv.weights_position for conv in graph.convs if conv.weights_position is not None},
            {conv.name: conv.bias_position for conv in graph.convs if conv.bias_position is not None},
        )


def clamp(value: int, lowest: int, highest: int) -> int:
    return max(lowest, min(value, highest))


def tied_tensors(graph: Graph) -> list[list[str]]:
    """Groups that share one position, so that no layer which only moves values has to rescale them."""
    return graph.linked_by(only_moves_values)


def apply_rules(graph: Graph, positions: Positions) -> Positions:
    """Tie the groups, then move weights and biases just enough to keep the shifts in range."""
    outputs: dict[str, int] = {}
    for group in tied_tensors(graph):
        concats = [name for name in group if isinstance(graph[name], Concat)]
        # Of several concats the coarsest wins, so that none clips more than it chose to.
        shared = min(positions.outputs[name] for name in concats or group[:1])
        if any((activation := graph[name].activation) and activation.kind == "relu6" for name in group):
            shared = max(shared, RELU6_POSITION)  # at a coarser one, the DPU's cap would be above 6
        outputs |= dict.fromkeys(group, shared)
    weights, biases = {}, {}
    for conv in graph.convs:
        source, output = outputs[conv.inputs[0]], outputs[conv.name]
        cut = clamp(source + positions.weights[conv.name] - output, 0, MAX_SHIFT)
        weights[conv.name] = cut + output - source
        if conv.bias is not None:
            biases[conv.name] = output + cut - clamp(output + cut - positions.biases[conv.name], 0, MAX_SHIFT)
    return Positions({layer.name: outputs[layer.name] for layer in graph.layers}, weights, biases)


def placed(layer: Layer, positions: Positions) -> Layer:
    """The layer with its positions, and the DPU's slope and knees. Its weights and bias are left as they are."""
    layer = replace(
        layer, position=positions.outputs.get(layer.name), activation=quantized_activation(layer.activation)
    )
    if not isinstance(layer, Conv):
        return layer
    if layer.kind == "curve" and positions.outputs:
        layer = replace(layer, knees=round_knees(layer, positions.outputs[layer.inputs[0]]))
    return replace(
        layer, weights_position=positions.weights[layer.name], bias_position=positions.biases.get(layer.name)
    )


def round_to_nearest(graph: Graph, positions: Positions) -> Graph:
    def rounded(layer: Layer) -> Layer:
        if not isinstance(layer, Conv):
            return layer
        bias = None if layer.bias is None else round_parameters(layer.bias, positions.biases[layer.name])
        return replace(layer, weights=round_parameters(layer.weights, positions.weights[layer.name]), bias=bias)

    return graph.replacing(rounded(placed(layer, positions)) for layer in graph.layers)
