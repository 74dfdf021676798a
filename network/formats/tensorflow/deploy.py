"""deploy_model.pb as DNNDK 3.1's compiler reads it: parameters and positions are attributes of the nodes.

The positions are `ipos` (of the inputs), `opos` (the output), `wpos` (the weights) and `bpos` (the bias).
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from yolo2dpu.common.errors import UserError
from yolo2dpu.network.arithmetic import quantized_activation, real_parameters, round_parameters, slope_position
from yolo2dpu.network.formats.tensorflow.guards import well_formed
from yolo2dpu.network.formats.tensorflow.layer_ops import RELU_OPS, in_tensorflow_layout, integer_argument, main_op
from yolo2dpu.network.formats.tensorflow.nodes import Dimensions, Node, Nodes, constant, from_proto, read_graph_def
from yolo2dpu.network.formats.tensorflow.serializing import FLOAT32, serialize
from yolo2dpu.network.formats.tensorflow.translation import translate
from yolo2dpu.network.graph import (
    Activate,
    Activation,
    Attention,
    Conv,
    DepthToSpace,
    Graph,
    Input,
    Layer,
    Shape,
    Upsample,
)
from yolo2dpu.network.rewrites.spelling_out import spelled_out

_BITS = 8
_BATCH = 1
# TensorFlow's op for each that the vendor names otherwise.
_STANDARD_OPS = {"LeakyReLU": "LeakyRelu", "Scale": "Mul"}
_INPUTS_AS_ATTRIBUTES = ("weights", "axis", "paddings", "shape")  # TensorFlow has these as constant inputs
# The kinds of layer for which a deploy model has no op, in a user's words.
_MISSING_LAYERS = {Attention: "attention", DepthToSpace: "depth-to-space layer (a transposed convolution)"}


@dataclass(frozen=True)
class Encoding:
    """Which form a deploy model gives to the two nodes that the vendor's quantizers write in two ways each.

    The defaults are DNNDK 3.1's likelier ones.
    """

    slope_as_float: bool = False  # a leaky ReLU's slope is a plain number, and not a tensor with a position
    resize_by_size: bool = False  # an upsampling has the size of its output, and not a factor


DEFAULT_ENCODING = Encoding()


def why_no_deploy_model(graph: Graph) -> str | None:
    """Why a float or quantized graph cannot become a deploy model, as a clause, or None if it can."""
    kinds = {type(layer) for layer in graph.layers}
    missing = [words for kind, words in _MISSING_LAYERS.items() if kind in kinds]
    return f"dnnc's format cannot express this model's {' or '.join(missing)}" if missing else None


def write_deploy(graph: Graph, encoding: Encoding = DEFAULT_ENCODING) -> bytes:
    """Serialize a quantized graph as a deploy_model.pb. `why_no_deploy_model` must have nothing against it."""
    return serialize(_deploy_nodes(spelled_out(graph), encoding))


def changed_nodes(graph: Graph, encoding: Encoding) -> Iterator[tuple[bytes, bytes]]:
    """The bytes of each node of the default deploy model that differs in `encoding`, in order, with its replacement."""
    graph = spelled_out(graph)
    for usual, other in zip(_deploy_nodes(graph, DEFAULT_ENCODING), _deploy_nodes(graph, encoding), strict=True):
        if usual.attributes.keys() != other.attributes.keys():
            yield serialize([usual]), serialize([other])


def _deploy_nodes(graph: Graph, encoding: Encoding) -> Iterator[Node]:
    """All the nodes of the deploy model of a graph that is spelled out, in running order."""
    for layer in graph.layers:
        yield from _layer_nodes(graph, layer, encoding)


def _layer_nodes(graph: Graph, layer: Layer, encoding: Encoding) -> Iterator[Node]:
    """A layer's nodes in a deploy model: one for its op with any bias, and one for any activation."""
    output_position = _position_attribute(layer.position)
    if isinstance(layer, Input):
        shape = Dimensions([_BATCH, *layer.shape])
        yield Node(layer.name, "Placeholder", (), {"dtype": FLOAT32, "shape": shape, "opos": output_position})
        return
    inputs = tuple(_result_node(graph[name]) for name in layer.inputs)
    input_positions = _position_attribute(*map(graph.position, layer.inputs))
    common = {"T": FLOAT32, "opos": output_position}
    if not isinstance(layer, Activate):
        op, attributes = _deploy_op(graph, layer, encoding)
        yield Node(layer.name, op, inputs, {**attributes, **common, "ipos": input_positions})
        inputs = (layer.name,)
        input_positions = output_position
    if layer.activation:
        op, attributes = _activation_op(layer.activation, encoding)
        yield Node(layer.activation.node, op, inputs, {**attributes, **common, "ipos": input_positions})


def _result_node(layer: Layer) -> str:
    """The name of the node that gives a layer's result in a deploy model, where a bias has no node of its own."""
    return layer.activation.node if layer.activation else layer.name


def _position_attribute(*positions: int | None) -> list[int | None]:
    """Positions as a deploy model lists them, each after its width in bits."""
    return [number for position in positions for number in (_BITS, position)]


def _deploy_op(graph: Graph, layer: Layer, encoding: Encoding) -> tuple[str, dict[str, Any]]:
    """The op that computes a layer before its activation, and its attributes, which hold the parameters."""
    op, attributes = main_op(layer)
    match layer:
        case Conv():
            weights, bias = real_parameters(layer)
            attributes["weights"] = in_tensorflow_layout(layer, weights)
            attributes["wpos"] = _position_attribute(layer.weights_position)
            if bias is not None:
                attributes["bias"] = bias
                attributes["bpos"] = _position_attribute(layer.bias_position)
            return ("Scale" if layer.kind == "scale" else op), attributes
        case Upsample():
            if encoding.resize_by_size:
                shape = graph.shapes[layer.name]
                attributes |= {"size_h": shape.height, "size_w": shape.width}
            else:
                attributes |= {"scale_h": layer.factor[0], "scale_w": layer.factor[1]}
            return "DeephiResize", attributes | {"resize_type": "Nearest"}
    return op, attributes | integer_argument(layer, _BATCH)


def _activation_op(activation: Activation, encoding: Encoding) -> tuple[str, dict[str, Any]]:
    """The op of an activation in a deploy model, and its attributes."""
    if activation.kind != "leaky":
        return RELU_OPS[activation.kind], {}
    if encoding.slope_as_float:
        return "LeakyReLU", {"alpha": activation.slope}
    slope = np.array(activation.slope, np.float32)
    return "LeakyReLU", {"alpha": slope, "wpos": _position_attribute(slope_position(activation.slope))}


def read_deploy(path: Path, outputs: tuple[str, ...] = ()) -> Graph:
    """Read a deploy_model.pb, ours or the vendor's, as a quantized graph. `outputs` may name layers to end at."""
    with well_formed(path):
        return translate_deploy(map(from_proto, read_graph_def(path).node), outputs)


def translate_deploy(all_nodes: Iterable[Node], outputs: tuple[str, ...] = ()) -> Graph:
    """Turn the nodes of a deploy model into a quantized graph, which ends at `outputs` or else where they end.

    Nodes without an output position, such as a final Softmax, are left out.
    """
    nodes = {node.name: node for node in all_nodes if "opos" in node.attributes}
    if not nodes:
        raise UserError("it has no quantized nodes. Is it a deploy_model.pb?")
    used = {source for node in nodes.values() for source in node.inputs}
    if unquantized := sorted(used - nodes.keys()):
        raise UserError(f"{unquantized[0]} is not quantized, and lies inside the network. Replace that layer.")
    results = {name: f"{name}/BiasAdd" if "bias" in node.attributes else name for name, node in nodes.items()}
    standard = Nodes(part for node in nodes.values() for part in _standard_nodes(node, results))
    image = next(iter(nodes.values()))
    unread = [results[name] for name in nodes if name not in used]
    graph = translate(standard, image.name, Shape(*image.attributes["shape"][1:]), unread).graph
    layers: dict[str, Layer] = {}
    for layer in graph.layers:
        if layer.name in nodes:
            layers[layer.name] = _quantized_layer(layer, nodes[layer.name])
        else:  # an average pool's padding
            layers[layer.name] = replace(layer, position=layers[layer.inputs[0]].position)
    return Graph(tuple(layers.values()), outputs or graph.outputs)


def _standard_nodes(node: Node, results: dict[str, str]) -> Iterator[Node]:
    """Turn a node of a deploy model into standard TensorFlow nodes, so that the ordinary translation applies.

    `results` names, for each node of the deploy model, the last of the nodes that replace it.
    """
    attributes = node.attributes
    op = _STANDARD_OPS.get(node.op, node.op)
    arguments = {key: attributes[key] for key in _INPUTS_AS_ATTRIBUTES if key in attributes}
    if op == "DeephiResize":
        op = f"Resize{attributes['resize_type']}".replace("Nearest", "NearestNeighbor")
        if "size_h" in attributes:
            arguments = {"size": np.array([attributes["size_h"], attributes["size_w"]])}
    inputs = [results[name] for name in node.inputs]
    if inputs:  # the placeholder has none, and its shape stays an attribute
        for key, value in arguments.items():
            yield constant(f"{node.name}/{key}", value, value.dtype)
            inputs.append(f"{node.name}/{key}")
    yield Node(node.name, op, tuple(inputs), attributes)
    if "bias" in attributes:
        yield constant(f"{node.name}/bias", attributes["bias"])
        yield Node(results[node.name], "BiasAdd", (node.name, f"{node.name}/bias"))


def _quantized_layer(layer: Layer, node: Node) -> Layer:
    """A float layer with the positions that its node in a deploy model has, and its parameters as integers at them."""
    positions = {key: value[1] for key, value in node.attributes.items() if key.endswith("pos")}  # after the width
    layer = replace(layer, position=positions["opos"], activation=quantized_activation(layer.activation))
    if not isinstance(layer, Conv):
        return layer
    return replace(
        layer,
        weights=round_parameters(layer.weights, positions["wpos"]),
        bias=None if layer.bias is None else round_parameters(layer.bias, positions["bpos"]),
        weights_position=positions["wpos"],
        bias_position=positions.get("bpos"),
    )
