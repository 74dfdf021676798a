"""A graph as ONNX, with the same NHWC input and outputs. A quantized one is written in QDQ form."""

from typing import Any, assert_never

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from yolo2dpu.network.arithmetic import add_operand_position, average_fraction
from yolo2dpu.network.formats.integer_attention import Elementwise, Operand, Reduction, add_integer_attention
from yolo2dpu.network.formats.model_files import METADATA_KEY
from yolo2dpu.network.graph import (
    Activate,
    Activation,
    Add,
    Attention,
    ChannelSlice,
    Concat,
    Conv,
    DepthToSpace,
    Graph,
    Input,
    Layer,
    Pad,
    PiecewiseLinear,
    Pool,
    Reshape,
    Upsample,
    only_moves_values,
    window_padding,
)
from yolo2dpu.network.rewrites.spelling_out import spelled_out

_TO_NCHW = [0, 3, 1, 2]
_TO_NHWC = [0, 2, 3, 1]
_TRANSPOSED = [0, 2, 1]  # of a batch of matrices


def write_onnx(graph: Graph, metadata: str = "") -> bytes:
    """The bytes of an ONNX file for other tools, with the graph spelled out as it is in every other export."""
    return serialize_onnx(spelled_out(graph), metadata)


def serialize_onnx(graph: Graph, metadata: str = "") -> bytes:
    """The graph as ONNX, layer by layer. A quantized one must be spelled out first."""
    writer = _Writer(graph)
    results = graph.walk(writer.layer, graph.input.name)
    outputs = []
    for name, result in zip(graph.outputs, results, strict=True):
        node = graph[name].output_node
        writer.nodes.append(helper.make_node("Transpose", [result], [node], perm=_TO_NHWC))
        outputs.append(helper.make_tensor_value_info(node, TensorProto.FLOAT, [1, *graph.shapes[name]]))
    image = helper.make_tensor_value_info(graph.input.name, TensorProto.FLOAT, [1, *graph.input.shape])
    body = helper.make_graph(writer.nodes, "yolo2dpu", [image], outputs, writer.constants)
    opsets = [helper.make_opsetid("", 17)]
    model = helper.make_model(body, opset_imports=opsets, ir_version=8, producer_name="yolo2dpu")
    helper.set_model_props(model, {METADATA_KEY: metadata} if metadata else {})
    return bytes(model.SerializeToString(deterministic=True))


class _Writer:
    """Collects the ONNX nodes and constants of a graph. A method that adds nodes returns its result's tensor."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._scope = ""

    def layer(self, layer: Layer, sources: list[str]) -> str:
        """Add a layer, its activation, and its rounding if it has a position. It is a step for `Graph.walk`."""
        self._scope = layer.name
        result = self._before_activation(layer, sources)
        if layer.activation:
            result = self._activated(layer.activation, result)
        if layer.position is None:
            return result
        step = self._constant(2.0**-layer.position)
        if not only_moves_values(layer):
            # QuantizeLinear sends ties to even and the DPU sends them up, so the rounding is spelt out.
            halfway = self._node("Add", self._node("Div", result, step), self._constant(0.5))
            result = self._node("Mul", self._node("Floor", halfway), step)
        zero = self._constant(0, np.int8)
        return self._node("DequantizeLinear", self._node("QuantizeLinear", result, step, zero), step, zero)

    def _activated(self, activation: Activation, source: str) -> str:
        """Add the nodes of an activation."""
        match activation.kind:
            case "leaky":
                return self._node("LeakyRelu", source, alpha=activation.slope)
            case "relu":
                return self._node("Relu", source)
            case "relu6":
                return self._node("Clip", source, self._constant(0), self._constant(6))
            case "silu":
                return self._node("Mul", source, self._node("Sigmoid", source))
            case "mish":
                return self._node("Mul", source, self._node("Tanh", self._node("Softplus", source)))
            case "hardswish":
                return self._node("HardSwish", source)
            case _:
                assert_never(activation.kind)

    def _before_activation(self, layer: Layer, sources: list[str]) -> str:
        """Add the nodes of a layer, without its activation. Between layers, tensors are NCHW."""
        source = sources[0]
        match layer:
            case Input():
                return self._node("Transpose", source, perm=_TO_NCHW)
            case Conv():
                weights = self._parameter(layer.weights.transpose(3, 2, 0, 1), layer.weights_position)
                bias = self._parameter(layer.bias_or_zeros, layer.bias_position)
                groups = layer.weights.shape[3] if layer.per_channel else 1
                return self._node("Conv", source, weights, bias, group=groups, **self._window(layer))
            case PiecewiseLinear():
                return self._piecewise(layer, source)
            case ChannelSlice():
                return self._node("Gather", source, self._constant(layer.channels, np.int64), axis=1)
            case Add():
                return self._node("Add", self._operand(layer, 0, sources[0]), self._operand(layer, 1, sources[1]))
            case Concat():
                return self._node("Concat", *sources, axis=1)
            case Upsample():
                rule = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
                return self._node("Resize", source, "", self._constant([1, 1, *layer.factor]), **rule)
            case DepthToSpace():
                return self._node("DepthToSpace", self._node("Concat", *sources, axis=1), blocksize=layer.factor)
            case Attention():
                return self._attention(layer, sources)
            case Pool(kind="max"):
                return self._node("MaxPool", source, **self._window(layer))
            case Pool():
                return self._average_pool(layer, source)
            case Pad():
                sides = np.transpose([(0, 0), (0, 0), layer.rows, layer.columns]).ravel()
                return self._node("Pad", source, self._constant(sides, np.int64))
            case Reshape():
                shape = self._constant([1, *self.graph.shapes[layer.name]], np.int64)
                reshaped = self._node("Reshape", self._node("Transpose", source, perm=_TO_NHWC), shape)
                return self._node("Transpose", reshaped, perm=_TO_NCHW)
            case Activate():
                return source
            case _:
                assert_never(layer)

    def _attention(self, layer: Attention, sources: list[str]) -> str:
        """Add a head of attention: with a true softmax, or in a quantized graph with the DPU's."""
        flat = self._constant([0, 0, -1], np.int64)
        by_pixel = [self._node("Transpose", self._node("Reshape", each, flat), perm=_TRANSPOSED) for each in sources]
        if self.graph.quantized:
            attended = add_integer_attention(self, self.graph, layer, by_pixel)
        else:
            queries, keys, values = by_pixel
            scores = self.product(queries, keys, transposes_second=True)
            attended = self.product(self._node("Softmax", scores, axis=-1), values)
        height, width, channels = self.graph.shapes[layer.name]
        shape = self._constant([1, channels, height, width], np.int64)
        return self._node("Reshape", self._node("Transpose", attended, perm=_TRANSPOSED), shape)

    def elementwise(self, op: Elementwise, source: str, *others: Operand) -> str:
        """Add an elementwise op, as `MatrixOps` asks."""
        return self._node(op, source, *(each if isinstance(each, str) else self._constant(each) for each in others))

    def reduce_rows(self, op: Reduction, source: str) -> str:
        """Add the reduction of a tensor's last axis, as `MatrixOps` asks."""
        if op == "Sum":  # whose axes are an input in this opset
            return self._node("ReduceSum", source, self._constant([-1], np.int64))
        return self._node("ReduceMax", source, axes=[-1])

    def product(self, first: str, second: str, transposes_second: bool = False) -> str:
        """Add a product of matrices, as `MatrixOps` asks."""
        if transposes_second:
            second = self._node("Transpose", second, perm=_TRANSPOSED)
        return self._node("MatMul", first, second)

    def _average_pool(self, layer: Pool, source: str) -> str:
        """Add an average pool, and the gain by which the DPU's fraction differs from a true division."""
        numerator, denominator = average_fraction(layer)
        gain = layer.size[0] * layer.size[1] * numerator / denominator if self.graph.quantized else 1
        average = self._node("AveragePool", source, **self._window(layer))
        return self._node("Mul", average, self._constant(gain))

    def _piecewise(self, layer: PiecewiseLinear, source: str) -> str:
        """Sum a float activation's pieces, each as a ReLU between two depthwise 1x1 convolutions.

        ONNX Runtime fuses each ReLU and each sum into the convolution before it, and keeps its own tensor layout.
        """
        channels = layer.slopes.shape[1]
        ones = self._constant(np.ones((channels, 1, 1, 1)))
        total = None
        for breakpoints, deltas in zip(layer.breakpoints, layer.slope_deltas, strict=True):
            past = self._node("Relu", self._node("Conv", source, ones, self._constant(-breakpoints), group=channels))
            piece = self._node("Conv", past, self._constant(deltas.reshape(channels, 1, 1, 1)), group=channels)
            total = piece if total is None else self._node("Add", piece, total)
        assert total is not None
        if layer.offsets is None:
            return total
        return self._node("Add", total, self._constant(layer.offsets.reshape(channels, 1, 1)))

    def _operand(self, layer: Add, index: int, source: str) -> str:
        """Add the nodes that round one operand of a quantized add down to the guard bits, if it is finer."""
        position = add_operand_position(self.graph, layer, index)
        if position is None:
            return source
        step = self._constant(2.0**-position)
        return self._node("Mul", self._node("Floor", self._node("Div", source, step)), step)

    def _window(self, layer: Conv | Pool) -> dict[str, Any]:
        """The ONNX attributes that give the size, stride and padding of a convolution or a pool."""
        (top, bottom), (left, right) = window_padding(layer, self.graph.shapes[layer.inputs[0]])
        return {"kernel_shape": layer.size, "strides": layer.stride, "pads": [top, left, bottom, right]}

    def _parameter(self, values: np.ndarray, position: int | None) -> str:
        """Add weights or a bias: as floats, or as int8 with a DequantizeLinear if they have a position."""
        if position is None:
            return self._constant(values)
        integers = self._constant(values, np.int8)
        step = self._constant(2.0**-position)
        return self._node("DequantizeLinear", integers, step, self._constant(0, np.int8))

    def _constant(self, values: Any, dtype: type = np.float32) -> str:
        """Add an initializer in the current layer's scope."""
        name = f"{self._scope}/constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def _node(self, op: str, *inputs: str, **attributes: Any) -> str:
        """Add a node with one output in the current layer's scope."""
        name = f"{self._scope}/{op}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name
