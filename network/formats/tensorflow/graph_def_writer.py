"""A graph as a GraphDef: frozen.pb from a float one, and quantize_eval_model.pb from a quantized one.

Only TensorFlow's standard ops are used, and none of the vendor's, so any TensorFlow runs both files. In the second,
`<node>/aquant` is a rounded activation and `<constant>/wquant` a rounded parameter, as in the vendor's. Sums are
finished in float64, so the values are exactly the simulator's.
"""

from dataclasses import replace
from typing import Any, assert_never

import numpy as np

from yolo2dpu.network.arithmetic import (
    HIGHEST,
    LOWEST,
    add_operand_position,
    average_fraction,
    real_parameters,
    sums_are_exact_in_float32,
)
from yolo2dpu.network.formats.integer_attention import Elementwise, Operand, Reduction, add_integer_attention
from yolo2dpu.network.formats.model_files import METADATA_KEY
from yolo2dpu.network.formats.tensorflow.layer_ops import RELU_OPS, in_tensorflow_layout, integer_argument, main_op
from yolo2dpu.network.formats.tensorflow.nodes import Dimensions, Node, constant
from yolo2dpu.network.formats.tensorflow.serializing import FLOAT32, FLOAT64, INT32, serialize
from yolo2dpu.network.graph import (
    Activate,
    Activation,
    Add,
    Attention,
    Conv,
    DepthToSpace,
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
_ANY_BATCH = -1
_LAST_AXIS = -1
_ELEMENTWISE_OPS = {"Max": "Maximum", "Min": "Minimum"}  # those that TensorFlow names otherwise


def write_graph_def(graph: Graph, metadata: str = "") -> bytes:
    """Serialize a graph as a GraphDef. `metadata` goes into an attribute of the input, which TensorFlow ignores."""
    image, *others = graph_def_nodes(graph)
    if metadata:
        image = replace(image, attributes={**image.attributes, METADATA_KEY: metadata})
    return serialize([image, *others])


def graph_def_nodes(graph: Graph) -> list[Node]:
    """The standard TensorFlow nodes that compute a float or a quantized graph. The first is its input."""
    graph = spelled_out(graph)
    writer = _Writer(graph)
    graph.walk(writer.add_layer, "")
    return list(writer.nodes.values())


class _Writer:
    """Collects a graph's nodes in running order. A method that adds nodes returns the name of their result."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.nodes: dict[str, Node] = {}
        self._types: dict[str, np.dtype] = {}  # of each node's result
        self._scope = ""  # the name of the layer that is being added

    def add_layer(self, layer: Layer, sources: list[str]) -> str:
        """Add the nodes of a layer that reads the nodes `sources`, and in a quantized graph round its result."""
        self._scope = layer.name
        if isinstance(layer, Input):
            attributes = {"dtype": FLOAT32, "shape": Dimensions([None, *layer.shape])}
            result = self._add(Node(layer.name, "Placeholder", (), attributes), FLOAT32)
        else:
            result = self._before_activation(layer, sources)
            result = self._activation(layer.activation, result)
        if layer.position is not None:
            return self._rounded(layer, result, layer.position)
        self._declare_shape(layer, result)
        return result

    def _declare_shape(self, layer: Layer, name: str) -> None:
        """Record the shape of a layer's result in the attribute `_output_shapes` of the node `name`."""
        shape = self._graph.shapes[layer.name]
        sides = Dimensions([None, shape.channels] if self._is_flat(layer) else [None, *shape])
        node = self.nodes[name]
        self.nodes[name] = replace(node, attributes={**node.attributes, "_output_shapes": [sides]})

    def _is_flat(self, layer: Layer) -> bool:
        """Whether TensorFlow holds a layer's result as a batch of vectors, as it does from a flattening Reshape on."""
        if isinstance(layer, Reshape):
            return len(layer.shape) == 1
        if not layer.inputs or self._graph.shapes[layer.name][:2] != (1, 1):
            return False
        return self._is_flat(self._graph[layer.inputs[0]])

    def _before_activation(self, layer: Layer, sources: list[str]) -> str:
        """Add the nodes that compute a layer up to its activation."""
        if isinstance(layer, Attention):
            return self._attention(layer, sources)
        op, attributes = main_op(layer)
        arguments = integer_argument(layer, _ANY_BATCH)
        match layer:
            case Activate():
                return self._widened(sources[0], layer.name)
            case Conv():
                return self._convolution(layer, sources[0])
            case Add():
                sources = [self._addend(layer, index, source) for index, source in enumerate(sources)]
            case Pool(kind="average") if self._graph.quantized:
                return self._exact_average(layer, sources[0])
            case Upsample():
                arguments = {"size": np.array(self._graph.shapes[layer.name][:2])}
            case DepthToSpace():
                sources = [self._concat(f"{layer.name}/phases", sources)]
        constants = [self._constant(f"{layer.name}/{key}", value, INT32) for key, value in arguments.items()]
        return self._op(op, layer.name, *sources, *constants, **attributes)

    def _attention(self, layer: Attention, sources: list[str]) -> str:
        """Add a head of attention: with a true softmax, or in a quantized graph with the DPU's."""
        height, width, channels = self._graph.shapes[layer.name]
        by_pixel = []
        for source, name in zip(sources, layer.inputs, strict=True):
            flat = self._reshape(self._free_name("Reshape"), source, height * width, self._graph.shapes[name].channels)
            by_pixel.append(self._widened(flat, flat))
        if self._graph.quantized:
            attended = add_integer_attention(self, self._graph, layer, by_pixel)
        else:
            queries, keys, values = by_pixel
            scores = self.product(queries, keys, transposes_second=True)
            attended = self.product(self._op("Softmax", self._free_name("Softmax"), scores), values)
        return self._reshape(layer.name, attended, height, width, channels)

    def elementwise(self, op: Elementwise, source: str, *others: Operand) -> str:
        """Add an elementwise op, as `MatrixOps` asks."""
        name = self._free_name(op)
        dtype = self._types[source]
        operands = [each if isinstance(each, str) else self._constant(f"{name}/y", each, dtype) for each in others]
        return self._op(_ELEMENTWISE_OPS.get(op, op), name, source, *operands)

    def reduce_rows(self, op: Reduction, source: str) -> str:
        """Add the reduction of a tensor's last axis, as `MatrixOps` asks."""
        name = self._free_name(op)
        axis = self._constant(f"{name}/axis", _LAST_AXIS, INT32)
        return self._op(op, name, source, axis, keep_dims=True, Tidx=INT32)

    def product(self, first: str, second: str, transposes_second: bool = False) -> str:
        """Add a product of matrices, as `MatrixOps` asks."""
        return self._op("BatchMatMul", self._free_name("MatMul"), first, second, adj_x=False, adj_y=transposes_second)

    def _free_name(self, op: str) -> str:
        """A name that no node has yet, in the scope of the layer that is being added."""
        return f"{self._scope}/{op}_{len(self.nodes)}"

    def _reshape(self, name: str, source: str, *sides: int) -> str:
        """Add a Reshape that gives each image of the node `source` these sides."""
        shape = self._constant(f"{name}/shape", [_ANY_BATCH, *sides], INT32)
        return self._op("Reshape", name, source, shape, Tshape=INT32)

    def _concat(self, name: str, sources: list[str]) -> str:
        """Add a concat of the nodes `sources` along their last axis."""
        axis = self._constant(f"{name}/axis", _LAST_AXIS, INT32)
        return self._op("ConcatV2", name, *sources, axis, N=len(sources), Tidx=INT32)

    def _addend(self, layer: Add, index: int, source: str) -> str:
        """Prepare the operand number `index` of an addition, dropping the low bits that the DPU drops of it."""
        scope = f"{layer.name}/{index}"
        source = self._widened(source, scope)
        position = add_operand_position(self._graph, layer, index)
        if position is None:
            return source
        steps = self._scalar_op("Mul", f"{scope}/in_steps", source, 2.0**position)
        steps = self._op("Floor", f"{scope}/floor", steps)
        return self._scalar_op("Mul", f"{scope}/real", steps, 2.0**-position)

    def _convolution(self, layer: Conv, source: str) -> str:
        """Add a convolution and its bias. A quantized one runs in float64 if float32 might round its sums."""
        weights, bias = real_parameters(layer) if self._graph.quantized else (layer.weights, layer.bias)
        weights_node = self._parameter(layer.weights_node, in_tensorflow_layout(layer, weights), layer.weights_position)
        if self._graph.quantized and not sums_are_exact_in_float32(layer):
            source = self._widened(source, f"{layer.name}/input")
            weights_node = self._widened(weights_node, weights_node)
        op, attributes = main_op(layer)
        sums = self._op(op, layer.name, source, weights_node, **attributes)
        sums = self._widened(sums, f"{layer.name}_sums")
        if bias is None:
            return sums
        bias_node = self._parameter(layer.bias_node, bias, layer.bias_position)
        bias_node = self._widened(bias_node, bias_node)
        return self._op("BiasAdd", layer.bias_add_node, sums, bias_node, data_format="NHWC")

    def _exact_average(self, layer: Pool, source: str) -> str:
        """Add a quantized average pool: each window's sum, by a filter of ones, times the DPU's fraction.

        AvgPool would divide and round too early.
        """
        channels = self._graph.shapes[layer.name].channels
        ones = self._constant(f"{layer.name}/ones", np.ones((*layer.size, channels, 1)), FLOAT32)
        window = {"strides": [1, *layer.stride, 1], "padding": layer.padding}
        total = self._op("DepthwiseConv2dNative", f"{layer.name}/sum", source, ones, **window)
        total = self._widened(total, total)
        numerator, denominator = average_fraction(layer)
        total = self._scalar_op("Mul", f"{layer.name}/times", total, numerator)
        return self._scalar_op("RealDiv", layer.name, total, denominator)

    def _activation(self, activation: Activation | None, source: str) -> str:
        """Apply an activation, if there is one, to the node `source`, in ops that TensorFlow 1.12 has."""
        if activation is None:
            return source
        name = activation.node
        match activation.kind:
            case "relu" | "relu6":
                return self._op(RELU_OPS[activation.kind], name, source)
            case "leaky":
                slope = self._constant(f"{name}/alpha", activation.slope, self._types[source])
                scaled = self._op("Mul", f"{name}/mul", slope, source)
                return self._op("Maximum", name, scaled, source)
            case "silu":
                gate = self._op("Sigmoid", f"{name}/gate", source)
            case "mish":
                softplus = self._op("Softplus", f"{name}/softplus", source)
                gate = self._op("Tanh", f"{name}/gate", softplus)
            case "hardswish":  # x * relu6(x + 3) / 6
                shifted = self._scalar_op("Add", f"{name}/shifted", source, 3)
                ramp = self._op("Relu6", f"{name}/ramp", shifted)
                gate = self._scalar_op("RealDiv", f"{name}/gate", ramp, 6)
            case _:
                assert_never(activation.kind)
        return self._op("Mul", name, source, gate)

    def _rounded(self, layer: Layer, result: str, position: int) -> str:
        """Round a layer's result to int8 at `position`, with ties going up, and give it back as a real float32.

        Both the layer's last node and that node's `/aquant` then give the rounded values, whichever is fetched.
        """
        name = layer.output_node
        self._constant(f"{name}/aquant{POSITION_SUFFIX}", position, INT32)
        if only_moves_values(layer):
            return self._op("Identity", f"{name}/aquant", result)
        if result == name and not isinstance(layer, Input):  # free the name for the rounded values
            node = self.nodes.pop(name)
            result = self._add(replace(node, name=f"{name}/unrounded"), self._types[name])
        result = self._widened(result, name)
        result = self._scalar_op("Mul", f"{name}/in_steps", result, 2.0**position)
        result = self._scalar_op("Add", f"{name}/halfway", result, 0.5)
        result = self._op("Floor", f"{name}/floor", result)
        result = self._scalar_op("Maximum", f"{name}/at_least", result, LOWEST)
        result = self._scalar_op("Minimum", f"{name}/at_most", result, HIGHEST)
        result = self._scalar_op("Mul", f"{name}/real", result, 2.0**-position)
        result = self._cast(f"{name}/narrow" if name in self.nodes else name, result, FLOAT32)
        return self._op("Identity", f"{name}/aquant", result)

    def _parameter(self, name: str, values: np.ndarray, position: int | None) -> str:
        """Add weights or a bias as a constant. With a position, they are read through a `/wquant` that records it."""
        self._constant(name, values, FLOAT32)
        if position is None:
            return name
        self._constant(f"{name}/wquant{POSITION_SUFFIX}", position, INT32)
        return self._op("Identity", f"{name}/wquant", name)

    def _widened(self, source: str, scope: str) -> str:
        """In a quantized graph, cast the node `source` to float64 as `<scope>/wide`, unless it has that type."""
        if not self._graph.quantized or self._types[source] == FLOAT64:
            return source
        return self._cast(f"{scope}/wide", source, FLOAT64)

    def _cast(self, name: str, source: str, dtype: np.dtype) -> str:
        """Add a Cast of the node `source` to `dtype`."""
        return self._add(Node(name, "Cast", (source,), {"SrcT": self._types[source], "DstT": dtype}), dtype)

    def _scalar_op(self, op: str, name: str, source: str, value: float) -> str:
        """Add a binary op of the node `source` and a number."""
        operand = self._constant(f"{name}/y", value, self._types[source])
        return self._op(op, name, source, operand)

    def _op(self, op: str, name: str, *inputs: str, **attributes: Any) -> str:
        """Add an op whose result has the type of its first input."""
        dtype = self._types[inputs[0]]
        return self._add(Node(name, op, inputs, {"T": dtype, **attributes}), dtype)

    def _constant(self, name: str, value: Any, dtype: np.dtype) -> str:
        """Add a Const that holds `value` as an array of `dtype`."""
        return self._add(constant(name, value, dtype), dtype)

    def _add(self, node: Node, dtype: np.dtype) -> str:
        """Add a node whose result has the type `dtype`, and whose name is still free."""
        assert node.name not in self.nodes, f"two nodes are named {node.name}"
        self.nodes[node.name] = node
        self._types[node.name] = dtype
        return node.name
