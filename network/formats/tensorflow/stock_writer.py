"""A graph in stock TensorFlow ops: frozen.pb from a float one, quantize_eval_model.pb from a quantized one.

In the second, `<node>/aquant` is a rounded activation and `<constant>/wquant` a rounded parameter, as in
the vendor's. Sums are finished in float64, so the values are exactly the simulator's.
"""

from dataclasses import replace
from typing import Any, assert_never

import numpy as np

from yolo2dpu.network.arithmetic import HIGHEST, LOWEST, average_fraction, dropped_to, real_parameters, sums_fit_float32
from yolo2dpu.network.formats.model_files import METADATA_KEY
from yolo2dpu.network.formats.tensorflow.layer_ops import RELU_OPS, integer_argument, kernel_layout, main_op
from yolo2dpu.network.formats.tensorflow.nodes import Dimensions, Node, constant
from yolo2dpu.network.formats.tensorflow.serializing import FLOAT32, FLOAT64, INT32, serialize
from yolo2dpu.network.graph import (
    Activate,
    Activation,
    Add,
    Conv,
    Graph,
    Input,
    Layer,
    Pool,
    Reshape,
    Upsample,
    only_moves_values,
)
from yolo2dpu.network.rewrites.spelling_out import spelled_out

POSITION_SUFFIX = "/quantize_pos"  # a constant beside each rounded tensor, for `dump`


def write_stock(graph: Graph, metadata: str = "") -> bytes:
    """Serialize a GraphDef. `metadata` goes into an attribute of the input, which TensorFlow ignores."""
    image, *others = stock_nodes(graph)
    if metadata:
        image = replace(image, attributes={**image.attributes, METADATA_KEY: metadata})
    return serialize([image, *others])


def stock_nodes(graph: Graph) -> list[Node]:
    writer = _Writer(graph := spelled_out(graph))
    graph.walk(writer.layer, "")
    return list(writer.nodes.values())


class _Writer:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes: dict[str, Node] = {}
        self._types: dict[str, Any] = {}

    def layer(self, layer: Layer, sources: list[str]) -> str:
        shape = self.graph.shapes[layer.name]
        if isinstance(layer, Input):
            attributes = {"dtype": FLOAT32, "shape": Dimensions([None, *shape])}
            result = self._add(Node(layer.name, "Placeholder", (), attributes), FLOAT32)
        else:
            result = self._activation(layer.activation, self._linear_part(layer, sources))
        if layer.position is not None:
            return self._rounded(layer, result, layer.position)
        node = self.nodes[result]
        shapes = [Dimensions([None, shape.channels] if self._flat(layer) else [None, *shape])]
        self.nodes[result] = replace(node, attributes={**node.attributes, "_output_shapes": shapes})
        return result

    def _flat(self, layer: Layer) -> bool:
        if isinstance(layer, Reshape):
            return len(layer.shape) == 1
        return (
            bool(layer.inputs)
            and self.graph.shapes[layer.name][:2] == (1, 1)
            and self._flat(self.graph[layer.inputs[0]])
        )

    def _linear_part(self, layer: Layer, sources: list[str]) -> str:
        (op, attributes), arguments = main_op(layer), integer_argument(layer, -1)
        match layer:
            case Activate():
                return self._widened(sources[0], layer.name)
            case Conv():
                return self._convolution(layer, sources[0])
            case Add():
                sources = [self._operand(layer, index, source) for index, source in enumerate(sources)]
            case Pool(kind="average") if self.graph.quantized:
                return self._average(layer, sources[0])
            case Upsample():
                arguments = {"size": np.array(self.graph.shapes[layer.name][:2])}
        constants = [self._constant(f"{layer.name}/{key}", value, INT32) for key, value in arguments.items()]
        return self._op(op, layer.name, *sources, *constants, **attributes)

    def _operand(self, layer: Add, index: int, source: str) -> str:
        scope = f"{layer.name}/{index}"
        source = self._widened(source, scope)
        if (position := dropped_to(self.graph, layer, index)) is None:
            return source
        steps = self._op("Floor", f"{scope}/floor", self._scalar_op("Mul", f"{scope}/in_steps", source, 2.0**position))
        return self._scalar_op("Mul", f"{scope}/real", steps, 2.0**-position)

    def _convolution(self, layer: Conv, source: str) -> str:
        weights, bias = real_parameters(layer) if self.graph.quantized else (layer.weights, layer.bias)
        kernel = self._parameter(layer.weights_node, kernel_layout(layer, weights), layer.weights_position)
        if self.graph.quantized and not sums_fit_float32(layer):
            source, kernel = self._widened(source, f"{layer.name}/input"), self._widened(kernel, kernel)
        op, attributes = main_op(layer)
        sums = self._widened(self._op(op, layer.name, source, kernel, **attributes), layer.name + "_sums")
        if bias is None:
            return sums
        offsets = self._parameter(layer.bias_node, bias, layer.bias_position)
        return self._op("BiasAdd", layer.bias_add_node, sums, self._widened(offsets, offsets), data_format="NHWC")

    def _average(self, layer: Pool, source: str) -> str:
        """AvgPool would divide and round too early, so the window is summed with a kernel of ones."""
        channels = self.graph.shapes[layer.name].channels
        ones = self._constant(f"{layer.name}/ones", np.ones((*layer.size, channels, 1)), FLOAT32)
        window = {"strides": [1, *layer.stride, 1], "padding": layer.padding}
        total = self._op("DepthwiseConv2dNative", f"{layer.name}/sum", source, ones, **window)
        numerator, denominator = average_fraction(layer)
        total = self._scalar_op("Mul", f"{layer.name}/times", self._widened(total, total), numerator)
        return self._scalar_op("RealDiv", layer.name, total, denominator)

    def _activation(self, activation: Activation | None, source: str) -> str:
        if activation is None:
            return source
        node = activation.node
        match activation.kind:
            case "relu" | "relu6":
                return self._op(RELU_OPS[activation.kind], node, source)
            case "leaky":
                slope = self._constant(f"{node}/alpha", activation.slope, self._types[source])
                return self._op("Maximum", node, self._op("Mul", f"{node}/mul", slope, source), source)
            case "silu":
                gate = self._op("Sigmoid", f"{node}/gate", source)
            case "mish":
                gate = self._op("Tanh", f"{node}/gate", self._op("Softplus", f"{node}/softplus", source))
            case "hardswish":
                ramp = self._op("Relu6", f"{node}/ramp", self._scalar_op("Add", f"{node}/shifted", source, 3))
                gate = self._scalar_op("RealDiv", f"{node}/gate", ramp, 6)
            case _:
                assert_never(activation.kind)
        return self._op("Mul", node, source, gate)

    def _rounded(self, layer: Layer, result: str, position: int) -> str:
        """Both the layer's last node and its `/aquant` give the rounded float32, whichever is fetched."""
        name = layer.output_node
        self._constant(f"{name}/aquant{POSITION_SUFFIX}", position, INT32)
        if only_moves_values(layer):
            return self._op("Identity", f"{name}/aquant", result)
        if result == name and not isinstance(layer, Input):
            node = self.nodes.pop(name)
            result = self._add(replace(node, name=f"{name}/unrounded"), self._types[name])
        result = self._scalar_op("Mul", f"{name}/in_steps", self._widened(result, name), 2.0**position)
        result = self._op("Floor", f"{name}/floor", self._scalar_op("Add", f"{name}/halfway", result, 0.5))
        result = self._scalar_op("Maximum", f"{name}/at_least", result, LOWEST)
        result = self._scalar_op("Minimum", f"{name}/at_most", result, HIGHEST)
        result = self._scalar_op("Mul", f"{name}/real", result, 2.0**-position)
        result = self._cast(f"{name}/narrow" if name in self.nodes else name, result, FLOAT32)
        return self._op("Identity", f"{name}/aquant", result)

    def _parameter(self, name: str, values: np.ndarray, position: int | None) -> str:
        self._constant(name, values, FLOAT32)
        if position is None:
            return name
        self._constant(f"{name}/wquant{POSITION_SUFFIX}", position, INT32)
        return self._op("Identity", f"{name}/wquant", name)

    def _widened(self, source: str, scope: str) -> str:
        if not self.graph.quantized or self._types[source] == FLOAT64:
            return source
        return self._cast(f"{scope}/wide", source, FLOAT64)

    def _cast(self, name: str, source: str, dtype: Any) -> str:
        return self._add(Node(name, "Cast", (source,), {"SrcT": self._types[source], "DstT": dtype}), dtype)

    def _scalar_op(self, op: str, name: str, source: str, value: float) -> str:
        return self._op(op, name, source, self._constant(f"{name}/y", value, self._types[source]))

    def _op(self, op: str, name: str, *inputs: str, **attributes: Any) -> str:
        dtype = self._types[inputs[0]]
        return self._add(Node(name, op, inputs, {"T": dtype, **attributes}), dtype)

    def _constant(self, name: str, value: Any, dtype: Any) -> str:
        return self._add(constant(name, value, dtype), dtype)

    def _add(self, node: Node, dtype: Any) -> str:
        assert node.name not in self.nodes, f"two nodes are named {node.name}"
        self.nodes[node.name], self._types[node.name] = node, dtype
        return node.name
