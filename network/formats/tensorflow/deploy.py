"""deploy_model.pb as DNNDK 3.1's compiler reads it: parameters and positions are attributes of the nodes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from yolo2dpu.common.errors import UserError
from yolo2dpu.network.arithmetic import quantized_activation, real_parameters, round_parameters, slope_position
from yolo2dpu.network.formats.tensorflow.guards import well_formed
from yolo2dpu.network.formats.tensorflow.layer_ops import FLOAT, RELU_OPS, integer_argument, kernel_layout, main_op
from yolo2dpu.network.formats.tensorflow.nodes import Dimensions, Node, Nodes, constant, from_proto, read_graph_def
from yolo2dpu.network.formats.tensorflow.serializing import FLOAT32, serialize
from yolo2dpu.network.formats.tensorflow.translation import translate
from yolo2dpu.network.graph import (
    Activate,
    Activation,
    Conv,
    Graph,
    Input,
    Layer,
    Shape,
    Upsample,
)
from yolo2dpu.network.rewrites.spelling_out import spelled_out


@dataclass(frozen=True)
class Encoding:
    """The vendor's quantizers write two nodes in two ways each. The defaults are DNNDK 3.1's likelier ones."""

    slope_as_float: bool = False
    resize_by_size: bool = False


DEFAULT_ENCODING = Encoding()


def write_deploy(graph: Graph, encoding: Encoding = DEFAULT_ENCODING) -> bytes:
    graph = spelled_out(graph)
    return serialize(node for layer in graph.layers for node in _deploy_nodes(graph, layer, encoding))


def changed_nodes(graph: Graph, encoding: Encoding) -> Iterator[tuple[bytes, bytes]]:
    """The stretches of the default file that differ in `encoding`, in order, each with its replacement."""
    for layer in (graph := spelled_out(graph)).layers:
        for usual, other in zip(
            *(_deploy_nodes(graph, layer, form) for form in (DEFAULT_ENCODING, encoding)), strict=True
        ):
            if usual.attributes.keys() != other.attributes.keys():
                yield serialize([usual]), serialize([other])


def _pairs(*positions: int | None) -> list[int | None]:
    return [number for position in positions for number in (8, position)]


def _deploy_nodes(graph: Graph, layer: Layer, encoding: Encoding) -> Iterator[Node]:
    output = {"opos": _pairs(layer.position)}
    if isinstance(layer, Input):
        shape = Dimensions([1, *layer.shape])
        yield Node(layer.name, "Placeholder", (), {"dtype": FLOAT32, "shape": shape, **output})
        return
    inputs = tuple(activation.node if (activation := graph[name].activation) else name for name in layer.inputs)
    common = {**FLOAT, **output, "ipos": _pairs(*map(graph.position, layer.inputs))}
    if not isinstance(layer, Activate):
        op, attributes = _deploy_op(graph, layer, encoding)
        yield Node(layer.name, op, inputs, attributes | common)
        inputs, common = (layer.name,), common | {"ipos": output["opos"]}
    if layer.activation:
        op, attributes = _activation_op(layer.activation, encoding)
        yield Node(layer.activation.node, op, inputs, attributes | common)


def _deploy_op(graph: Graph, layer: Layer, encoding: Encoding) -> tuple[str, dict[str, Any]]:
    op, attributes = main_op(layer)
    match layer:
        case Conv():
            weights, bias = real_parameters(layer)
            attributes |= {"weights": kernel_layout(layer, weights), "wpos": _pairs(layer.weights_position)}
            if bias is not None:
                attributes |= {"bias": bias, "bpos": _pairs(layer.bias_position)}
            return "Scale" if layer.kind == "scale" else op, attributes
        case Upsample():
            by_size = encoding.resize_by_size
            key, (rows, columns) = ("size", graph.shapes[layer.name][:2]) if by_size else ("scale", layer.factor)
            return "DeephiResize", attributes | {"resize_type": "Nearest", f"{key}_h": rows, f"{key}_w": columns}
    return op, attributes | integer_argument(layer, 1)


def _activation_op(activation: Activation, encoding: Encoding) -> tuple[str, dict[str, Any]]:
    if activation.kind != "leaky":
        return RELU_OPS[activation.kind], {}
    if encoding.slope_as_float:
        return "LeakyReLU", {"alpha": activation.slope}
    return "LeakyReLU", {
        "alpha": np.array(activation.slope, np.float32),
        "wpos": _pairs(slope_position(activation.slope)),
    }


def read_deploy(path: Path, outputs: tuple[str, ...] = ()) -> Graph:
    with well_formed(path):
        return translate_deploy(map(from_proto, read_graph_def(path).node), outputs)


def translate_deploy(found: Iterable[Node], outputs: tuple[str, ...] = ()) -> Graph:
    """Ours or the vendor's. Nodes without an output position, such as a final Softmax, are left out."""
    nodes = {node.name: node for node in found if "opos" in node.attributes}
    if not nodes:
        raise UserError("it has no quantized nodes. Is it a deploy_model.pb?")
    used = {source for node in nodes.values() for source in node.inputs}
    if unquantized := sorted(used - nodes.keys()):
        raise UserError(f"{unquantized[0]} is not quantized, and lies inside the network. Replace that layer.")
    last = {name: f"{name}/BiasAdd" if "bias" in node.attributes else name for name, node in nodes.items()}
    stock = Nodes(part for node in nodes.values() for part in _stock_nodes(node, last))
    image = next(iter(nodes.values()))
    ends = [last[name] for name in nodes if name not in used]
    graph = translate(stock, image.name, Shape(*image.attributes["shape"][1:]), ends).graph
    layers: dict[str, Layer] = {}
    for layer in graph.layers:
        if layer.name in nodes:
            layers[layer.name] = _with_integers(layer, nodes[layer.name])
        else:  # an average's padding
            layers[layer.name] = replace(layer, position=layers[layer.inputs[0]].position)
    return Graph(tuple(layers.values()), outputs or graph.outputs)


def _stock_nodes(node: Node, last: dict[str, str]) -> Iterator[Node]:
    """Turn attributes back into constant inputs, so that the ordinary translation applies."""
    attributes = node.attributes
    op = {"LeakyReLU": "LeakyRelu", "Scale": "Mul"}.get(node.op, node.op)
    arguments = {key: attributes[key] for key in ("weights", "axis", "paddings", "shape") if key in attributes}
    if op == "DeephiResize":
        op = f"Resize{attributes['resize_type']}".replace("Nearest", "NearestNeighbor")
        if "size_h" in attributes:
            arguments = {"size": np.array([attributes["size_h"], attributes["size_w"]])}
    constants = [constant(f"{node.name}/{key}", value, value.dtype) for key, value in arguments.items() if node.inputs]
    yield from constants
    yield Node(node.name, op, (*(last[name] for name in node.inputs), *(part.name for part in constants)), attributes)
    if "bias" in attributes:
        yield constant(f"{node.name}/bias", attributes["bias"])
        yield Node(last[node.name], "BiasAdd", (node.name, f"{node.name}/bias"))


def _with_integers(layer: Layer, node: Node) -> Layer:
    position = {key: value[1] for key, value in node.attributes.items() if key.endswith("pos")}
    layer = replace(layer, position=position["opos"], activation=quantized_activation(layer.activation))
    if not isinstance(layer, Conv):
        return layer
    return replace(
        layer,
        weights=round_parameters(layer.weights, position["wpos"]),
        bias=None if layer.bias is None else round_parameters(layer.bias, position["bpos"]),
        weights_position=position["wpos"],
        bias_position=position.get("bpos"),
    )
