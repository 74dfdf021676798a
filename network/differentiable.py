"""Float execution in TensorFlow's ops, for code that needs gradients or the values inside a network.

For a network's outputs alone, use `runner`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, assert_never

from yolo2dpu.board.model.codings import ArrayOps
from yolo2dpu.network.graph import (
    Activate,
    Activation,
    Add,
    Attention,
    ChannelSlice,
    Concat,
    Conv,
    DepthToSpace,
    Input,
    Layer,
    Pad,
    PiecewiseLinear,
    Pool,
    Reshape,
    Upsample,
)
from yolo2dpu.network.lazy_tensorflow import silenced, tf
from yolo2dpu.network.loops import piecewise_linear, piecewise_linear_gradient

Tensor = Any  # TensorFlow ships no type information


class TensorFlowOps(ArrayOps):
    """The array functions of the box codings, for tensors. Each does what `ArrayOps` says of it."""

    def exp(self, values: Tensor) -> Tensor:
        return tf.exp(values)

    def sigmoid(self, values: Tensor) -> Tensor:
        return tf.sigmoid(values)

    def log_sigmoid(self, values: Tensor) -> Tensor:
        return tf.math.log_sigmoid(values)

    def softmax_mean(self, logits: Tensor) -> Tensor:
        return tf.reduce_sum(tf.nn.softmax(logits) * tf.range(logits.shape[-1], dtype=tf.float32), -1)

    def minimum(self, values: Tensor, highest: float) -> Tensor:
        return tf.minimum(values, highest)

    def maximum(self, values: Tensor, lowest: float) -> Tensor:
        return tf.maximum(values, lowest)

    def concat(self, parts: Sequence[Tensor]) -> Tensor:
        return tf.concat(parts, -1)

    def reshape(self, values: Tensor, shape: Sequence[int]) -> Tensor:
        return tf.reshape(values, shape)


TENSORFLOW = TensorFlowOps()


class ConvTensors(NamedTuple):
    """The weights and bias to run a convolution with, in place of the arrays that it holds."""

    weights: Tensor
    bias: Tensor


class FloatLayers:
    """Runs layers in float. A convolution that is named in `tensors` is run with those, and not with its own arrays."""

    def __init__(self, tensors: dict[str, ConvTensors]) -> None:
        self._tensors = tensors

    @classmethod
    def with_constants(cls, layers: Iterable[Layer]) -> "FloatLayers":
        """Turn the weights of `layers` into tensors once, so that they are not copied at every call or trace."""
        convs = [layer for layer in layers if isinstance(layer, Conv)]
        return cls({conv.name: ConvTensors(tf.constant(conv.weights), conv.bias_or_zeros) for conv in convs})

    def run(self, layer: Layer, sources: Sequence[Tensor]) -> Tensor:
        """A layer's result for its inputs. It is a step for `Graph.walk`."""
        return activate(layer.activation, self.before_activation(layer, sources))

    def before_activation(self, layer: Layer, sources: Sequence[Tensor]) -> Tensor:
        """A layer's result for its inputs, without its activation."""
        source = sources[0]
        match layer:
            case Conv():
                weights, bias = self._tensors.get(layer.name) or ConvTensors(layer.weights, layer.bias_or_zeros)
                return tf.nn.bias_add(convolve(layer, source, weights), bias)
            case PiecewiseLinear():
                return _piecewise(layer, source)
            case ChannelSlice():
                return tf.gather(source, layer.channels, axis=3)
            case Add():
                return tf.add(source, sources[1])
            case Concat():
                return tf.concat(sources, axis=3)
            case Upsample():
                return tf.raw_ops.ResizeNearestNeighbor(images=source, size=tf.shape(source)[1:3] * layer.factor)
            case DepthToSpace():
                return tf.nn.depth_to_space(tf.concat(sources, axis=3), layer.factor)
            case Attention():
                return attend(*sources)
            case Pool():
                pool = tf.nn.max_pool2d if layer.kind == "max" else tf.nn.avg_pool2d
                return pool(source, layer.size, layer.stride, layer.padding)
            case Pad():
                return tf.pad(source, [(0, 0), layer.rows, layer.columns, (0, 0)])
            case Reshape():
                return tf.reshape(source, [-1, *layer.held_as])
            case Input() | Activate():
                return tf.identity(source)
            case _:
                assert_never(layer)


@contextmanager
def single_threaded(
    function: Callable[..., Any], signature: Sequence[Any], layers: Iterable[Layer]
) -> Iterator[Callable[..., Any]]:
    """Compile a function of tensors with those specs into one of arrays, which works in the thread that calls it.

    TensorFlow's own threads would cut a sum into parts, so that its rounding depended on their number. The function's
    first argument is a `FloatLayers` for `layers`. Their weights are variables, as constants would be held four times.
    """
    convs = [layer for layer in layers if isinstance(layer, Conv)]
    with tf.Graph().as_default() as graph, tf.device("CPU"):
        fed = {tf.compat.v1.placeholder(tf.float32, conv.weights.shape): conv for conv in convs}
        tensors = {conv.name: ConvTensors(tf.Variable(value), conv.bias_or_zeros) for value, conv in fed.items()}
        initializers = [each.weights.initializer for each in tensors.values()]
        inputs = [tf.compat.v1.placeholder(spec.dtype, spec.shape) for spec in signature]
        outputs = function(FloatLayers(tensors), *inputs)
    config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=-1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True  # it takes longer than it saves
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    with silenced():
        session = tf.compat.v1.Session(graph=graph, config=config)
    try:
        session.run(initializers, {value: conv.weights for value, conv in fed.items()})
        yield lambda *arrays: session.run(outputs, dict(zip(inputs, arrays, strict=True)))
    finally:
        session.close()


def run_layer(layer: Layer, sources: Sequence[Tensor]) -> Tensor:
    """A layer's result for its inputs, with its own weights. For many runs, `FloatLayers.with_constants` is quicker."""
    return FloatLayers({}).run(layer, sources)


def convolve(layer: Conv, source: Tensor, weights: Tensor) -> Tensor:
    """Convolve `source` with `weights`, by the layer's kind, stride and padding. No bias is added."""
    strides = [1, *layer.stride, 1]
    if layer.per_channel:
        return tf.nn.depthwise_conv2d(source, tf.transpose(weights, [0, 1, 3, 2]), strides, layer.padding)
    return tf.nn.conv2d(source, weights, strides, layer.padding)


def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """One head of self-attention among the pixels of each image, as `Attention` defines it."""

    def by_pixel(tensor: Tensor) -> Tensor:
        """A tensor as [images, pixels, channels]."""
        return tf.reshape(tensor, [tf.shape(tensor)[0], -1, tensor.shape[3]])

    scores = tf.matmul(by_pixel(queries), by_pixel(keys), transpose_b=True)
    attended = tf.matmul(tf.nn.softmax(scores), by_pixel(values))
    return tf.ensure_shape(tf.reshape(attended, tf.shape(values)), values.shape)


def activate(activation: Activation | None, values: Tensor) -> Tensor:
    """Apply an activation to `values`, if there is one."""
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


def _piecewise(layer: PiecewiseLinear, source: Tensor) -> Tensor:
    """Apply a piecewise-linear activation by our compiled loops, in one pass forward and one backward.

    TensorFlow's own ops would take twelve passes, and twice as long as the convolutions.
    """

    def call(loop: Callable[..., Any], *tensors: Tensor) -> Tensor:
        """Run one of the compiled loops on tensors, with the layer's pieces."""
        function = partial(loop, layer.breakpoints, layer.slope_deltas)
        return tf.ensure_shape(tf.numpy_function(function, tensors, tf.float32, stateful=False), source.shape)

    def with_gradient(values: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """The activation's result, and the function from that result's gradient to the gradient of `values`."""
        return call(piecewise_linear, values), partial(call, piecewise_linear_gradient, values)

    pieces = tf.custom_gradient(with_gradient)(source)
    return pieces if layer.offsets is None else tf.nn.bias_add(pieces, layer.offsets)
