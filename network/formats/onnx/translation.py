"""Translating the nodes of an ONNX network's body into our layers. Constants are folded as they come."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from onnx import NodeProto

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.folding import batch_norm_terms, ungrouped, usable_variance
from yolo2dpu.network.formats.obstacles import Obstacle, refuse_obstacles
from yolo2dpu.network.formats.onnx import attention, interleaving, pointwise, rearranging
from yolo2dpu.network.formats.onnx.attention import Scores
from yolo2dpu.network.formats.onnx.building import GraphBuilder, UnsupportedNode
from yolo2dpu.network.formats.onnx.cutting import depending_on
from yolo2dpu.network.formats.onnx.evaluator import Evaluator, Values
from yolo2dpu.network.formats.onnx.fusing import fused
from yolo2dpu.network.formats.onnx.loading import attributes
from yolo2dpu.network.formats.onnx.pointwise import Pointwise
from yolo2dpu.network.formats.onnx.rearranging import Rearranged
from yolo2dpu.network.formats.preprocessing import Preprocessing, split_preprocessing
from yolo2dpu.network.graph import (
    Add,
    Conv,
    Graph,
    Input,
    Pair,
    Pool,
    Shape,
    Upsample,
    new_conv,
    window_padding,
)

_IMAGE = "input_1"
_PASSES = "Identity", "Dropout", "Cast"  # operators that pass their input on
# The axes of ONNX's NCHW tensors.
_AXES = 4
_CHANNELS = 1
_ROWS = 2
_COLUMNS = 3
# The pairs of a Resize's coordinate_transformation_mode and nearest_mode that repeat each pixel.
_REPEATING_MODES = (
    ("asymmetric", "floor"),
    ("half_pixel", "round"),
    ("pytorch_half_pixel", "round"),
    ("tf_half_pixel_for_nn", "floor"),
)
_OPSET_WITH_RESIZE_MODES = 11
_OPSET_WITH_SOFTMAX_OF_ONE_AXIS = 13
_NOT_WHOLE = "reads a constant or a strided slice, where the DPU needs a whole tensor"
_ADVICE = "The DPU can run YOLO26n, YOLO11n and YOLOv8n."


class _Subsampled(NamedTuple):
    """A tensor that has every second row or column, or both, of the layer `source`. A Focus joins four of these."""

    source: str
    row: int | None = None  # the first that is kept, or None if all are
    column: int | None = None

    @property
    def is_whole(self) -> bool:
        """Whether every row and every column is kept."""
        return self.row is None and self.column is None

    @property
    def is_quarter(self) -> bool:
        """Whether both the rows and the columns are halved."""
        return self.row is not None and self.column is not None


# What an ONNX tensor that depends on the picture is. The name of a layer stands for that layer's result.
_Held = Pointwise | _Subsampled | Rearranged | Scores
_Value = str | _Held


class Translation:
    """Builds a graph from ONNX nodes. Unless its docstring says otherwise, a method adds layers and names the last.

    An activation, a Focus, a shuffle or an attention takes several nodes. So their tensors are held as `Pointwise`,
    `_Subsampled`, `Rearranged` or `Scores` values, and become layers only when they are whole.
    """

    def __init__(self, evaluator: Evaluator, image: str, shape: Shape, batch: int) -> None:
        self.notes: list[str] = []
        self._evaluator = evaluator
        self._image = image
        self._builder = GraphBuilder(batch)
        self._values: dict[str, _Held] = {}  # by the tensor's name
        self._bind(image, self._builder.add(Input(name=_IMAGE, shape=shape)))

    def graph(self, body: Sequence[NodeProto], tensors: Sequence[str]) -> tuple[Preprocessing, Graph]:
        """Translate `body` into its preprocessing and the graph after that, whose outputs are the named `tensors`."""
        live = depending_on(body, [self._image])
        _refuse_foreign_ops([node for node in body if node.output[0] in live])
        for node in body:
            if node.output[0] not in live:
                self._evaluator.fold(node)
                continue
            try:
                for tensor, value in zip(node.output, self._translated(node), strict=False):
                    self._bind(tensor, value)
            except UnsupportedNode as problem:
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
            value = rearranging.settled(value, self._builder)
        self._values[tensor] = value
        self._evaluator.constants[tensor] = np.broadcast_to(np.float32(0), self._shape_of(value))

    def _shape_of(self, value: _Held) -> tuple[int, ...]:
        """The shape that a value has in the file."""
        if isinstance(value, Rearranged | Scores):
            return value.indices.shape
        batch, channels, height, width = self._builder.onnx_shape(value.source)
        if isinstance(value, _Subsampled):
            height = height if value.row is None else height // 2
            width = width if value.column is None else width // 2
        return batch, channels, height, width

    def _layer(self, tensor: str) -> str:
        """The name of the layer that holds a tensor. A pointwise function becomes one now, as it is known whole."""
        value = self._values.get(tensor)
        if isinstance(value, Rearranged | Scores):
            raise UnsupportedNode("reads a tensor whose pixels have been moved, where the DPU needs them in place")
        if not isinstance(value, Pointwise):
            raise UnsupportedNode(_NOT_WHOLE)
        return self._builder.computed(value)

    def _rearranged(self, tensor: str) -> Rearranged:
        """A tensor as a `Rearranged`, even if its values are still in their places."""
        value = self._values.get(tensor)
        if isinstance(value, Pointwise):
            return rearranging.unmoved(value, self._builder)
        if not isinstance(value, Rearranged):
            raise UnsupportedNode(_NOT_WHOLE)
        return value

    def _traced(self, tensor: str) -> Rearranged | Scores:
        """A tensor as one of the values that have an index for each element."""
        value = self._values.get(tensor)
        return value if isinstance(value, Scores) else self._rearranged(tensor)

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
        if node.op_type in rearranging.RESHAPING_OPS or (is_moved and node.op_type in rearranging.OPS):
            return self._moved(node)
        if node.op_type in pointwise.OPS:
            tensors = {name: self._values[name] for name in node.input if name in self._values}
            constants = {name: self._evaluator.constants[name] for name in node.input if name and name not in tensors}
            return [self._moved_arithmetic(node, constants) if is_moved else self._arithmetic(node, tensors, constants)]
        if node.op_type == "Split":
            return self._split(node)
        return [_LAYER_OPS[node.op_type](self, node)]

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
        first = self._values.get(node.input[0])
        last = self._values.get(node.input[-1])
        scores = last if first is None and node.op_type == "Mul" else first
        if isinstance(scores, Scores) and constants:
            return attention.rescaled(scores, node.op_type, *constants.values())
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

    def _transposed_convolution(self, node: NodeProto) -> str:
        """Translate a ConvTranspose."""
        source = self._layer(node.input[0])
        weights = np.asarray(self._constant(node, 1))
        bias = self._constant(node, 2)
        return interleaving.transposed_convolution(source, weights, bias, attributes(node), self._builder)

    def _depth_to_space(self, node: NodeProto) -> str:
        """Translate a DepthToSpace."""
        return interleaving.depth_to_space(self._layer(node.input[0]), attributes(node), self._builder)

    def _arithmetic(self, node: NodeProto, tensors: Mapping[str, _Held], constants: Values) -> Pointwise:
        """Translate an elementwise node: part of an activation, the sum of two layers, or a scale for each channel."""
        functions = {name: value for name, value in tensors.items() if isinstance(value, Pointwise)}
        sources = {value.source for value in functions.values()}
        if len(functions) < len(tensors):
            raise UnsupportedNode(_NOT_WHOLE)
        if len(sources) == 1 and all(constant.size == 1 for constant in constants.values()):
            inputs = {name: function.samples for name, function in functions.items()}
            inputs |= {name: constant.astype(np.float32) for name, constant in constants.items()}
            return Pointwise(sources.pop(), self._evaluator.run(node, inputs)[node.output[0]])
        layers = tuple(map(self._builder.computed, functions.values()))
        shapes = {self._builder.shapes[layer] for layer in layers}
        if node.op_type == "Add" and not constants and len(shapes) == 1:
            return Pointwise(self._builder.add(Add(name=f"{self._builder.scope('add')}/add", inputs=layers)))
        # A constant less a tensor, or over one, is not taken for a scale.
        is_affine = node.op_type in ("Add", "Mul") or (node.op_type in ("Sub", "Div") and node.input[0] in tensors)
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
        """Translate a Conv, after a `Pad` if it pads otherwise than TensorFlow would. A grouped one is ungrouped."""
        source = self._layer(node.input[0])
        given = attributes(node)
        groups = given.get("group", 1)
        weights = np.ascontiguousarray(np.asarray(self._constant(node, 1)).transpose(2, 3, 1, 0))
        is_depthwise = 1 < groups == weights.shape[3] == self._builder.shapes[source].channels
        blocks = 1 if is_depthwise else groups
        limits.enforce(weights.size * blocks, limits.PARAMETERS, "parameters", "Check the model.")
        layer = replace(
            new_conv(self._builder.scope("conv2d"), source, ungrouped(weights, blocks), self._constant(node, 2)),
            kind="depthwise" if is_depthwise else "conv",
            stride=tuple(given.get("strides", (1, 1))),
        )
        padding = _padding_reached(node, layer, self._builder.shapes[source])
        if padding != window_padding(layer, self._builder.shapes[source]):
            layer = replace(layer, inputs=(self._builder.padded(source, *padding),), padding="VALID")
        return self._builder.add(layer)

    def _pad(self, node: NodeProto) -> str:
        """Translate a Pad, which may only add rows and columns of zeros."""
        given = attributes(node)
        pads = self._argument(node, 1, "pads")
        value = self._constant(node, 2)
        axes = self._argument(node, 3, "axes") or list(range(_AXES))
        sides = np.zeros((2, _AXES), int)  # before and after each axis
        sides[:, axes] = np.reshape(pads, (2, -1))
        adds_zeros = given.get("mode", "constant") == "constant" and not given.get("value") and not np.any(value)
        if not adds_zeros or sides[:, :_ROWS].any() or sides.min() < 0:
            raise UnsupportedNode("does more than put zeros around the picture")
        top, bottom = sides[:, _ROWS].tolist()
        left, right = sides[:, _COLUMNS].tolist()
        return self._builder.padded(self._layer(node.input[0]), (top, bottom), (left, right))

    def _pool(self, node: NodeProto) -> str:
        """Translate a MaxPool or an AveragePool. Only a maximum may be padded, and by TensorFlow's rule or centred."""
        given = attributes(node)
        source = self._layer(node.input[0])
        is_max = node.op_type == "MaxPool"
        kind, op = ("max_pooling2d", "MaxPool") if is_max else ("average_pooling2d", "AvgPool")
        name = f"{self._builder.scope(kind)}/{op}"
        size = tuple(given["kernel_shape"])
        pool = Pool(name=name, inputs=(source,), size=size, stride=tuple(given.get("strides", (1, 1))), padding="SAME")
        padding = _padding_reached(node, pool, self._builder.shapes[source])
        if is_max and padding == window_padding(pool, self._builder.shapes[source]):
            return self._builder.add(pool)
        if not np.any(padding):
            return self._builder.add(replace(pool, kind="max" if is_max else "average", padding="VALID"))
        is_centred = given.get("pads") == [side // 2 for side in size * 2] and all(side % 2 for side in size)
        overhangs = any(after > side // 2 for (_, after), side in zip(padding, size, strict=True))  # with ceil_mode
        if is_max and is_centred and not overhangs:  # pool at every pixel, then subsample
            dense = self._builder.add(replace(pool, name=f"{name}_dense", stride=(1, 1)))
            return self._builder.add(replace(pool, inputs=(dense,), size=(1, 1)))
        raise UnsupportedNode("pads in a way that the DPU does not")

    def _resize(self, node: NodeProto) -> str:
        """Translate a Resize or an Upsample, which must repeat each pixel a whole number of times."""
        given = attributes(node)
        source = self._layer(node.input[0])
        has_modes = self._evaluator.opsets[""] >= _OPSET_WITH_RESIZE_MODES
        if sizes := self._argument(node, 3):
            rows, columns = np.divide(sizes[-2:], self._builder.shapes[source][:2])
        else:
            rows, columns = self._argument(node, 2 if has_modes else 1, "scales")[-2:]
        coordinates = given.get("coordinate_transformation_mode", "half_pixel")
        rounding = given.get("nearest_mode", "round").split("_")[0]  # which way ties go does not matter
        repeats = not has_modes or (coordinates, rounding) in _REPEATING_MODES
        if given.get("mode", "nearest") != "nearest" or not repeats or rows % 1 or columns % 1:
            raise UnsupportedNode("is no nearest-neighbour upsampling by a whole factor")
        name = f"{self._builder.scope('up_sampling2d')}/ResizeNearestNeighbor"
        return self._builder.add(Upsample(name=name, inputs=(source,), factor=(int(rows), int(columns))))

    def _gather(self, node: NodeProto) -> str:
        """Translate a Gather, which may only take a list of channels."""
        source = self._layer(node.input[0])
        indices = np.asarray(self._constant(node, 1))
        if attributes(node).get("axis", 0) % _AXES != _CHANNELS or indices.ndim != 1:
            raise UnsupportedNode("takes something other than a list of channels")
        return self._builder.selected(source, np.arange(self._builder.shapes[source].channels)[indices].tolist())

    def _split(self, node: NodeProto) -> list[str]:
        """Translate a Split of the channels, and return the slice for each of its outputs."""
        source = self._layer(node.input[0])
        if attributes(node).get("axis", 0) % _AXES != _CHANNELS:
            raise UnsupportedNode("divides something other than the channels")
        channels = self._builder.shapes[source].channels
        equal_sizes = [math.ceil(channels / len(node.output))] * len(node.output)
        sizes = self._argument(node, 1, "split") or equal_sizes
        bounds = np.cumsum([0, *sizes]).clip(0, channels).tolist()
        return [self._builder.selected(source, range(start, stop)) for start, stop in pairwise(bounds)]

    def _slice(self, node: NodeProto) -> str | _Subsampled:
        """Translate a Slice: a range of channels as a layer, and every second row or column as a `_Subsampled`."""
        starts = self._argument(node, 1, "starts")
        ends = self._argument(node, 2, "ends")
        axes = self._argument(node, 3, "axes") or range(_AXES)
        steps = self._argument(node, 4) or [1] * _AXES
        value = self._values[node.input[0]]
        shape = self._evaluator.constants[node.input[0]].shape
        result = value if isinstance(value, _Subsampled) else _Subsampled(self._layer(node.input[0]))
        for start, end, axis, step in zip(starts, ends, axes, steps, strict=False):
            every = range(shape[axis])
            kept = every[start:end:step]
            if kept == every:
                continue
            axis %= _AXES
            is_halved = step == 2 and 2 * len(kept) == len(every)
            if axis == _CHANNELS and abs(step) == 1 and result.is_whole:
                result = _Subsampled(self._builder.selected(result.source, kept))
            elif axis == _ROWS and is_halved and result.row is None:
                result = result._replace(row=kept.start)
            elif axis == _COLUMNS and is_halved and result.column is None:
                result = result._replace(column=kept.start)
            else:
                raise UnsupportedNode("takes neither a range of channels nor every second pixel")
        return result.source if result.is_whole else result

    def _concat(self, node: NodeProto) -> str:
        """Translate a Concat of channels. One that joins only quarters of one layer is a Focus."""
        if attributes(node)["axis"] % _AXES != _CHANNELS:
            raise UnsupportedNode("joins something other than the channels")
        values = [self._values.get(name) for name in node.input]
        quarters = [value for value in values if isinstance(value, _Subsampled) and value.is_quarter]
        if len(quarters) == len(values) and len({quarter.source for quarter in quarters}) == 1:
            return self._focus(quarters)
        return self._builder.joined([self._layer(name) for name in node.input])

    def _focus(self, quarters: list[_Subsampled]) -> str:
        """Add a Focus (space to depth), as the 2x2 convolution of stride 2 that copies each quarter to its channels."""
        source = quarters[0].source
        channels = self._builder.shapes[source].channels
        limits.enforce(len(quarters) * channels**2, limits.TENSOR_VALUES, "the weights of a Focus", "Check the model.")
        weights = np.zeros((2, 2, channels, len(quarters), channels), np.float32)
        for index, quarter in enumerate(quarters):
            weights[quarter.row, quarter.column, :, index] = np.eye(channels)
        focus = new_conv(self._builder.scope("focus"), source, weights.reshape(2, 2, channels, -1), None)
        return self._builder.add(replace(focus, stride=(2, 2)))


# The method that translates each operator with one output, beside those of `_PASSES` and `pointwise.OPS`.
_LAYER_OPS: dict[str, Callable[[Translation, NodeProto], _Value]] = {
    "Conv": Translation._convolution,
    "ConvTranspose": Translation._transposed_convolution,
    "DepthToSpace": Translation._depth_to_space,
    "MatMul": Translation._product,
    "Softmax": Translation._softmax,
    "BatchNormalization": Translation._batch_norm,
    "Concat": Translation._concat,
    "Slice": Translation._slice,
    "Gather": Translation._gather,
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


def _padding_reached(node: NodeProto, layer: Conv | Pool, source: Shape) -> tuple[Pair, Pair]:
    """The rows and columns of padding, before and after, that the windows of a Conv or a pool really read."""
    given = attributes(node)
    if set(given.get("dilations", [1])) != {1}:
        raise UnsupportedNode("is dilated")
    limits.enforce(max(layer.size + layer.stride), limits.KERNEL_SIDE, "a kernel's side", "Check the model.")
    automatic = given.get("auto_pad", "")
    if automatic.startswith("SAME"):
        rows, columns = window_padding(replace(layer, padding="SAME"), source)
        return (rows, columns) if automatic == "SAME_UPPER" else (rows[::-1], columns[::-1])

    def reached(length: int, size: int, stride: int, before: int, after: int) -> Pair:
        """The padding read along one axis: less where the last window stops short, and more with ceil_mode."""
        unread = (length + before + after - size) % stride
        overhang = (stride - unread) % stride if given.get("ceil_mode") else -unread
        return before, max(after + overhang, 0)

    top, left, bottom, right = given.get("pads", [0, 0, 0, 0])
    rows = reached(source.height, layer.size[0], layer.stride[0], top, bottom)
    columns = reached(source.width, layer.size[1], layer.stride[1], left, right)
    return rows, columns


def _refuse_foreign_ops(nodes: Sequence[NodeProto]) -> None:
    """Refuse, in one message, all the nodes whose operators cannot be translated."""
    known = {*_PASSES, *pointwise.OPS, *rearranging.OPS, *_LAYER_OPS}
    foreign = [node for node in nodes if node.op_type not in known]
    ops = {node.op_type for node in foreign}
    if "QuantizeLinear" in ops:
        raise UserError("it is quantized already, and not by the DPU's rules. Export the float model.")
    obstacles = (Obstacle(node.name or node.output[0], f": the DPU has no {node.op_type}.") for node in foreign)
    refuse_obstacles(obstacles, advice=_ADVICE)
