"""Translating the nodes of an ONNX network's body into our layers. Constants are folded as they come."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np
from onnx import NodeProto

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.folding import batch_norm_terms, usable_variance
from yolo2dpu.network.formats.obstacles import Obstacle, refuse_obstacles
from yolo2dpu.network.formats.onnx import attention, interleaving, pointwise, rearranging, windows
from yolo2dpu.network.formats.onnx.attention import Scores
from yolo2dpu.network.formats.onnx.building import GraphBuilder, UnsupportedNode
from yolo2dpu.network.formats.onnx.cutting import depending_on
from yolo2dpu.network.formats.onnx.evaluator import Evaluator, Values
from yolo2dpu.network.formats.onnx.fusing import fused
from yolo2dpu.network.formats.onnx.loading import attributes
from yolo2dpu.network.formats.onnx.picture import Picture
from yolo2dpu.network.formats.onnx.pointwise import Pointwise
from yolo2dpu.network.formats.onnx.rearranging import Rearranged
from yolo2dpu.network.formats.preprocessing import Preprocessing, split_preprocessing
from yolo2dpu.network.graph import Add, Graph, Input

_IMAGE = "input_1"
_PASSES = "Identity", "Dropout", "Cast"  # operators that pass their input on
# The axes of ONNX's NCHW tensors.
_AXES = 4
_CHANNELS = 1
_ROWS = 2
_COLUMNS = 3
_OPSET_WITH_RESIZE_MODES = 11
_OPSET_WITH_SOFTMAX_OF_ONE_AXIS = 13
_MOST_INDICES_IN_ALL = 1 << 29
_ADVICE = "The DPU can run YOLO26, YOLO11 and YOLOv8, among others."


# What an ONNX tensor that depends on the picture is. The name of a layer stands for that layer's result.
_Held = Pointwise | Rearranged | Scores
_Value = str | _Held


class Translation:
    """Builds a graph from ONNX nodes. Unless its docstring says otherwise, a method adds layers and names the last.

    An activation, a Focus, a shuffle or an attention takes several nodes. So their tensors are held as `Pointwise`,
    `Rearranged` or `Scores` values, and become layers only when they are whole.
    """

    def __init__(self, evaluator: Evaluator, picture: Picture) -> None:
        self.notes: list[str] = []
        self._evaluator = evaluator
        self._image = picture.tensor
        self._builder = GraphBuilder(picture.batch)
        self._values: dict[str, _Held] = {}  # by the tensor's name
        self._index_count = 0  # in all of `_values`
        self._bind(picture.tensor, self._input(picture))

    def _input(self, picture: Picture) -> str | Rearranged:
        """Add the graph's input, and return it as the file lays it out."""
        name = self._builder.add(Input(name=_IMAGE, shape=picture.shape))
        if picture.has_batch_axis and not picture.is_channels_last:
            return name
        lay_out = rearranging.channels_last if picture.is_channels_last else rearranging.channels_first
        tensor = lay_out(name, self._builder)
        return tensor if picture.has_batch_axis else tensor._replace(indices=tensor.indices[0])

    def graph(self, body: Sequence[NodeProto], tensors: Sequence[str]) -> tuple[Preprocessing, Graph]:
        """Translate `body` into its preprocessing and the graph after that, whose outputs are the named `tensors`.

        Raises `AreaAttention` for YOLO12's kind of block, and a `UserError` for any other obstacle.
        """
        live = depending_on(body, [self._image])
        for node in body:
            if node.output[0] not in live:
                self._evaluator.fold(node)
                continue
            try:
                for tensor, value in zip(node.output, self._translated(node), strict=False):
                    self._bind(tensor, value)
            except UnsupportedNode as problem:
                _refuse_foreign_ops([node for node in body if node.output[0] in live])
                raise UserError(f"{node.op_type} {node.name or node.output[0]} {problem}. {_ADVICE}") from None
        try:
            outputs = tuple(map(self._layer, tensors))
        except UnsupportedNode as problem:
            raise UserError(f"an output {problem}. Name the last convolutions in output_nodes=.") from None
        whole = Graph(tuple(self._builder.layers.values()), outputs).without_dead_layers()
        preprocessing, network = split_preprocessing(whole)
        return preprocessing, fused(network)

    def _bind(self, tensor: str, value: _Value) -> None:
        """Record what a tensor is. For nodes that read its shape, the evaluator gets an array that takes no memory."""
        if isinstance(value, str):
            value = Pointwise(value)
        if isinstance(value, Rearranged):
            value = rearranging.as_layer_if_nchw(value, self._builder)
        if isinstance(value, Pointwise):
            shape: tuple[int, ...] = self._builder.onnx_shape(value.source)
        else:
            shape = value.indices.shape
            self._index_count += value.indices.size
            advice = "Export it with a smaller size or batch."
            limits.enforce(self._index_count, _MOST_INDICES_IN_ALL, "the values that it rearranges in all", advice)
        self._values[tensor] = value
        self._evaluator.constants[tensor] = np.broadcast_to(np.float32(0), shape)

    def _layer(self, tensor: str) -> str:
        """The name of the layer that holds a tensor. A pointwise function becomes one now, as it is known whole."""
        value = self._value(tensor)
        if not isinstance(value, Pointwise):
            raise UnsupportedNode("reads a tensor whose pixels have been moved or left out, which the DPU cannot do")
        return self._builder.computed(value)

    def _value(self, tensor: str) -> _Held:
        """What a tensor is, which must depend on the picture."""
        if tensor not in self._values:
            raise UnsupportedNode("reads a constant, where the DPU needs a layer's result")
        return self._values[tensor]

    def _traced(self, tensor: str) -> Rearranged | Scores:
        """A tensor with an index for each of its values, even if those are still in their places."""
        value = self._value(tensor)
        if isinstance(value, Pointwise):
            return rearranging.channels_first(value.source, self._builder)._replace(origin=value)
        return value

    def _rearranged(self, tensor: str) -> Rearranged:
        """A tensor as a `Rearranged`, which the scores of an attention cannot be."""
        value = self._traced(tensor)
        if isinstance(value, Scores):
            raise UnsupportedNode("does more to an attention's scores than scale them")
        return value

    def _constant(self, node: NodeProto, index: int) -> np.ndarray | None:
        """The value of a node's input, which must be a constant, or None if the node lacks that input."""
        if index >= len(node.input) or not node.input[index]:
            return None
        if node.input[index] in self._values:
            raise UnsupportedNode("has a parameter that depends on the picture")
        value = self._evaluator.constants[node.input[index]]
        return value.astype(np.float32) if value.dtype.kind == "f" else value

    def _argument(self, node: NodeProto, index: int, attribute: str = "") -> list[int]:
        """The numbers in a node's input `index`, or in the attribute that early opsets have instead, or none."""
        value = self._constant(node, index)
        return list(attributes(node).get(attribute, []) if value is None else value.tolist())

    def _translated(self, node: NodeProto) -> Sequence[_Value]:
        """Translate one node, and return what each of its outputs is."""
        if node.op_type in _PASSES:
            return [self._values[node.input[0]]]
        is_moved = any(isinstance(self._values.get(name), Rearranged | Scores) for name in node.input)
        if node.op_type in rearranging.OPS:
            layers = [] if is_moved else self._channel_layers(node)
            return layers or self._moved(node)
        if node.op_type in pointwise.OPS:
            names = [name for name in node.input if name and name not in self._values]
            constants = {name: self._evaluator.constants[name] for name in names}
            if is_moved:
                return [self._moved_arithmetic(node, constants)]
            operands = {name: value for name in node.input if isinstance(value := self._values.get(name), Pointwise)}
            return [self._arithmetic(node, operands, constants)]
        if node.op_type not in _LAYER_OPS:
            raise UnsupportedNode("is an operator that the DPU lacks")
        return [_LAYER_OPS[node.op_type](self, node)]

    def _channel_layers(self, node: NodeProto) -> list[str]:
        """Translate a node that joins or takes whole channels, which needs no indices. Any other gives no layers."""
        if node.op_type == "Slice":
            return self._slice(node)
        if attributes(node).get("axis", 0) % _AXES != _CHANNELS:
            return []
        match node.op_type:
            case "Concat":
                return [self._builder.joined([self._layer(name) for name in node.input])]
            case "Split":
                return self._split(node)
            case "Gather":
                return self._gather(node)
        return []

    def _moved(self, node: NodeProto) -> list[Rearranged | Scores]:
        """Translate a node that only moves values, by running it on their indices."""
        tensors: Mapping[str, Rearranged | Scores]
        if node.op_type == "Concat":
            tensors = rearranging.with_one_origin({name: self._rearranged(name) for name in node.input}, self._builder)
        else:
            tensors = {node.input[0]: self._traced(node.input[0])}
        inputs = {name: tensor.indices for name, tensor in tensors.items()}
        for index, name in enumerate(node.input):
            if name and name not in tensors:
                inputs[name] = np.asarray(self._constant(node, index))
        results = self._evaluator.run(node, inputs)
        return [tensors[node.input[0]]._replace(indices=results[name]) for name in node.output]

    def _moved_arithmetic(self, node: NodeProto, constants: Values) -> Rearranged | Scores:
        """Translate an elementwise node whose operands have been rearranged, as if it came before that."""
        operand = self._values.get(node.input[0])
        if operand is None and node.op_type == "Mul":  # which may have its constant first
            operand = self._values.get(node.input[1])
        if isinstance(operand, Scores) and constants:
            return attention.rescaled(operand, node.op_type, *constants.values())
        tensors = {name: self._rearranged(name) for name in node.input if name in self._values}
        some = next(iter(tensors.values()))
        has_one_source = all(tensor.origin.source == some.origin.source for tensor in tensors.values())
        is_scalar = all(constant.size == 1 for constant in constants.values())
        if not (has_one_source and is_scalar and _are_moved_alike(tensors.values())):
            tensors = {name: rearranging.compacted(tensor, self._builder) for name, tensor in tensors.items()}
            some = next(iter(tensors.values()))
        if not _are_moved_alike(tensors.values()):
            raise UnsupportedNode("combines values of different pixels")
        by_channel = {name: rearranging.by_channel(value, some, self._builder) for name, value in constants.items()}
        result = self._arithmetic(node, {name: tensor.origin for name, tensor in tensors.items()}, by_channel)
        shape = np.broadcast_shapes(some.indices.shape, *(constant.shape for constant in constants.values()))
        return Rearranged(result, some.indices.reshape(shape))

    def _product(self, node: NodeProto) -> Rearranged | Scores:
        """Translate a MatMul, which must be one of the two in an attention."""
        if not self._values.keys() >= set(node.input):
            raise UnsupportedNode("is a dense layer")
        return attention.product(self._traced(node.input[0]), self._traced(node.input[1]), self._builder)

    def _softmax(self, node: NodeProto) -> Scores:
        """Translate a Softmax, which must be that of an attention."""
        flattens = self._evaluator.opsets[""] < _OPSET_WITH_SOFTMAX_OF_ONE_AXIS
        axis = attributes(node).get("axis", 1 if flattens else -1)
        return attention.softmax(self._values[node.input[0]], axis, flattens)

    def _attention(self, node: NodeProto) -> Rearranged | Scores:
        """Translate the Attention operator of opset 23, in its plain form: three tensors with an axis for the heads."""
        given = attributes(node)
        queries, keys, values = map(self._rearranged, node.input[:3])
        has_options = any(node.input[3:]) or any(node.output[1:]) or given.get("is_causal") or given.get("softcap")
        if has_options or queries.indices.ndim != _AXES:
            raise UnsupportedNode("is not a plain self-attention")
        return attention.scaled_dot_product(queries, keys, values, given.get("scale"), self._builder)

    def _transposed_convolution(self, node: NodeProto) -> str:
        """Translate a ConvTranspose."""
        source = self._layer(node.input[0])
        weights = np.asarray(self._constant(node, 1))
        bias = self._constant(node, 2)
        return interleaving.transposed_convolution(source, weights, bias, attributes(node), self._builder)

    def _depth_to_space(self, node: NodeProto) -> str:
        """Translate a DepthToSpace."""
        return interleaving.depth_to_space(self._layer(node.input[0]), attributes(node), self._builder)

    def _arithmetic(self, node: NodeProto, functions: Mapping[str, Pointwise], constants: Values) -> Pointwise:
        """Translate an elementwise node: part of an activation, the sum of two layers, or a scale for each channel."""
        sources = {value.source for value in functions.values()}
        if len(sources) == 1 and all(constant.size == 1 for constant in constants.values()):
            inputs = {name: function.samples for name, function in functions.items()}
            inputs |= {name: constant.astype(np.float32) for name, constant in constants.items()}
            return Pointwise(sources.pop(), self._evaluator.run(node, inputs)[node.output[0]])
        layers = tuple(map(self._builder.computed, functions.values()))
        shapes = {self._builder.shapes[layer] for layer in layers}
        if node.op_type == "Add" and not constants and len(shapes) == 1:
            return Pointwise(self._builder.add(Add(name=f"{self._builder.scope('add')}/add", inputs=layers)))
        # A constant less a tensor, or over one, is not taken for a scale.
        is_affine = node.op_type in ("Add", "Mul") or (node.op_type in ("Sub", "Div") and node.input[0] in functions)
        if is_affine and constants:
            (constant,) = constants.values()
            channels = self._builder.shapes[layers[0]].channels
            if constant.size == channels and constant.shape[-3:] == (channels, 1, 1):
                gain, offset = _gain_and_offset(node.op_type, constant.astype(np.float32).ravel())
                return Pointwise(self._builder.scaled(layers[0], gain, offset))
        raise UnsupportedNode("is neither an activation, the sum of two layers, nor a gain or offset for each channel")

    def _batch_norm(self, node: NodeProto) -> str:
        """Translate a BatchNormalization as a scale, which is later fused into the convolution before it."""
        gamma, beta, mean, variance = [np.asarray(self._constant(node, index)) for index in range(1, 5)]
        epsilon = attributes(node).get("epsilon", 1e-5)
        variance, notes = usable_variance(variance, epsilon, node.name)
        self.notes += notes
        return self._builder.scaled(self._layer(node.input[0]), *batch_norm_terms(gamma, beta, mean, variance, epsilon))

    def _convolution(self, node: NodeProto) -> str:
        """Translate a Conv."""
        weights = np.asarray(self._constant(node, 1))
        bias = self._constant(node, 2)
        return windows.convolution(self._layer(node.input[0]), weights, bias, attributes(node), self._builder)

    def _pad(self, node: NodeProto) -> str | Rearranged:
        """Translate a Pad, which may only add rows and columns of zeros. Keras pads its input while that is NHWC."""
        given = attributes(node)
        pads = self._argument(node, 1, "pads")
        value = self._constant(node, 2)
        axes = self._argument(node, 3, "axes") or list(range(_AXES))
        sides = np.zeros((2, _AXES), int)  # before and after each axis
        sides[:, axes] = np.reshape(pads, (2, -1))
        tensor = self._values[node.input[0]]
        nhwc_source = rearranging.as_channels_last(tensor, self._builder) if isinstance(tensor, Rearranged) else None
        if nhwc_source:
            sides = sides[:, np.argsort(rearranging.TO_NHWC)]
        adds_zeros = given.get("mode", "constant") == "constant" and not given.get("value") and not np.any(value)
        if not adds_zeros or sides[:, :_ROWS].any() or sides.min() < 0:
            raise UnsupportedNode("does more than put zeros around the picture")
        top, bottom = sides[:, _ROWS].tolist()
        left, right = sides[:, _COLUMNS].tolist()
        padded = self._builder.padded(nhwc_source or self._layer(node.input[0]), (top, bottom), (left, right))
        return rearranging.channels_last(padded, self._builder) if nhwc_source else padded

    def _pool(self, node: NodeProto) -> str:
        """Translate a MaxPool or an AveragePool."""
        return windows.pool(self._layer(node.input[0]), node.op_type == "MaxPool", attributes(node), self._builder)

    def _resize(self, node: NodeProto) -> str:
        """Translate a Resize or an Upsample."""
        source = self._layer(node.input[0])
        has_modes = self._evaluator.opsets[""] >= _OPSET_WITH_RESIZE_MODES
        if sizes := self._argument(node, 3):
            factors = np.divide(sizes[-2:], self._builder.shapes[source][:2]).tolist()
        else:
            factors = self._argument(node, 2 if has_modes else 1, "scales")[-2:]
        return windows.upsampling(source, factors, has_modes, attributes(node), self._builder)

    def _gather(self, node: NodeProto) -> list[str]:
        """Translate a Gather of a list of channels. One whose indices have another shape gives no layer."""
        indices = np.asarray(self._constant(node, 1))
        if indices.ndim != 1:
            return []
        source = self._layer(node.input[0])
        return [self._builder.selected(source, np.arange(self._builder.shapes[source].channels)[indices].tolist())]

    def _split(self, node: NodeProto) -> list[str]:
        """Translate a Split of the channels, and return the slice for each of its outputs."""
        source = self._layer(node.input[0])
        channels = self._builder.shapes[source].channels
        equal_sizes = [math.ceil(channels / len(node.output))] * len(node.output)
        sizes = self._argument(node, 1, "split") or equal_sizes
        bounds = np.cumsum([0, *sizes]).clip(0, channels).tolist()
        return [self._builder.selected(source, range(start, stop)) for start, stop in pairwise(bounds)]

    def _slice(self, node: NodeProto) -> list[str]:
        """Translate a Slice of the channels. One that cuts another axis gives no layer."""
        starts = self._argument(node, 1, "starts")
        ends = self._argument(node, 2, "ends")
        axes = self._argument(node, 3, "axes") or range(_AXES)
        steps = self._argument(node, 4) or [1] * _AXES
        whole = [range(side) for side in self._evaluator.constants[node.input[0]].shape]
        kept = list(whole)
        for start, end, axis, step in zip(starts, ends, axes, steps, strict=False):
            kept[axis] = whole[axis][start:end:step]
        if any(kept[axis] != whole[axis] for axis in range(_AXES) if axis != _CHANNELS):
            return []
        return [self._builder.selected(self._layer(node.input[0]), kept[_CHANNELS])]


# The method that translates each operator with one output, beside `_PASSES` and those of the other files' `OPS`.
_LAYER_OPS: dict[str, Callable[[Translation, NodeProto], _Value]] = {
    "Conv": Translation._convolution,
    "ConvTranspose": Translation._transposed_convolution,
    "DepthToSpace": Translation._depth_to_space,
    "MatMul": Translation._product,
    "Softmax": Translation._softmax,
    "Attention": Translation._attention,
    "BatchNormalization": Translation._batch_norm,
    "Pad": Translation._pad,
    "MaxPool": Translation._pool,
    "AveragePool": Translation._pool,
    "Resize": Translation._resize,
    "Upsample": Translation._resize,
}


def _are_moved_alike(tensors: Iterable[Rearranged]) -> bool:
    """Whether each element comes from the same place of its origin in all those tensors."""
    return all(np.array_equal(one.indices, other.indices) for one, other in pairwise(tensors))


def _gain_and_offset(op: str, constant: np.ndarray) -> tuple[np.ndarray | float, np.ndarray | float]:
    """The gain and offset by which an Add, Sub, Mul or Div with `constant` as its second operand acts on its first."""
    match op:
        case "Add":
            return 1, constant
        case "Sub":
            return 1, -constant
        case "Mul":
            return constant, 0
    return 1 / constant, 0


def _refuse_foreign_ops(nodes: Sequence[NodeProto]) -> None:
    """Refuse, in one message, all the nodes whose operators cannot be translated."""
    known = {*_PASSES, *pointwise.OPS, *rearranging.OPS, *_LAYER_OPS}
    foreign = [node for node in nodes if node.op_type not in known]
    ops = {node.op_type for node in foreign}
    if "QuantizeLinear" in ops:
        raise UserError("it is quantized already, and not by the DPU's rules. Export the float model.")
    obstacles = (Obstacle(node.name or node.output[0], f": the DPU has no {node.op_type}.") for node in foreign)
    refuse_obstacles(obstacles, advice=_ADVICE)
