"""The positions of a graph's tensors and parameters, the DPU's rules about them, and rounding at them."""

from dataclasses import dataclass, replace

from yolo2dpu.network.arithmetic import (
    MAX_SHIFT,
    RELU6_POSITION,
    quantized_activation,
    round_breakpoints,
    round_offsets,
    round_parameters,
)
from yolo2dpu.network.attention import finest_position
from yolo2dpu.network.graph import Attention, Concat, Conv, Graph, Layer, PiecewiseLinear, only_moves_values


@dataclass(frozen=True)
class Positions:
    """The position of each layer's result, weights and bias, by the layer's name."""

    outputs: dict[str, int]
    weights: dict[str, int]
    biases: dict[str, int]

    @classmethod
    def of(cls, graph: Graph) -> "Positions":
        """The positions that a quantized graph has."""
        return cls(
            {layer.name: graph.position(layer.name) for layer in graph.layers},
            {layer.name: layer.weights_position for layer in graph.weighted if layer.weights_position is not None},
            {conv.name: conv.bias_position for conv in graph.convs if conv.bias_position is not None},
        )


def tied_tensors(graph: Graph) -> list[list[str]]:
    """The groups of tensors that share one position, so that no layer which only moves values has to rescale them."""
    return graph.linked_by(only_moves_values)


def apply_rules(graph: Graph, positions: Positions) -> Positions:
    """The nearest positions that the DPU can run.

    Tied tensors get one position, and an attention's result one that its values can reach. Then weights and biases
    move just enough to keep their layer's shifts in range.
    """
    outputs: dict[str, int] = {}
    groups = tied_tensors(graph)
    for group in groups:
        outputs |= dict.fromkeys(group, _shared_position(graph, group, positions))
    while too_fine := _too_fine_attention(graph, outputs):  # one's result may be tied to another's values
        (group,) = (group for group in groups if too_fine.name in group)
        outputs |= dict.fromkeys(group, finest_position(outputs[too_fine.inputs[-1]]))
    weights = {}
    biases = {}
    for layer in graph.weighted:
        source = outputs[layer.inputs[0]]
        output = outputs[layer.name]
        sums = output + _legal_shift(source + positions.weights[layer.name] - output)  # the position of the products
        weights[layer.name] = sums - source
        if isinstance(layer, Conv) and layer.bias is not None:
            biases[layer.name] = sums - _legal_shift(sums - positions.biases[layer.name])
    return Positions({layer.name: outputs[layer.name] for layer in graph.layers}, weights, biases)


def _shared_position(graph: Graph, group: list[str], positions: Positions) -> int:
    """The one position of a group of tied tensors: their concat's, or else that of the layer which makes them."""
    concats = [name for name in group if isinstance(graph[name], Concat)]
    # Of several concats the coarsest wins, so that none clips more than it chose to.
    shared = min(positions.outputs[name] for name in concats or group[:1])
    if any(has_relu6(graph[name]) for name in group):
        return max(shared, RELU6_POSITION)  # at a coarser one, the DPU's cap would be above 6
    return shared


def _too_fine_attention(graph: Graph, outputs: dict[str, int]) -> Attention | None:
    """Find an attention whose result is at a finer position than the DPU can shift its values to."""
    for layer in graph.attentions:
        if outputs[layer.name] > finest_position(outputs[layer.inputs[-1]]):
            return layer
    return None


def has_relu6(layer: Layer) -> bool:
    """Whether the layer ends in a ReLU6, whose cap ties its values to one scale."""
    return layer.activation is not None and layer.activation.kind == "relu6"


def _legal_shift(shift: int) -> int:
    """The shift nearest to `shift` that the DPU has."""
    return max(0, min(shift, MAX_SHIFT))


def placed(layer: Layer, positions: Positions) -> Layer:
    """The layer with its positions, and the DPU's slope, breakpoints and offsets. Weights and bias stay as they are.

    `positions.outputs` may be empty, as it is until min-diffs has chosen them.
    """
    activation = quantized_activation(layer.activation)
    layer = replace(layer, position=positions.outputs.get(layer.name), activation=activation)
    if isinstance(layer, Conv):
        bias_position = positions.biases.get(layer.name)
        return replace(layer, weights_position=positions.weights[layer.name], bias_position=bias_position)
    if isinstance(layer, PiecewiseLinear):
        layer = replace(layer, weights_position=positions.weights[layer.name])
        if positions.outputs:
            source = positions.outputs[layer.inputs[0]]
            return replace(layer, breakpoints=round_breakpoints(layer, source), offsets=round_offsets(layer, source))
    return layer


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
