"""The nodes of a network's body as our layers. Constants are folded as they come."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from onnx import NodeProto

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.folding import batch_norm_terms, fold_affine, ungrouped, usable_variance
from yolo2dpu.network.formats.obstacles import Obstacle, refuse_obstacles
from yolo2dpu.network.formats.onnx import pointwise
from yolo2dpu.network.formats.onnx.cutting import depending_on
from yolo2dpu.network.formats.onnx.loading import Evaluator, attributes
from yolo2dpu.network.formats.onnx.pointwise import Function
from yolo2dpu.network.formats.preprocessing import Preprocessing, split_preprocessing
from yolo2dpu.network.graph import (
    Activate,
    Add,
    ChannelSlice,
    Concat,
    Conv,
    Graph,
    Input,
    Layer,
    Pad,
    Pair,
    Pool,
    Shape,
    Upsample,
    new_conv,
    output_shape,
    rewired,
    window_padding,
)
from yolo2dpu.network.rewrites.channel_slices import selecting_conv

_IMAGE = "input_1"
_PASSES = "Identity", "Dropout", "Cast"
_LAYERS = [
    "Conv",
    "BatchNormalization",
    "Concat",
    "Split",
    "Slice",
    "Gather",
    "Pad",
    "MaxPool",
    "AveragePool",
    "Resize",
    "Upsample",
]
_NEAREST = "asymmetric floor", "half_pixel round", "pytorch_half_pixel round", "tf_half_pixel_for_nn floor"
_MODELS = "YOLOv8n, YOLOv5n and YOLOv7-tiny fit the DPU."


class _Lattice(NamedTuple):
    """Every second row or column of a layer, from these offsets: a quarter of a Focus."""

    source: str
    row: int | None = None
    column: int | None = None


class _Unfit(Exception):
    """Its text follows the name of a node."""


class Translation:
    def __init__(self, evaluator: Evaluator, image: str, shape: Shape, batch: int) -> None:
        self._evaluator, self._counts = evaluator, Counter[str]()
        self._layers: dict[str, Layer] = {}
        self._shapes: dict[str, Shape] = {}
        self._values: dict[str, Function | _Lattice] = {}
        self._materialized: dict[str, str] = {}
        self._image, self._batch = image, batch
        self.notes: list[str] = []
        self._bind(image, Function(self._add(Input(name=_IMAGE, shape=shape))))

    def graph(self, body: Sequence[NodeProto], heads: Sequence[str]) -> tuple[Preprocessing, Graph]:
        """The network, and apart from it the preprocessing, which is to go into its first weights."""
        live = depending_on(body, [self._image])
        _refuse_foreign_ops([node for node in body if node.output[0] in live])
        for node in body:
            if node.output[0] not in live:
                self._evaluator.fold(node)
                continue
            try:
                for name, value in zip(node.output, self._translated(node), strict=False):
                    self._bind(name, Function(value) if isinstance(value, str) else value)
            except _Unfit as problem:
                raise UserError(f"{node.op_type} {node.name or node.output[0]} {problem}. {_MODELS}") from None
        try:
            outputs = tuple(map(self._layer, heads))
        except _Unfit as problem:
            raise UserError(f"an output {problem}. Name the last convolutions in output_nodes=.") from None
        preprocessing, network = split_preprocessing(Graph(tuple(self._layers.values()), outputs).without_dead_layers())
        return preprocessing, _fused(network)

    def _bind(self, tensor: str, value: Function | _Lattice) -> None:
        """Nodes that ask for its shape get an array that takes no memory."""
        height, width, channels = self._shapes[value.source]
        if isinstance(value, _Lattice):
            height, width = height // (1 if value.row is None else 2), width // (1 if value.column is None else 2)
        self._values[tensor] = value
        self._evaluator.constants[tensor] = np.broadcast_to(np.float32(0), (self._batch, channels, height, width))

    def _scope(self, kind: str) -> str:
        self._counts[kind] += 1
        return f"{kind}_{self._counts[kind]}"

    def _add(self, layer: Layer) -> str:
        self._shapes[layer.name] = output_shape(layer, [self._shapes[name] for name in layer.inputs])
        self._layers[layer.name] = layer
        return layer.name

    def _layer(self, tensor: str) -> str:
        """The layer that holds a tensor. A function of one becomes a layer only now, when it is known whole."""
        value = self._values.get(tensor)
        if not isinstance(value, Function):
            raise _Unfit("reads a constant or a strided slice, where the DPU needs a whole tensor")
        if tensor not in self._materialized:
            if value.is_like(pointwise.GRID):
                self._materialized[tensor] = value.source
            elif line := value.as_line():
                self._materialized[tensor] = self._scaled(value.source, *line)
            elif activation := value.as_activation(f"{self._scope('activation')}/Activation"):
                layer = Activate(name=activation.node, inputs=(value.source,), activation=activation)
                self._materialized[tensor] = self._add(layer)
            else:
                raise _Unfit("follows an activation that is no ReLU, leaky ReLU, SiLU, Mish or Hardswish")
        return self._materialized[tensor]

    def _constant(self, node: NodeProto, index: int) -> np.ndarray | None:
        if index >= len(node.input) or not node.input[index]:
            return None
        if node.input[index] in self._values:
            raise _Unfit("has a parameter that depends on the picture")
        value = self._evaluator.constants[node.input[index]]
        return value.astype(np.float32) if value.dtype.kind == "f" else value

    def _argument(self, node: NodeProto, index: int, name: str) -> list[int]:
        """Early opsets have as an attribute what later ones have as an input."""
        value = self._constant(node, index)
        return list(attributes(node).get(name, []) if value is None else value.tolist())

    def _translated(self, node: NodeProto) -> Sequence[str | Function | _Lattice]:
        if node.op_type in _PASSES:
            return [self._values[node.input[0]]]
        if node.op_type in pointwise.OPS:
            return [self._arithmetic(node)]
        match node.op_type:
            case "Conv":
                return [self._convolution(node)]
            case "BatchNormalization":
                gamma, beta, mean, variance = (np.asarray(self._constant(node, index)) for index in range(1, 5))
                epsilon = attributes(node).get("epsilon", 1e-5)
                variance, notes = usable_variance(variance, epsilon, node.name)
                self.notes += notes
                return [
                    self._scaled(self._layer(node.input[0]), *batch_norm_terms(gamma, beta, mean, variance, epsilon))
                ]
            case "Concat":
                return [self._concat(node)]
            case "Split":
                return self._split(node)
            case "Slice":
                return [self._slice(node)]
            case "Gather":
                return [self._gather(node)]
            case "Pad":
                return [self._pad(node)]
            case "MaxPool" | "AveragePool":
                return [self._pool(node)]
        return [self._resize(node)]

    def _arithmetic(self, node: NodeProto) -> str | Function:
        tensors = {name: self._values[name] for name in node.input if name in self._values}
        others = {name: self._evaluator.constants[name] for name in node.input if name and name not in tensors}
        functions = {name: value for name, value in tensors.items() if isinstance(value, Function)}
        sources = {value.source for value in functions.values()}
        if len(functions) == len(tensors) and len(sources) == 1 and all(each.size == 1 for each in others.values()):
            values = {name: value.samples for name, value in functions.items()}
            values |= {name: value.astype(np.float32) for name, value in others.items()}
            return Function(sources.pop(), self._evaluator.run(node, values)[node.output[0]])
        layers = tuple(map(self._layer, tensors))
        if node.op_type == "Add" and not others and self._shapes[layers[0]] == self._shapes[layers[1]]:
            return self._add(Add(name=f"{self._scope('add')}/add", inputs=layers))
        if node.op_type in ("Add", "Sub", "Mul", "Div") and others:
            (_, value), is_first = others.popitem(), node.input[0] in tensors
            vector, channels = value.astype(np.float32).ravel(), self._shapes[layers[0]].channels
            if value.shape[-3:] == (channels, 1, 1) == (value.size, 1, 1) and (
                is_first or node.op_type in ("Add", "Mul")
            ):
                if node.op_type in ("Add", "Sub"):
                    return self._scaled(layers[0], 1, vector if node.op_type == "Add" else -vector)
                return self._scaled(layers[0], vector if node.op_type == "Mul" else 1 / vector, 0)
        raise _Unfit("is neither an activation, the sum of two layers, nor a gain or offset for each channel")

    def _scaled(self, source: str, gain: np.ndarray | float, offset: np.ndarray | float) -> str:
        gain, offset = (np.full(self._shapes[source].channels, each, np.float32) for each in (gain, offset))
        return self._add(replace(new_conv(self._scope("scale"), source, gain[None, None, None], offset), kind="scale"))

    def _window(self, node: NodeProto, layer: Conv | Pool) -> tuple[Pair, Pair]:
        """The padding that the node's windows really reach."""
        given, shape = attributes(node), self._shapes[layer.inputs[0]]
        if set(given.get("dilations", [1])) != {1}:
            raise _Unfit("is dilated")
        limits.enforce(max(layer.size + layer.stride), limits.KERNEL_SIDE, "a kernel's side", "Check the model.")
        rows, columns = window_padding(replace(layer, padding="SAME"), shape)
        if (automatic := given.get("auto_pad", "")).startswith("SAME"):
            return (rows, columns) if automatic == "SAME_UPPER" else (rows[::-1], columns[::-1])
        pads, sides = given.get("pads", [0] * 4), []
        for length, size, stride, before, after in zip(shape, layer.size, layer.stride, pads, pads[2:], strict=False):
            unread = (length + before + after - size) % stride
            overhang = (stride - unread) % stride if given.get("ceil_mode") else -unread
            sides.append((before, max(after + overhang, 0)))
        return sides[0], sides[1]

    def _convolution(self, node: NodeProto) -> str:
        source, given, kernel = self._layer(node.input[0]), attributes(node), np.asarray(self._constant(node, 1))
        groups, weights = given.get("group", 1), np.ascontiguousarray(kernel.transpose(2, 3, 1, 0))
        depthwise = 1 < groups == len(kernel) == self._shapes[source].channels
        limits.enforce(kernel.size * (1 if depthwise else groups), limits.PARAMETERS, "parameters", "Check the model.")
        weights, bias = weights if depthwise else ungrouped(weights, groups), self._constant(node, 2)
        layer = new_conv(self._scope("conv2d"), source, weights, bias)
        layer = replace(layer, kind="depthwise" if depthwise else "conv", stride=tuple(given.get("strides", (1, 1))))
        if (sides := self._window(node, layer)) != window_padding(layer, self._shapes[source]):
            layer = replace(layer, inputs=(self._padded(source, *sides),), padding="VALID")
        return self._add(layer)

    def _padded(self, source: str, rows: Pair, columns: Pair) -> str:
        if not any(rows + columns):
            return source
        if isinstance(earlier := self._layers[source], Pad):
            rows, columns = map(tuple, np.add((rows, columns), (earlier.rows, earlier.columns)).tolist())
            source = earlier.inputs[0]
        return self._add(Pad(name=f"{self._scope('zero_padding2d')}/Pad", inputs=(source,), rows=rows, columns=columns))

    def _pad(self, node: NodeProto) -> str:
        given, pads, value = attributes(node), self._argument(node, 1, "pads"), self._constant(node, 2)
        sides = np.zeros((2, 4), int)
        sides[:, self._argument(node, 3, "axes") or slice(None)] = np.reshape(pads, (2, -1))
        zeros = given.get("mode", "constant") == "constant" and not given.get("value") and not np.any(value)
        if not zeros or sides[:, :2].any() or sides.min() < 0:
            raise _Unfit("does more than put zeros around the picture")
        rows, columns = map(tuple, sides.T[2:].tolist())
        return self._padded(self._layer(node.input[0]), rows, columns)

    def _pool(self, node: NodeProto) -> str:
        given, source, is_max = attributes(node), self._layer(node.input[0]), node.op_type == "MaxPool"
        name = f"{self._scope('max_pooling2d')}/MaxPool" if is_max else f"{self._scope('average_pooling2d')}/AvgPool"
        size, stride = tuple(given["kernel_shape"]), tuple(given.get("strides", (1, 1)))
        pool = Pool(name=name, inputs=(source,), size=size, stride=stride, padding="SAME")
        sides, dense = self._window(node, pool), replace(pool, name=f"{name}_dense", stride=(1, 1))
        if is_max and sides == window_padding(pool, self._shapes[source]):
            return self._add(pool)
        if not np.any(sides):
            return self._add(replace(pool, kind="max" if is_max else "average", padding="VALID"))
        if is_max and given.get("pads") == [side // 2 for side in size * 2] and all(side % 2 for side in size):
            return self._add(replace(pool, inputs=(self._add(dense),), size=(1, 1)))  # pool everywhere, then subsample
        raise _Unfit("pads in a way that the DPU does not")

    def _resize(self, node: NodeProto) -> str:
        given, source = attributes(node), self._layer(node.input[0])
        early, sizes = self._evaluator.opsets[""] < 11, self._argument(node, 3, "")
        scales = np.divide(sizes[-2:], self._shapes[source][:2]) if sizes else self._argument(node, 2 - early, "scales")
        rule = given.get("coordinate_transformation_mode", "half_pixel"), given.get("nearest_mode", "round")[:5]
        rows, columns = scales[-2:]
        if (
            given.get("mode", "nearest") != "nearest"
            or not (early or " ".join(rule) in _NEAREST)
            or rows % 1
            or columns % 1
        ):
            raise _Unfit("is no nearest-neighbour upsampling by a whole factor")
        name = f"{self._scope('up_sampling2d')}/ResizeNearestNeighbor"
        return self._add(Upsample(name=name, inputs=(source,), factor=(int(rows), int(columns))))

    def _selected(self, source: str, kept: Sequence[int]) -> str:
        channels = self._shapes[source].channels
        limits.enforce(channels * len(kept), limits.TENSOR_VALUES, "channels in a split, squared", "Check the model.")
        if list(kept) == list(range(channels)):
            return source
        return self._add(ChannelSlice(name=self._scope("split"), inputs=(source,), channels=tuple(kept)))

    def _gather(self, node: NodeProto) -> str:
        source, indices = self._layer(node.input[0]), np.asarray(self._constant(node, 1))
        if attributes(node).get("axis", 0) % 4 != 1 or indices.ndim != 1:
            raise _Unfit("takes something other than a list of channels")
        return self._selected(source, np.arange(self._shapes[source].channels)[indices].tolist())

    def _split(self, node: NodeProto) -> list[str]:
        source = self._layer(node.input[0])
        if attributes(node).get("axis", 0) % 4 != 1:
            raise _Unfit("divides something other than the channels")
        channels = self._shapes[source].channels
        sizes = self._argument(node, 1, "split") or [-(-channels // len(node.output))] * len(node.output)
        ends = np.cumsum([0, *sizes]).clip(0, channels).tolist()
        return [self._selected(source, range(*ends[index : index + 2])) for index in range(len(sizes))]

    def _slice(self, node: NodeProto) -> str | _Lattice:
        starts, ends, axes, steps = (
            self._argument(node, *each) for each in enumerate(("starts", "ends", "axes", ""), 1)
        )
        value, sides = self._values[node.input[0]], self._evaluator.constants[node.input[0]].shape
        result = value if isinstance(value, _Lattice) else _Lattice(self._layer(node.input[0]))
        for start, end, axis, step in zip(starts, ends, axes or range(4), steps or [1] * 4, strict=False):
            kept, axis = range(sides[axis])[start:end:step], axis % 4
            if kept == range(sides[axis]):
                continue
            if axis == 1 and abs(step) == 1 and result[1:] == (None, None):
                result = _Lattice(self._selected(result.source, kept))
            elif axis > 1 and result[axis - 1] is None and step == 2 and 2 * len(kept) == sides[axis]:
                result = result._replace(row=kept.start) if axis == 2 else result._replace(column=kept.start)
            else:
                raise _Unfit("takes neither a range of channels nor every second pixel")
        return result.source if result[1:] == (None, None) else result

    def _concat(self, node: NodeProto) -> str:
        if attributes(node)["axis"] % 4 != 1:
            raise _Unfit("joins something other than the channels")
        parts = [value for name in node.input if isinstance(value := self._values.get(name), _Lattice)]
        if len(parts) < len(node.input) or any(None in part or part.source != parts[0].source for part in parts):
            layers = tuple(map(self._layer, node.input))
            return (
                layers[0]
                if len(layers) == 1
                else self._add(Concat(name=f"{self._scope('concatenate')}/concat", inputs=layers))
            )
        channels = self._shapes[parts[0].source].channels
        limits.enforce(len(parts) * channels**2, limits.TENSOR_VALUES, "the weights of a Focus", "Check the model.")
        weights = np.zeros((2, 2, channels, len(parts), channels), np.float32)
        for index, (_, row, column) in enumerate(parts):
            weights[row, column, :, index] = np.eye(channels)
        gather = new_conv(self._scope("focus"), parts[0].source, weights.reshape(2, 2, channels, -1), None)
        return self._add(replace(gather, stride=(2, 2)))


def _refuse_foreign_ops(nodes: Sequence[NodeProto]) -> None:
    foreign = [node for node in nodes if node.op_type not in (*_PASSES, *_LAYERS, *pointwise.OPS)]
    if {"MatMul", "Softmax"} <= (ops := {node.op_type for node in foreign}):
        raise UserError(
            "it has an attention block, as YOLOv10, YOLO11 and later do, and the DPU cannot multiply two tensors. "
            "The nearest model that fits is YOLOv8: train it on the same data, with `yolo train model=yolov8n.pt`."
        )
    if "QuantizeLinear" in ops:
        raise UserError("it is quantized already, and not by the DPU's rules. Export the float model.")
    places = (Obstacle(node.name or node.output[0], f": the DPU has no {node.op_type}.") for node in foreign)
    refuse_obstacles(places, advice=_MODELS)


def _fused(graph: Graph) -> Graph:
    """Fold each batch norm, bias and activation into the layer before it, unless something else reads that layer."""
    layers: list[Layer] = []
    place: dict[str, int] = {}  # in `layers`, for every name of the original graph
    renamed: dict[str, str] = {}
    for original in graph.layers:
        layer = rewired(original, renamed)
        merged = None
        if _is_only_reader(original, graph):
            merged = _merged(layers[place[original.inputs[0]]], layer, graph)
        if merged is None:
            place[layer.name] = len(layers)
            layers.append(layer)
        else:
            place[layer.name] = place[original.inputs[0]]
            layers[place[layer.name]] = merged
            renamed[layer.name] = merged.name
    return Graph(tuple(layers), tuple(renamed.get(name, name) for name in graph.outputs))


def _is_only_reader(layer: Layer, graph: Graph) -> bool:
    """Whether the layer has one input, which is no output of the graph and which no other layer reads."""
    if len(layer.inputs) != 1:
        return False
    (source,) = layer.inputs
    return len(graph.consumers[source]) == 1 and source not in graph.outputs


def _merged(source: Layer, layer: Layer, graph: Graph) -> Layer | None:
    """One layer that does the work of `source` and then of an activation or a scale `layer`, if there is one."""
    is_scale = isinstance(layer, Conv) and layer.kind == "scale"
    if source.activation or not (is_scale or isinstance(layer, Activate)):
        return None
    if isinstance(source, ChannelSlice):  # as a convolution it does both in one pass
        count = graph.shapes[graph[source.name].inputs[0]].channels
        source = selecting_conv(source.name, source.inputs[0], count, source.channels)
    if isinstance(layer, Conv):
        return fold_affine(source, layer.weights.ravel(), layer.bias) if isinstance(source, Conv) else None
    return replace(source, activation=layer.activation) if isinstance(source, Conv | Add) else None
