"""Positions, and the DPU's rules about them."""

from dataclasses import dataclass, replace

from yolo2dpu.network.arithmetic import (
    MAX_SHIFT,
    RELU6_POSITION,
    quantized_activation,
    round_breakpoints,
    round_parameters,
)
from yolo2dpu.network.graph import Concat, Conv, Graph, Layer, PiecewiseLinear, only_moves_values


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
            {layer.name: layer.weights_position for layer in graph.weighted if layer.weights_position is not None},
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
    for layer in graph.weighted:
        source = outputs[layer.inputs[0]]
        output = outputs[layer.name]
        cut = clamp(source + positions.weights[layer.name] - output, 0, MAX_SHIFT)
        weights[layer.name] = cut + output - source
        if isinstance(layer, Conv) and layer.bias is not None:
            biases[layer.name] = output + cut - clamp(output + cut - positions.biases[layer.name], 0, MAX_SHIFT)
    return Positions({layer.name: outputs[layer.name] for layer in graph.layers}, weights, biases)


def placed(layer: Layer, positions: Positions) -> Layer:
    """The layer with its positions, and the DPU's slope and breakpoints. Its weights and bias are left as they are."""
    layer = replace(
        layer, position=positions.outputs.get(layer.name), activation=quantized_activation(layer.activation)
    )
    if isinstance(layer, PiecewiseLinear):
        layer = replace(layer, weights_position=positions.weights[layer.name])
        if positions.outputs:
            layer = replace(layer, breakpoints=round_breakpoints(layer, positions.outputs[layer.inputs[0]]))
    if not isinstance(layer, Conv):
        return layer
    return replace(
        layer, weights_position=positions.weights[layer.name], bias_position=positions.biases.get(layer.name)
    )


def round_to_nearest(graph: Graph, positions: Positions) -> Graph:
    """Quantize a float graph at `positions`, with each parameter rounded to its nearest integer."""
    return graph.replacing(with_rounded_parameters(placed(layer, positions)) for layer in graph.layers)


def with_rounded_parameters(layer: Layer) -> Layer:
    """The layer with its real parameters rounded to integers at its positions. One with no positions stays as it is."""
    if isinstance(layer, PiecewiseLinear) and layer.weights_position is not None:
        return replace(layer, slopes=round_parameters(layer.slopes, layer.weights_position))
    if isinstance(layer, Conv) and layer.weights_position is not None:
        layer = replace(layer, weights=round_parameters(layer.weights, layer.weights_position))
        if layer.bias is not None and layer.bias_position is not None:
            return replace(layer, bias=round_parameters(layer.bias, layer.bias_position))
    return layer
