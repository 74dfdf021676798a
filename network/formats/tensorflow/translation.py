"""Cleaned TensorFlow nodes to layers. Biases and batch norms fold into the convolution before them."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.folding import batch_norm_terms, fold_affine, ungrouped, usable_variance
from yolo2dpu.network.formats.obstacles import Obstacle, refuse_obstacles
from yolo2dpu.network.formats.tensorflow.boundaries import (
    BATCH_NORMS,
    CONVOLUTIONS,
    GATED_ACTIVATIONS,
    downstream,
    upstream,
)
from yolo2dpu.network.formats.tensorflow.constant_folding import MOST_AXES, evaluate
from yolo2dpu.network.formats.tensorflow.guards import MALFORMED
from yolo2dpu.network.formats.tensorflow.nodes import Node, Nodes
from yolo2dpu.network.graph import (
    Activate,
    Activation,
    Add,
    Concat,
    Conv,
    Graph,
    Input,
    Layer,
    Pad,
    Pool,
    Reshape,
    Shape,
    Upsample,
    output_shape,
    window_padding,
)
from yolo2dpu.network.model import Model

_ARITHMETIC = {"BiasAdd", "Add", "AddV2", "Sub", "Mul", "RealDiv"}


def translate(nodes: Nodes, start: str, shape: Shape, outputs: list[str]) -> Model:
    needed = upstream(nodes, outputs, stop=start)
    body = [node for node in downstream(nodes, [start]) if node.name in needed]
    if unreached := set(outputs) - {node.name for node in body}:
        raise UserError(f"{min(unreached)} does not depend on {start}. Check input_nodes= and output_nodes=.")
    limits.enforce(len(body), 10 * limits.LAYERS, "nodes in the network", "Is it the right file?")
    kernels = (evaluate(nodes, node.inputs[1]) for node in body if node.op in CONVOLUTIONS)
    parameters = sum(kernel.size for kernel in kernels if kernel is not None)
    limits.enforce(parameters, limits.PARAMETERS, "parameters", "Use a smaller model.")
    uses = Counter([*outputs, *(name for node in body for name in node.inputs)])
    translator = _Translator(nodes, uses, Input(name=start, shape=shape))
    obstacles: list[Obstacle] = []
    for node in body:
        try:
            translator.add(node)
        except (UserError, *MALFORMED) as error:
            # Past an obstacle shapes are guesses, so only what holds at any shape is worth telling.
            if isinstance(error, _Unsupported) and not (obstacles and error.at_this_shape):
                obstacles.append(error.obstacle)
            elif not obstacles:
                raise
            translator.skip(node)
    advice = "Replace such nodes in the model, or leave them outside with input_nodes= and output_nodes=."
    refuse_obstacles(obstacles, advice=advice)
    graph = Graph(tuple(translator.layers.values()), tuple(translator.layer_of[name] for name in outputs))
    for conv in graph.convs:
        if not (np.isfinite(conv.weights).all() and np.isfinite(conv.bias_or_zeros).all()):
            raise UserError(
                f"{conv.name} has NaN or infinite weights, or a negative variance in its batch norm. If training "
                "diverged, use an earlier save."
            )
    return Model(graph, notes=tuple(translator.notes))


class _Unsupported(UserError):
    def __init__(self, node: Node, detail: str = "", at_this_shape: bool = False) -> None:
        self.obstacle = Obstacle(f"node {node.name}", f" ({node.op}{detail}) is not supported.")
        self.at_this_shape = at_this_shape


class _Translator:
    def __init__(self, nodes: Nodes, uses: Counter[str], image: Input) -> None:
        self._nodes, self._uses = nodes, uses
        self.layers: dict[str, Layer] = {image.name: image}
        self.layer_of = {image.name: image.name}
        self._shapes = {image.name: image.shape}
        self._node_shapes: dict[str, tuple[int, ...]] = {image.name: (1, *image.shape)}  # as TensorFlow has them
        self._repeats: dict[str, tuple[str, np.ndarray]] = {}  # an upsampling in progress: its source and indices
        self._parameter_names: Counter[str] = Counter()
        self.notes: list[str] = []

    def skip(self, node: Node) -> None:
        """Go on as if the node handed on its input, to find what else is wrong."""
        source = next((name for name in node.sources if name in self.layer_of), next(iter(self.layer_of)))
        self.layer_of[node.name], self._node_shapes[node.name] = self.layer_of[source], self._node_shapes[source]

    def add(self, node: Node) -> None:
        if node.attributes.get("data_format", "NHWC") != "NHWC":
            raise _Unsupported(node, f", in the order {node.attributes['data_format']}")
        repeating = node.op in ("ExpandDims", "Tile") or node.inputs[0] in self._repeats
        layer = self._repeat(node) if repeating else self._layer(node)
        if layer is None:
            return
        shape = output_shape(layer, [self._shapes[name] for name in layer.inputs])
        self.layers[layer.name], self._shapes[layer.name], self.layer_of[node.name] = layer, shape, layer.name
        flat = len(layer.shape) == 1 if isinstance(layer, Reshape) else len(self._source_shape(node)) == 2
        self._node_shapes[node.name] = (1, shape.channels) if flat else (1, *shape)
        limits.enforce(len(self.layers), 2 * limits.LAYERS, "layers", "Is it the right file?")

    def _source_shape(self, node: Node) -> tuple[int, ...]:
        return next(self._node_shapes[name] for name in node.inputs if name in self._node_shapes)

    def _layer(self, node: Node) -> Layer:
        tensors = tuple(self.layer_of[name] for name in node.inputs if name in self.layer_of)
        base: dict[str, Any] = {"name": node.name, "inputs": tensors}
        attributes = node.attributes
        if node.op in ("Add", "AddV2", "AddN") and len(tensors) == len(node.inputs) == 2:
            return Add(**base)
        if node.op == "ConcatV2":
            if self._axes(node, -1) not in (-1, len(self._source_shape(node)) - 1):
                raise _Unsupported(node, ", not along the channels")
            if len(tensors) == len(node.inputs) - 1:
                return Concat(**base)
        if len(tensors) != 1:
            raise _Unsupported(node, ", of several tensors" if tensors else "", at_this_shape=not tensors)
        source = self._shapes[tensors[0]]
        match node.op:
            case op if op in CONVOLUTIONS:
                return self._convolution(node, tensors[0])
            case op if op in _ARITHMETIC or op in BATCH_NORMS:
                return self._affine(node, tensors[0])
            case op if op in ("Relu", "Relu6", "LeakyRelu", *GATED_ACTIVATIONS):
                return self._activation(node, tensors[0])
            case "MaxPool" | "AvgPool":
                pool = Pool(**base, size=self._spatial(node, "ksize"), **self._window(node))
                if node.op == "MaxPool" and pool.stride == (1, 1):  # which may become a chain of small ones
                    limits.enforce(max(pool.size), limits.KERNEL_SIDE, f"the side of {node.name}", "Check the model.")
                return pool if node.op == "MaxPool" else self._average(node, replace(pool, kind="average"), source)
            case "Mean" if sorted(self._axes(node, 1).ravel() % 4) == [1, 2]:
                pool = Pool(**base, kind="average", size=source[:2], stride=(1, 1), padding="VALID")
                if attributes.get("keep_dims"):
                    return pool
                self.layers[pool.name], self._shapes[pool.name] = pool, Shape(1, 1, source.channels)
                return Reshape(name=f"{node.name}/flat", inputs=(pool.name,), shape=(source.channels,))
            case "Pad" | "PadV2" if len(node.inputs) == 2 or not self._constant(node, 2).any():
                batch, rows, columns, channels = map(tuple, self._axes(node, 1).tolist())
                if not any(batch + channels):
                    return Pad(**base, rows=rows, columns=columns)
            case "Reshape" if len(sides := self._axes(node, 1).tolist()[1:]) in (1, 3):
                if min(sides) > 0 and math.prod(sides) != math.prod(source):
                    raise _Unsupported(node, f", from {source} to {sides}", at_this_shape=True)
                rest = math.prod(source) // abs(math.prod(sides))
                return Reshape(**base, shape=tuple(rest if side < 0 else side for side in sides))
            case "Squeeze" if source[:2] == (1, 1):
                return Reshape(**base, shape=(source.channels,))
            case "ResizeNearestNeighbor":
                return Upsample(**base, factor=self._resize_factor(node, source))
        raise _Unsupported(node)

    def _average(self, node: Node, pool: Pool, source: Shape) -> Pool:
        """TensorFlow leaves the padding out of an average, and the DPU counts it as zeros."""
        rows, columns = window_padding(pool, source)
        if not any(rows + columns):
            return pool
        if output_shape(pool, [source])[:2] == (1, 1) and not np.less(pool.size, source[:2]).any():
            return replace(pool, size=source[:2], padding="VALID")  # it averages all of its input
        if "opos" not in node.attributes:  # a deploy model already stands for what the DPU does
            raise _Unsupported(node, ", with padding", at_this_shape=True)
        pad = Pad(name=f"{pool.name}/padding", inputs=pool.inputs, rows=rows, columns=columns, is_of_average=True)
        self.layers[pad.name], self._shapes[pad.name] = pad, output_shape(pad, [source])
        return replace(pool, inputs=(pad.name,), padding="VALID")

    def _constant(self, node: Node, index: int) -> np.ndarray:
        value = evaluate(self._nodes, node.inputs[index], self._node_shapes)
        if value is None:
            raise _Unsupported(node, f", whose input {node.inputs[index]} is not a constant")
        return value

    def _axes(self, node: Node, index: int) -> np.ndarray:
        """A constant with a number or two for each axis."""
        if (value := self._constant(node, index)).size > 2 * MOST_AXES:
            raise _Unsupported(node, ", with too many axes")
        return value

    def _spatial(self, node: Node, key: str) -> tuple[int, int]:
        batch, rows, columns, channels = node.attributes[key]
        if (batch, channels) != (1, 1) or min(rows, columns) < 1:
            raise _Unsupported(node, f", with {key} {node.attributes[key]}")
        return rows, columns

    def _window(self, node: Node) -> dict[str, Any]:
        if node.attributes["padding"] not in ("SAME", "VALID"):
            raise _Unsupported(node, ", with explicit padding")
        if set(node.attributes.get("dilations", ())) - {1}:
            raise _Unsupported(node, ", dilated")
        return {"stride": self._spatial(node, "strides"), "padding": node.attributes["padding"]}

    def _parameter_name(self, name: str) -> str:
        """Each convolution gets a copy of its own of a constant that several share."""
        self._parameter_names[name] += 1
        return name + "_copy" * (self._parameter_names[name] - 1)

    def _new_conv(self, node: Node, source: str, weights: np.ndarray, weights_node: str, **fields: Any) -> Conv:
        weights_node = self._parameter_name(weights_node)
        return Conv(
            name=node.name,
            inputs=(source,),
            weights=np.ascontiguousarray(weights, np.float32),
            bias=None,
            weights_node=weights_node,
            bias_node=f"{weights_node}/biases",
            bias_add_node=f"{weights_node}/BiasAdd",
            **fields,
        )

    def _convolution(self, node: Node, source: str) -> Conv:
        weights, channels = self._constant(node, 1), self._shapes[source].channels
        if node.op == "MatMul":
            if node.attributes.get("transpose_a"):
                raise _Unsupported(node, ", with a transposed input")
            weights = weights.T if node.attributes.get("transpose_b") else weights
            return self._new_conv(node, source, weights[None, None], node.inputs[1], kind="dense")
        if node.op == "DepthwiseConv2dNative":
            weights = weights.reshape(*weights.shape[:2], 1, -1)
        groups = max(channels // weights.shape[2], 1)
        depthwise = groups == channels == weights.shape[3] and (groups > 1 or node.op != "Conv2D")
        if groups > 1 and not depthwise:
            self._nodes.allow(4 * weights.size * groups, node.name)
        weights, kind = (weights, "depthwise") if depthwise else (ungrouped(weights, groups), "conv")
        return self._new_conv(node, source, weights, node.inputs[1], kind=kind, **self._window(node))

    def _has_source_to_itself(self, node: Node) -> bool:
        return all(self._uses[name] == 1 for name in node.inputs if name in self.layer_of)

    def _affine(self, node: Node, source: str) -> Conv:
        channels = self._shapes[source].channels
        scale, offset = (
            None if term is None else np.broadcast_to(term.ravel(), channels).astype(np.float32)
            for term in self._affine_terms(node, channels)
        )
        layer = self.layers[source]
        if not (isinstance(layer, Conv) and layer.activation is None and self._has_source_to_itself(node)):
            ones = np.ones((1, 1, 1, channels))
            return fold_affine(self._new_conv(node, source, ones, f"{node.name}/factors", kind="scale"), scale, offset)
        if scale is None and layer.bias is None:
            operand = next(name for name in node.inputs if name not in self.layer_of)
            layer = replace(layer, bias_node=self._parameter_name(operand))
        return replace(fold_affine(layer, scale, offset), bias_add_node=node.name)

    def _affine_terms(self, node: Node, channels: int) -> tuple[np.ndarray | None, np.ndarray | None]:
        if node.op in BATCH_NORMS:
            if node.attributes.get("is_training", True):
                raise _Unsupported(node, ", in training mode: export the model for inference")
            gamma, beta, mean, variance = (self._constant(node, index) for index in range(1, 5))
            epsilon = node.attributes.get("epsilon", 1e-4)
            variance, notes = usable_variance(variance, epsilon, node.name)
            self.notes += notes
            return batch_norm_terms(gamma, beta, mean, variance, epsilon)
        tensor_first = node.inputs[0] in self.layer_of
        operand = self._constant(node, int(tensor_first))
        if operand.size != 1 and not operand.size == operand.shape[-1] == channels:
            raise _Unsupported(node, ", with a constant that is not one value per channel", at_this_shape=True)
        match node.op, tensor_first:
            case "Mul", _:
                return operand, None
            case "RealDiv", True:
                return 1 / operand, None
            case "RealDiv", False:
                raise _Unsupported(node)
            case "Sub", _:
                return (None, -operand) if tensor_first else (np.array(-1), operand)
        return None, operand

    def _activation(self, node: Node, source: str) -> Layer:
        activation = Activation("relu6" if node.op == "Relu6" else "relu", node.name)
        if node.op in GATED_ACTIVATIONS:
            activation = Activation(GATED_ACTIVATIONS[node.op], node.name)
        if node.op == "LeakyRelu":
            activation = Activation("leaky", node.name, float(np.float32(node.attributes.get("alpha", 0.2))))
            if not 0 <= activation.slope < 1:
                raise _Unsupported(node, f", with slope {activation.slope}")
        layer = self.layers[source]
        if isinstance(layer, Conv | Add) and layer.activation is None and self._has_source_to_itself(node):
            return replace(layer, activation=activation)
        return Activate(name=node.name, inputs=(source,), activation=activation)

    def _resize_factor(self, node: Node, source: Shape) -> tuple[int, int]:
        if "scale_h" in node.attributes:
            return node.attributes["scale_h"], node.attributes["scale_w"]
        (rows, columns), remainders = np.divmod(self._axes(node, 1), source[:2])
        if remainders.any() or (node.attributes.get("align_corners") and max(rows, columns) > 2):
            raise _Unsupported(node, ", which does not simply repeat pixels at this size", at_this_shape=True)
        return int(rows), int(columns)

    def _repeat(self, node: Node) -> Upsample | None:
        """Keras 3 upsamples by expanding, tiling and reshaping. Follow those on an array of indices."""
        name = node.inputs[0]
        if name not in self._repeats:
            shape = self._node_shapes[name]
            self._repeats[name] = (self.layer_of[name], np.arange(math.prod(shape), dtype=np.int32).reshape(shape))
        source, indices = self._repeats[name] if name not in self.layer_of else self._repeats.pop(name)
        moves: dict[str, Any] = {"ExpandDims": np.expand_dims, "Tile": np.tile, "Reshape": np.reshape}
        if node.op not in moves:
            raise _Unsupported(node, ", after a Tile or ExpandDims that is not an upsampling")
        argument = self._axes(node, 1)
        size = indices.size * (math.prod(argument.tolist()) if node.op == "Tile" else 1)
        limits.enforce(size, limits.TENSOR_VALUES, f"values in {node.name}", "Use a smaller size=.")
        indices = moves[node.op](indices, argument.tolist())
        height, width, channels = self._shapes[source]
        if indices.ndim == 4 and indices.shape[1] > height and indices.shape[2] > width:
            factor = indices.shape[1] // height, indices.shape[2] // width
            original = np.arange(height * width * channels).reshape(1, height, width, channels)
            if np.array_equal(indices, original.repeat(factor[0], 1).repeat(factor[1], 2)):
                return Upsample(name=node.name, inputs=(source,), factor=factor)
        self._repeats[node.name], self._node_shapes[node.name] = (source, indices), indices.shape
        return None
