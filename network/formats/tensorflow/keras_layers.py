"""The TensorFlow nodes of each class of Keras layer, named as Keras 2.2 would name them.

To read one more class, give it a function and a row in the table at the end of this file.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from yolo2dpu.network.formats.tensorflow.channels_first import TO_NCHW, TO_NHWC
from yolo2dpu.network.formats.tensorflow.keras_files import Config
from yolo2dpu.network.formats.tensorflow.nodes import Node, constant
from yolo2dpu.network.formats.tensorflow.op_families import KERAS_ACTIVATION, PART_OF_NETWORK
from yolo2dpu.network.lazy_tensorflow import tf

_ACTIVATION_OPS = {"relu": "Relu", "relu6": "Relu6", "leaky_relu": "LeakyRelu"}
# The ways in which a batch norm's `axis` names the channels.
_NHWC_CHANNEL_AXES = (-1, 3, [-1], [3])
_NCHW_CHANNEL_AXES = (1, -3, [1], [-3])


@dataclass(frozen=True)
class KerasLayer:
    """One layer of a Keras model, as its file describes it."""

    kind: str  # its class's name
    config: Config
    name: str  # with those of the nested models around it, as in backbone/conv2d_1
    sources: tuple[str, ...]  # the nodes that it reads
    read_weights: Callable[[], list[np.ndarray]]

    @property
    def is_channels_first(self) -> bool:
        """Whether the layer works on NCHW tensors."""
        return self.config.get("data_format") == "channels_first"

    @property
    def layout(self) -> dict[str, str]:
        """The attribute that marks a node as NCHW, or none if the layer is channels-last."""
        return {"data_format": "NCHW"} if self.is_channels_first else {}

    def node(self, suffix: str, op: str, *inputs: str, **attributes: Any) -> Node:
        """A node in the layer's scope."""
        return Node(f"{self.name}/{suffix}", op, inputs, attributes)

    def floats(self, suffix: str, values: Any) -> Node:
        """A float32 constant in the layer's scope."""
        return constant(f"{self.name}/{suffix}", values)

    def integers(self, suffix: str, values: Any) -> Node:
        """An int32 constant in the layer's scope."""
        return constant(f"{self.name}/{suffix}", values, np.int32)


def layer_nodes(layer: KerasLayer) -> list[Node]:
    """The nodes that compute a layer, the last of which gives its output. There are none if it hands on its input."""
    return _LAYER_CLASSES.get(layer.kind, _unsupported)(layer)


def _unsupported(layer: KerasLayer) -> list[Node]:
    """One node named for the layer's class, which is later cut off or refused. A convolution is never cut off."""
    return [Node(layer.name, f"Keras {layer.kind}", layer.sources, {PART_OF_NETWORK: "Conv" in layer.kind})]


def _idle_at_inference(layer: KerasLayer) -> list[Node]:
    """No nodes, for a layer that hands on its input once training is over."""
    return []


def _input(layer: KerasLayer) -> list[Node]:
    """An InputLayer as a Placeholder."""
    shape = layer.config.get("batch_shape") or layer.config.get("batch_input_shape")
    return [Node(layer.name, "Placeholder", (), {"dtype": tf.as_dtype(layer.config["dtype"]), "shape": shape})]


def _convolution(layer: KerasLayer) -> list[Node]:
    """A Conv2D, DepthwiseConv2D or Dense layer, with its bias and its activation."""
    weights = layer.read_weights()
    kernel = layer.floats("kernel", weights[0])
    nodes = [kernel, _product(layer, kernel.name)]
    if layer.config["use_bias"]:
        bias = layer.floats("bias", weights[1])
        nodes += [bias, layer.node("BiasAdd", "BiasAdd", nodes[-1].name, bias.name, **layer.layout)]
    return nodes + _activation(replace(layer, sources=(nodes[-1].name,)))


def _product(layer: KerasLayer, weights_node: str) -> Node:
    """The node that multiplies the input of a Conv2D, DepthwiseConv2D or Dense layer by its weights."""
    inputs = (layer.sources[0], weights_node)
    if layer.kind == "Dense":
        return layer.node("MatMul", "MatMul", *inputs)
    attributes = {"dilations": layer.config["dilation_rate"], **_window(layer)}
    if layer.kind == "Conv2D":
        return layer.node("convolution", "Conv2D", *inputs, **attributes)
    return layer.node("depthwise", "DepthwiseConv2dNative", *inputs, **attributes)


def _batch_norm(layer: KerasLayer) -> list[Node]:
    """A batch norm over the channels, as a FusedBatchNorm in inference mode."""
    config = layer.config
    if config["axis"] not in _NHWC_CHANNEL_AXES + _NCHW_CHANNEL_AXES:
        return _unsupported(layer)
    *trained, mean, variance = layer.read_weights()
    terms = [
        layer.floats("gamma", trained[0] if config["scale"] else np.ones_like(mean)),
        layer.floats("beta", trained[-1] if config["center"] else np.zeros_like(mean)),
        layer.floats("moving_mean", mean),
        layer.floats("moving_variance", variance),
    ]
    inputs = [layer.sources[0], *(term.name for term in terms)]
    layout = "NHWC" if config["axis"] in _NHWC_CHANNEL_AXES else "NCHW"
    attributes = {"epsilon": config["epsilon"], "is_training": False, "data_format": layout}
    return [*terms, layer.node("FusedBatchNorm", "FusedBatchNorm", *inputs, **attributes)]


def _activation(layer: KerasLayer) -> list[Node]:
    """The function in a layer's `activation`, applied to its first source. It may be a name or a LeakyReLU layer."""
    function = layer.config["activation"]
    source = layer.sources[0]
    if isinstance(function, dict) and function.get("class_name") == "LeakyReLU":
        return _leaky_relu(replace(layer, config=function["config"], sources=(source,)))
    if function == "linear":
        return []
    label = function if isinstance(function, str) else "custom"
    if label not in _ACTIVATION_OPS:
        return [layer.node(label, f"{KERAS_ACTIVATION} {label}", source)]
    op = _ACTIVATION_OPS[label]
    return [layer.node(op, op, source)]


def _leaky_relu(layer: KerasLayer) -> list[Node]:
    """A LeakyReLU layer, whose slope Keras 2 calls `alpha`."""
    slope = layer.config.get("negative_slope", layer.config.get("alpha"))
    return [layer.node("LeakyRelu", "LeakyRelu", *layer.sources, alpha=slope)]


def _relu(layer: KerasLayer) -> list[Node]:
    """A ReLU layer whose settings make it a plain ReLU, a ReLU6 or a leaky ReLU."""
    if layer.config["threshold"]:
        return _unsupported(layer)
    ceiling = layer.config["max_value"]
    if layer.config["negative_slope"]:
        return _leaky_relu(layer) if ceiling is None else _unsupported(layer)
    if ceiling is None:
        return [layer.node("Relu", "Relu", layer.sources[0])]
    if ceiling == 6:
        return [layer.node("Relu6", "Relu6", layer.sources[0])]
    return _unsupported(layer)


def _zero_padding(layer: KerasLayer) -> list[Node]:
    """A ZeroPadding2D as a Pad."""
    paddings = layer.integers("Pad/paddings", _per_axis(layer, layer.config["padding"], (0, 0)))
    return [paddings, layer.node("Pad", "Pad", *layer.sources, paddings.name)]


def _pool(layer: KerasLayer) -> list[Node]:
    """A MaxPooling2D or an AveragePooling2D."""
    op = "MaxPool" if layer.kind == "MaxPooling2D" else "AvgPool"
    size = _per_axis(layer, layer.config["pool_size"], 1)
    return [layer.node(op, op, *layer.sources, ksize=size, **_window(layer))]


def _global_average(layer: KerasLayer) -> list[Node]:
    """A GlobalAveragePooling2D as a Mean over the rows and columns."""
    axes = layer.integers("axes", [2, 3] if layer.is_channels_first else [1, 2])
    return [axes, layer.node("Mean", "Mean", *layer.sources, axes.name, keep_dims=layer.config.get("keepdims"))]


def _upsampling(layer: KerasLayer) -> list[Node]:
    """A nearest-neighbour UpSampling2D, as a resize that has factors in place of a size."""
    if layer.config.get("interpolation", "nearest") != "nearest":
        return _unsupported(layer)
    op = "ResizeNearestNeighbor"
    rows, columns = layer.config["size"]
    return [layer.node(op, op, *layer.sources, scale_h=rows, scale_w=columns, **layer.layout)]


def _resizing(layer: KerasLayer) -> list[Node]:
    """A Resizing layer. ResizeBilinear stands for every method that computes new values."""
    op = "ResizeNearestNeighbor" if layer.config["interpolation"] == "nearest" else "ResizeBilinear"
    size = layer.integers("size", [layer.config["height"], layer.config["width"]])
    return [size, layer.node(op, op, *layer.sources, size.name, **layer.layout)]


def _permute(layer: KerasLayer) -> list[Node]:
    """A Permute layer as a Transpose that leaves the batch first."""
    return _transpose(layer, [0, *layer.config["dims"]])


def _transpose(layer: KerasLayer, permutation: list[int]) -> list[Node]:
    """The nodes that permute the axes of a layer's input."""
    order = layer.integers("order", permutation)
    return [order, layer.node("transpose", "Transpose", *layer.sources, order.name)]


def _add(layer: KerasLayer) -> list[Node]:
    """An Add layer as one node, however many tensors it sums."""
    return [layer.node("add", "Add", *layer.sources)]


def _concatenate(layer: KerasLayer) -> list[Node]:
    """A Concatenate layer as a ConcatV2."""
    axis = layer.integers("axis", layer.config["axis"])
    return [axis, layer.node("concat", "ConcatV2", *layer.sources, axis.name)]


def _reshape(layer: KerasLayer) -> list[Node]:
    """A Flatten or a Reshape layer. Keras flattens a channels-first tensor in the order of a channels-last one."""
    if layer.kind == "Reshape" and "target_shape" not in layer.config:
        return _unsupported(layer)
    transposing = _transpose(layer, TO_NHWC) if layer.is_channels_first else []
    sources = (transposing[-1].name,) if transposing else layer.sources
    shape = layer.integers("shape", [-1, *layer.config.get("target_shape", [-1])])
    return [*transposing, shape, layer.node("Reshape", "Reshape", *sources, shape.name)]


def _rescaling(layer: KerasLayer) -> list[Node]:
    """A Rescaling layer as a Mul, and an Add if it has an offset."""
    scale = layer.floats("scale", layer.config["scale"])
    product = layer.node("mul", "Mul", *layer.sources, scale.name)
    if not np.any(layer.config["offset"]):
        return [scale, product]
    offset = layer.floats("offset", layer.config["offset"])
    return [scale, product, offset, layer.node("add", "Add", product.name, offset.name)]


def _per_axis(layer: KerasLayer, spatial: list[Any], others: Any) -> list[Any]:
    """Four values in the layer's layout: `spatial` for the rows and columns, `others` for the batch and channels."""
    values = [others, *spatial, others]
    return [values[axis] for axis in TO_NCHW] if layer.is_channels_first else values


def _window(layer: KerasLayer) -> dict[str, Any]:
    """The attributes that a convolution's node and a pool's share: strides, padding and layout."""
    strides = _per_axis(layer, layer.config["strides"], 1)
    return {"strides": strides, "padding": layer.config["padding"].upper(), **layer.layout}


_LAYER_CLASSES: dict[str, Callable[[KerasLayer], list[Node]]] = {
    "InputLayer": _input,
    "Conv2D": _convolution,
    "DepthwiseConv2D": _convolution,
    "Dense": _convolution,
    "BatchNormalization": _batch_norm,
    "BatchNormalizationV1": _batch_norm,
    "BatchNormalizationV2": _batch_norm,
    "SyncBatchNormalization": _batch_norm,
    "Activation": _activation,
    "LeakyReLU": _leaky_relu,
    "ReLU": _relu,
    "ZeroPadding2D": _zero_padding,
    "MaxPooling2D": _pool,
    "AveragePooling2D": _pool,
    "GlobalAveragePooling2D": _global_average,
    "UpSampling2D": _upsampling,
    "Resizing": _resizing,
    "Permute": _permute,
    "Add": _add,
    "Concatenate": _concatenate,
    "Flatten": _reshape,
    "Reshape": _reshape,
    "Rescaling": _rescaling,
    "Dropout": _idle_at_inference,
    "SpatialDropout2D": _idle_at_inference,
    "GaussianNoise": _idle_at_inference,
    "GaussianDropout": _idle_at_inference,
    "Identity": _idle_at_inference,
}
