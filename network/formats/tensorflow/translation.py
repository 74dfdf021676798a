"""From cleaned TensorFlow nodes to layers. Biases, batch norms and activations join the layer before them.

To read one more op, give it a method of `_Translator` and a row in the table at the end of that class.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.spelling import setting
from yolo2dpu.network.formats.folding import batch_norm_terms, fold_affine, ungrouped, usable_variance
from yolo2dpu.network.formats.obstacles import Obstacle, refuse_obstacles
from yolo2dpu.network.formats.tensorflow.constant_folding import MOST_AXES, constant_value
from yolo2dpu.network.formats.tensorflow.guards import MALFORMED
from yolo2dpu.network.formats.tensorflow.nodes import IMAGE_RANK, Node, Nodes
from yolo2dpu.network.formats.tensorflow.op_families import (
    ACTIVATIONS,
    ARITHMETIC,
    ATTENTION,
    BATCH_NORMS,
    CONVOLUTIONS,
    GATED_ACTIVATIONS,
)
from yolo2dpu.network.formats.tensorflow.traversal import downstream, upstream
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
    Pair,
    Pool,
    Reshape,
    Shape,
    Upsample,
    output_shape,
    window_padding,
)
from yolo2dpu.network.model import Model

# A scale and an offset, each with one value or one for each channel, or None where it would change nothing.
_AffineTerms = tuple[np.ndarray | None, np.ndarray | None]

_MOST_NODES = 10 * limits.LAYERS
_MOST_LAYERS = 2 * limits.LAYERS
_SPATIAL_AXES = [1, 2]
_FLAT_RANK = 2  # a batch of vectors
# TensorFlow's defaults for attributes that a node leaves out.
_DEFAULT_EPSILON = 1e-4
_DEFAULT_SLOPE = 0.2
_TILING_OPS: dict[str, Callable[..., np.ndarray]] = {
    "ExpandDims": np.expand_dims,
    "Tile": np.tile,
    "Reshape": np.reshape,
}


def translate(nodes: Nodes, start: str, shape: Shape, outputs: list[str]) -> Model:
    """Turn the nodes between `start`, which becomes an input of that shape, and `outputs` into a model without heads.

    `nodes` is in running order. All the nodes that are not supported are refused in one message.
    """
    needed = upstream(nodes, outputs, stop=start)
    body = [node for node in downstream(nodes, [start]) if node.name in needed]
    ends = f"{setting('input_nodes')} and {setting('output_nodes')}"
    if unreached := set(outputs) - {node.name for node in body}:
        raise UserError(f"{min(unreached)} does not depend on {start}. Check {ends}.")
    _check_limits(nodes, body)
    uses = Counter([*outputs, *(name for node in body for name in node.inputs)])
    translator = _Translator(nodes, uses, Input(name=start, shape=shape))
    obstacles = translator.add_all(body)
    advice = f"Replace such nodes in the model, or leave them outside with {ends}."
    refuse_obstacles(obstacles, advice=advice)
    graph = translator.graph(outputs)
    _check_finite(graph)
    return Model(graph, notes=tuple(translator.notes))


def _check_limits(nodes: Nodes, body: list[Node]) -> None:
    """Refuse a network, the part `body` of `nodes`, that has too many nodes or weights."""
    limits.enforce(len(body), _MOST_NODES, "nodes in the network", "Is it the right file?")
    all_weights = [constant_value(nodes, node.inputs[1]) for node in body if node.op in CONVOLUTIONS]
    parameters = sum(weights.size for weights in all_weights if weights is not None)
    limits.enforce(parameters, limits.PARAMETERS, "parameters", "Use a smaller model.")


def _check_finite(graph: Graph) -> None:
    """Refuse a graph that has a NaN or an infinity among its weights and biases."""
    for conv in graph.convs:
        if not (np.isfinite(conv.weights).all() and np.isfinite(conv.bias_or_zeros).all()):
            raise UserError(
                f"{conv.name} has NaN or infinite weights, or a negative variance in its batch norm. If training "
                "diverged, use an earlier save."
            )


class _Unsupported(UserError):
    """A node that no layer can stand for. `detail` follows the op's name in the message.

    With `at_this_shape`, the node might be supported if its input had another shape.
    """

    def __init__(self, node: Node, detail: str = "", at_this_shape: bool = False) -> None:
        self.obstacle = Obstacle(f"node {node.name}", f" ({node.op}{detail}) is not supported.")
        self.at_this_shape = at_this_shape


class _Tiled(NamedTuple):
    """The result of some ExpandDims, Tile and Reshape nodes, which later ones may complete to an upsampling."""

    source: str  # the layer that the first of them reads
    indices: np.ndarray  # for each value of the result, its flat index in that layer's


class _Translator:
    """Builds layers from nodes, which it is given in running order. `uses` counts the readers of each tensor."""

    def __init__(self, nodes: Nodes, uses: Counter[str], image: Input) -> None:
        self._nodes = nodes
        self._uses = uses
        # By a layer's name.
        self._layers: dict[str, Layer] = {image.name: image}
        self._shapes = {image.name: image.shape}
        # By a node's name.
        self._layer_of = {image.name: image.name}
        self._node_shapes: dict[str, tuple[int, ...]] = {image.name: (1, *image.shape)}  # as TensorFlow has them
        self._tiled: dict[str, _Tiled] = {}
        self._parameter_uses: Counter[str] = Counter()
        self.notes: list[str] = []

    def add_all(self, body: list[Node]) -> list[Obstacle]:
        """Translate each node, going on past those that are not supported. Returns an obstacle for each of those."""
        obstacles: list[Obstacle] = []
        for node in body:
            # Past an obstacle shapes are guesses, so only what holds at any shape is worth telling.
            try:
                self._add(node)
            except _Unsupported as error:
                if not (obstacles and error.at_this_shape):
                    obstacles.append(error.obstacle)
                self._skip(node)
            except (UserError, *MALFORMED):
                if not obstacles:
                    raise
                self._skip(node)
        return obstacles

    def graph(self, outputs: list[str]) -> Graph:
        """The layers so far, as a graph that ends at the nodes `outputs`."""
        return Graph(tuple(self._layers.values()), tuple(self._layer_of[name] for name in outputs))

    def _add(self, node: Node) -> None:
        """Translate one node, into a new layer or into a change of the layer that it reads."""
        if node.attributes.get("data_format", "NHWC") != "NHWC":
            raise _Unsupported(node, f", in the order {node.attributes['data_format']}")
        is_tiling = node.op in ("ExpandDims", "Tile") or node.inputs[0] in self._tiled
        layer = self._follow_tiling(node) if is_tiling else self._layer(node)
        if layer is None:
            return
        shape = self._store(layer)
        self._layer_of[node.name] = layer.name
        rank = 1 + len(layer.shape) if isinstance(layer, Reshape) else self._input_rank(node)
        self._node_shapes[node.name] = (1, shape.channels) if rank == _FLAT_RANK else (1, *shape)
        limits.enforce(len(self._layers), _MOST_LAYERS, "layers", "Is it the right file?")

    def _skip(self, node: Node) -> None:
        """Go on as if a node handed on its input, to find what else is wrong."""
        image = next(iter(self._layer_of))
        source = next((name for name in node.sources if name in self._layer_of), image)
        self._layer_of[node.name] = self._layer_of[source]
        self._node_shapes[node.name] = self._node_shapes[source]

    def _store(self, layer: Layer) -> Shape:
        """Keep a layer, in place of any of the same name, and return the shape of its result."""
        shape = output_shape(layer, [self._shapes[name] for name in layer.inputs])
        self._layers[layer.name] = layer
        self._shapes[layer.name] = shape
        return shape

    def _layer(self, node: Node) -> Layer:
        """The layer that makes a node's result. It bears an earlier layer's name if the node was folded into that."""
        sources = tuple(self._layer_of[name] for name in node.inputs if name in self._layer_of)
        if node.op in ("Add", "AddV2", "AddN") and len(sources) == len(node.inputs) == 2:
            return Add(name=node.name, inputs=sources)
        if node.op == ATTENTION and len(sources) == len(node.inputs):
            return self._attention(node, sources)
        if node.op == "ConcatV2":
            if self._axes(node, -1) not in (-1, self._input_rank(node) - 1):
                raise _Unsupported(node, ", not along the channels")
            if len(sources) == len(node.inputs) - 1:  # all but the axis
                return Concat(name=node.name, inputs=sources)
        if not sources:
            raise _Unsupported(node, at_this_shape=True)
        if len(sources) > 1:
            raise _Unsupported(node, ", of several tensors")
        if node.op not in self._ONE_INPUT_OPS:
            raise _Unsupported(node)
        return self._ONE_INPUT_OPS[node.op](self, node, sources[0])

    # What a node says of its inputs and its window.

    def _input_rank(self, node: Node) -> int:
        """How many axes TensorFlow gives to the first input of a node that is not a constant."""
        return next(len(self._node_shapes[name]) for name in node.inputs if name in self._node_shapes)

    def _is_only_reader(self, node: Node) -> bool:
        """Whether nothing else needs the tensor that a node reads, so that the node may be folded into its layer."""
        return all(self._uses[name] == 1 for name in node.inputs if name in self._layer_of)

    def _constant(self, node: Node, index: int) -> np.ndarray:
        """The value of one of a node's inputs, which must be constant at this input size."""
        value = constant_value(self._nodes, node.inputs[index], self._node_shapes)
        if value is None:
            raise _Unsupported(node, f", whose input {node.inputs[index]} is not a constant")
        return value

    def _axes(self, node: Node, index: int) -> np.ndarray:
        """The value of a constant input that has at most a number or two for each axis, such as a shape."""
        value = self._constant(node, index)
        if value.size > 2 * MOST_AXES:
            raise _Unsupported(node, ", with too many axes")
        return value

    # Convolutions, and what is folded into them.

    def _convolution(self, node: Node, source: str) -> Conv:
        """A Conv2D or a depthwise convolution. One in other groups becomes an ordinary one, block-diagonal."""
        weights = self._constant(node, 1)
        channels = self._shapes[source].channels
        if node.op == "DepthwiseConv2dNative":
            weights = weights.reshape(*weights.shape[:2], 1, -1)
        groups = max(channels // weights.shape[2], 1)
        has_group_per_channel = groups == channels == weights.shape[3]
        if has_group_per_channel and (groups > 1 or node.op == "DepthwiseConv2dNative"):
            return self._new_conv(node, source, weights, node.inputs[1], kind="depthwise", **_window(node))
        if groups > 1:
            self._nodes.reserve(np.float32().itemsize * weights.size * groups, node.name)
        return self._new_conv(node, source, ungrouped(weights, groups), node.inputs[1], **_window(node))

    def _dense(self, node: Node, source: str) -> Conv:
        """A MatMul with constant weights, as a 1x1 convolution."""
        weights = self._constant(node, 1)
        if node.attributes.get("transpose_a"):
            raise _Unsupported(node, ", with a transposed input")
        if node.attributes.get("transpose_b"):
            weights = weights.T
        return self._new_conv(node, source, weights[None, None], node.inputs[1], kind="dense")

    def _new_conv(self, node: Node, source: str, weights: np.ndarray, weights_node: str, **fields: Any) -> Conv:
        """A `Conv` with no bias yet, which bears the node's name. `fields` are its others."""
        weights_node = self._unique_parameter_name(weights_node)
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

    def _unique_parameter_name(self, name: str) -> str:
        """A constant's name, with `_copy` for each earlier use, so that convolutions which share it each get one."""
        earlier_uses = self._parameter_uses[name]
        self._parameter_uses[name] += 1
        return name + "_copy" * earlier_uses

    def _affine(self, node: Node, source: str) -> Conv:
        """A batch norm, or arithmetic with a constant: folded into the convolution before it, or else a scale layer."""
        channels = self._shapes[source].channels
        scale, offset = (
            self._batch_norm_terms(node) if node.op in BATCH_NORMS else self._arithmetic_terms(node, channels)
        )
        scale = _per_channel(scale, channels)
        offset = _per_channel(offset, channels)
        layer = self._layers[source]
        if not (isinstance(layer, Conv) and layer.activation is None and self._is_only_reader(node)):
            ones = np.ones((1, 1, 1, channels))
            identity = self._new_conv(node, source, ones, f"{node.name}/factors", kind="scale")
            return fold_affine(identity, scale, offset)
        if scale is None and layer.bias is None:  # the constant is the convolution's bias, which keeps its name
            operand = next(name for name in node.inputs if name not in self._layer_of)
            layer = replace(layer, bias_node=self._unique_parameter_name(operand))
        return replace(fold_affine(layer, scale, offset), bias_add_node=node.name)

    def _batch_norm_terms(self, node: Node) -> _AffineTerms:
        """The scale and the offset of a fused batch norm, which must be in inference mode."""
        if node.attributes.get("is_training", True):
            raise _Unsupported(node, ", in training mode: export the model for inference")
        gamma = self._constant(node, 1)
        beta = self._constant(node, 2)
        mean = self._constant(node, 3)
        epsilon = node.attributes.get("epsilon", _DEFAULT_EPSILON)
        variance, notes = usable_variance(self._constant(node, 4), epsilon, node.name)
        self.notes += notes
        return batch_norm_terms(gamma, beta, mean, variance, epsilon)

    def _arithmetic_terms(self, node: Node, channels: int) -> _AffineTerms:
        """The scale and the offset that an addition, subtraction, product or quotient with a constant amounts to."""
        tensor_is_left = node.inputs[0] in self._layer_of
        operand = self._constant(node, 1 if tensor_is_left else 0)
        if not (operand.size == 1 or operand.size == operand.shape[-1] == channels):
            raise _Unsupported(node, ", with a constant that is not one value per channel", at_this_shape=True)
        match node.op:
            case "Mul":
                return operand, None
            case "RealDiv" if tensor_is_left:
                return 1 / operand, None
            case "RealDiv":
                raise _Unsupported(node)
            case "Sub" if tensor_is_left:
                return None, -operand
            case "Sub":
                return np.array(-1), operand
        return None, operand

    def _activated(self, node: Node, source: str) -> Layer:
        """An activation: applied by the convolution or addition before it, or else a layer of its own."""
        activation = _activation(node)
        layer = self._layers[source]
        if isinstance(layer, Conv | Add) and layer.activation is None and self._is_only_reader(node):
            return replace(layer, activation=activation)
        return Activate(name=node.name, inputs=(source,), activation=activation)

    def _attention(self, node: Node, sources: tuple[str, ...]) -> Attention:
        """A head of attention, whose Reshapes must only list its inputs' pixels and put them back."""
        shapes = [self._shapes[name] for name in sources]
        by_pixel = [[shape.height * shape.width, shape.channels] for shape in shapes]
        if node.attributes["sides"] != [*by_pixel, list(shapes[-1])]:
            raise _Unsupported(node, ", among other things than its inputs' pixels", at_this_shape=True)
        return Attention(name=node.name, inputs=sources)

    # Pools.

    def _max_pool(self, node: Node, source: str) -> Pool:
        """A MaxPool. At stride 1 its size is limited, since it may become a chain of small ones."""
        pool = Pool(name=node.name, inputs=(source,), size=_spatial(node, "ksize"), **_window(node))
        if pool.stride == (1, 1):
            limits.enforce(max(pool.size), limits.KERNEL_SIDE, f"the side of {node.name}", "Check the model.")
        return pool

    def _average_pool(self, node: Node, source: str) -> Pool:
        """An AvgPool. TensorFlow leaves padding out of the mean and the DPU counts it, so most padded ones are refused.

        A deploy model stands for what the DPU does, so there the padding becomes a layer.
        """
        shape = self._shapes[source]
        pool = Pool(name=node.name, inputs=(source,), kind="average", size=_spatial(node, "ksize"), **_window(node))
        rows, columns = window_padding(pool, shape)
        if not any(rows + columns):
            return pool
        gives_one_pixel = output_shape(pool, [shape])[:2] == (1, 1)
        if gives_one_pixel and pool.size[0] >= shape.height and pool.size[1] >= shape.width:
            return replace(pool, size=shape[:2], padding="VALID")  # it averages all of its input
        is_of_deploy_model = "opos" in node.attributes
        if not is_of_deploy_model:
            raise _Unsupported(node, ", with padding", at_this_shape=True)
        pad = Pad(name=f"{pool.name}/padding", inputs=pool.inputs, rows=rows, columns=columns, is_of_average=True)
        self._store(pad)
        return replace(pool, inputs=(pad.name,), padding="VALID")

    def _global_average(self, node: Node, source: str) -> Pool | Reshape:
        """A Mean over the rows and columns: an average pool, flattened unless the node keeps those axes."""
        if sorted(self._axes(node, 1).ravel() % IMAGE_RANK) != _SPATIAL_AXES:
            raise _Unsupported(node)
        shape = self._shapes[source]
        pool = Pool(name=node.name, inputs=(source,), kind="average", size=shape[:2], stride=(1, 1), padding="VALID")
        if node.attributes.get("keep_dims"):
            return pool
        self._store(pool)
        return Reshape(name=f"{node.name}/flat", inputs=(pool.name,), shape=(shape.channels,))

    # Layers that only move values.

    def _pad(self, node: Node, source: str) -> Pad:
        """A Pad or a PadV2 that adds zeros, and only to the rows and columns."""
        pads_with_zeros = len(node.inputs) == 2 or not self._constant(node, 2).any()
        if not pads_with_zeros:
            raise _Unsupported(node)
        batch, rows, columns, channels = map(tuple, self._axes(node, 1).tolist())
        if any(batch + channels):
            raise _Unsupported(node)
        return Pad(name=node.name, inputs=(source,), rows=rows, columns=columns)

    def _reshape(self, node: Node, source: str) -> Reshape:
        """A Reshape to a batch of vectors or of images. A side of -1 takes the values that the others leave."""
        shape = self._shapes[source]
        sides = self._axes(node, 1).tolist()[1:]
        if 1 + len(sides) not in (_FLAT_RANK, IMAGE_RANK):
            raise _Unsupported(node)
        if min(sides) > 0 and math.prod(sides) != math.prod(shape):
            raise _Unsupported(node, f", from {shape} to {sides}", at_this_shape=True)
        rest = math.prod(shape) // abs(math.prod(sides))
        return Reshape(name=node.name, inputs=(source,), shape=tuple(rest if side < 0 else side for side in sides))

    def _squeeze(self, node: Node, source: str) -> Reshape:
        """A Squeeze that turns an image of one pixel into a vector."""
        shape = self._shapes[source]
        if shape[:2] != (1, 1):
            raise _Unsupported(node)
        return Reshape(name=node.name, inputs=(source,), shape=(shape.channels,))

    def _resize(self, node: Node, source: str) -> Upsample:
        """A ResizeNearestNeighbor that repeats each pixel a whole number of times."""
        if "scale_h" in node.attributes:  # Keras's files and deploy models give the factor, and not the size
            factor = (node.attributes["scale_h"], node.attributes["scale_w"])
            return Upsample(name=node.name, inputs=(source,), factor=factor)
        (rows, columns), remainders = np.divmod(self._axes(node, 1), self._shapes[source][:2])
        # With aligned corners, only a factor of 2 still repeats every pixel alike.
        if remainders.any() or (node.attributes.get("align_corners") and max(rows, columns) > 2):
            raise _Unsupported(node, ", which does not simply repeat pixels at this size", at_this_shape=True)
        return Upsample(name=node.name, inputs=(source,), factor=(int(rows), int(columns)))

    def _depth_to_space(self, node: Node, source: str) -> DepthToSpace:
        """A DepthToSpace, after a slice of the channels for each pixel of a block."""
        factor = node.attributes["block_size"]
        channels = self._shapes[source].channels
        if factor < 2 or channels % factor**2:
            raise _Unsupported(node, f", of {channels} channels by {factor}", at_this_shape=True)
        phases = [
            ChannelSlice(name=f"{node.name}/phase{index}", inputs=(source,), channels=tuple(kept))
            for index, kept in enumerate(np.arange(channels).reshape(factor**2, -1).tolist())
        ]
        for phase in phases:
            self._store(phase)
        return DepthToSpace(name=node.name, inputs=tuple(phase.name for phase in phases), factor=factor)

    def _follow_tiling(self, node: Node) -> Upsample | None:
        """Follow one of the ExpandDims, Tile and Reshape nodes with which Keras 3 upsamples, on an array of indices.

        Returns the upsampling once they add up to one, and None until then.
        """
        source, indices = self._tiled_so_far(node.inputs[0])
        if node.op not in _TILING_OPS:
            raise _Unsupported(node, ", after a Tile or ExpandDims that is not an upsampling")
        argument = self._axes(node, 1).tolist()
        copies = math.prod(argument) if node.op == "Tile" else 1
        advice = f"Use a smaller {setting('size')}."
        limits.enforce(indices.size * copies, limits.TENSOR_VALUES, f"values in {node.name}", advice)
        indices = _TILING_OPS[node.op](indices, argument)
        if factor := _upsampling_factor(indices, self._shapes[source]):
            return Upsample(name=node.name, inputs=(source,), factor=factor)
        self._tiled[node.name] = _Tiled(source, indices)
        self._node_shapes[node.name] = indices.shape
        return None

    def _tiled_so_far(self, name: str) -> _Tiled:
        """The tiling that ends at the node `name`, or one that starts there if that node makes a layer's result."""
        if name in self._tiled:
            return self._tiled[name]
        shape = self._node_shapes[name]
        return _Tiled(self._layer_of[name], np.arange(math.prod(shape), dtype=np.int32).reshape(shape))

    # The ops that read one layer. Each method takes the node and that layer's name.
    _ONE_INPUT_OPS: ClassVar[dict[str, Callable[["_Translator", Node, str], Layer]]] = {
        "Conv2D": _convolution,
        "DepthwiseConv2dNative": _convolution,
        "MatMul": _dense,
        **dict.fromkeys(ARITHMETIC | BATCH_NORMS, _affine),
        **dict.fromkeys(ACTIVATIONS, _activated),
        "MaxPool": _max_pool,
        "AvgPool": _average_pool,
        "Mean": _global_average,
        "Pad": _pad,
        "PadV2": _pad,
        "Reshape": _reshape,
        "Squeeze": _squeeze,
        "ResizeNearestNeighbor": _resize,
        "DepthToSpace": _depth_to_space,
    }


def _spatial(node: Node, key: str) -> Pair:
    """The vertical and horizontal entries of a per-axis attribute, such as `strides`. Its others must be 1."""
    batch, rows, columns, channels = node.attributes[key]
    if (batch, channels) != (1, 1) or min(rows, columns) < 1:
        raise _Unsupported(node, f", with {key} {node.attributes[key]}")
    return rows, columns


def _window(node: Node) -> dict[str, Any]:
    """The `stride` and `padding` of a convolution or a pool, as fields for its layer."""
    if node.attributes["padding"] not in ("SAME", "VALID"):
        raise _Unsupported(node, ", with explicit padding")
    if any(dilation != 1 for dilation in node.attributes.get("dilations", ())):
        raise _Unsupported(node, ", dilated")
    return {"stride": _spatial(node, "strides"), "padding": node.attributes["padding"]}


def _per_channel(term: np.ndarray | None, channels: int) -> np.ndarray | None:
    """A scale or an offset as float32 with a value for each channel. None stays None."""
    return None if term is None else np.broadcast_to(term.ravel(), channels).astype(np.float32)


def _activation(node: Node) -> Activation:
    """The function that an activation's node applies. A leaky ReLU's slope must be at least 0 and below 1."""
    if node.op in GATED_ACTIVATIONS:
        return Activation(GATED_ACTIVATIONS[node.op], node.name)
    if node.op == "LeakyRelu":
        slope = float(np.float32(node.attributes.get("alpha", _DEFAULT_SLOPE)))
        if not 0 <= slope < 1:
            raise _Unsupported(node, f", with slope {slope}")
        return Activation("leaky", node.name, slope)
    return Activation("relu6" if node.op == "Relu6" else "relu", node.name)


def _upsampling_factor(indices: np.ndarray, source: Shape) -> Pair | None:
    """The factor by which flat indices into a tensor of the shape `source` upsample it, or None if they do not."""
    if indices.ndim != IMAGE_RANK:
        return None
    _, height, width, _ = indices.shape
    if height <= source.height or width <= source.width:
        return None
    rows = height // source.height
    columns = width // source.width
    original = np.arange(math.prod(source)).reshape(1, *source)
    upsampled = original.repeat(rows, axis=1).repeat(columns, axis=2)
    return (rows, columns) if np.array_equal(indices, upsampled) else None
