"""Float execution, in TensorFlow ops that can be differentiated."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, assert_never

from yolo2dpu.network.arithmetic import bends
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
    Upsample,
)
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.network.loops import along_rows, curve_gradients, curve_sums

Tensor = Any  # TensorFlow ships no type information


def convolve(layer: Conv, source: Tensor, weights: Tensor) -> Tensor:
    strides = [1, *layer.stride, 1]
    if layer.per_channel:
        return tf.nn.depthwise_conv2d(source, tf.transpose(weights, [0, 1, 3, 2]), strides, layer.padding)
    return tf.nn.conv2d(source, weights, strides, layer.padding)


def _bent(curve: Conv, source: Tensor) -> Tensor:
    """In one pass each way. TensorFlow's own ops would take twelve, and twice as long as the convolutions."""

    def run(loop: Callable[..., None], *tensors: Tensor) -> Tensor:
        assert curve.knees is not None
        result = tf.numpy_function(partial(along_rows, loop, curve.knees, bends(curve)), tensors, tf.float32, False)
        return tf.ensure_shape(result, source.shape)

    def bend(values: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        return run(curve_sums, values), partial(run, curve_gradients, values)

    return tf.custom_gradient(bend)(source)


def activate(activation: Activation | None, values: Tensor) -> Tensor:
    if activation is None:
        return values
    match activation.kind:
        case "leaky":
            return tf.nn.leaky_relu(values, activation.slope)
        case "relu":
            return tf.nn.relu(values)
        case "relu6":
            return tf.nn.relu6(values)
        case "silu":
            return values * tf.sigmoid(values)
        case "mish":
            return values * tf.tanh(tf.nn.softplus(values))
        case "hardswish":
            return values * tf.nn.relu6(values + 3) / 6
        case _:
            assert_never(activation.kind)


def before_activation(layer: Layer, sources: Sequence[Tensor]) -> Tensor:
    source = sources[0]
    match layer:
        case Conv(kind="curve"):
            return _bent(layer, source)
        case Conv():
            return tf.nn.bias_add(convolve(layer, source, layer.weights), layer.bias_or_zeros)
        case Add():
            return tf.add(source, sources[1])
        case Concat():
            return tf.concat(sources, axis=3)
        case Upsample():
            return tf.raw_ops.ResizeNearestNeighbor(images=source, size=tf.shape(source)[1:3] * layer.factor)
        case Pool():
            pool = tf.nn.max_pool2d if layer.kind == "max" else tf.nn.avg_pool2d
            return pool(source, layer.size, layer.stride, layer.padding)
        case Pad():
            return tf.pad(source, [(0, 0), layer.rows, layer.columns, (0, 0)])
        case Reshape():
            return tf.reshape(source, [-1, *(1, 1, *layer.shape)[-3:]])
        case Input() | Activate():
            return tf.identity(source)
        case _:
            assert_never(layer)


def run_layer(layer: Layer, sources: Sequence[Tensor]) -> Tensor:
    return activate(layer.activation, before_activation(layer, sources))


def with_resident_weights(layer: Layer) -> Layer:
    """For `run_layer` alone: the weights become a tensor once, and are not copied at every call or trace."""
    return replace(layer, weights=tf.constant(layer.weights)) if isinstance(layer, Conv) else layer


def resident(graph: Graph) -> Graph:
    return graph.replacing(map(with_resident_weights, graph.layers))
