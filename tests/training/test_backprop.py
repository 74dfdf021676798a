"""Our own forward and backward passes, against TensorFlow's."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from support.attention_models import attention_model
from support.models import everything, read, write_model
from yolo2dpu.network.differentiable import ConvTensors, FloatLayers
from yolo2dpu.network.graph import (
    Activate,
    Activation,
    ChannelSlice,
    Graph,
    Input,
    Pad,
    PiecewiseLinear,
    Pool,
    Reshape,
    Shape,
    Upsample,
    new_conv,
)
from yolo2dpu.training.backprop.network import Backpropagation, Filters
from yolo2dpu.training.backprop.on_gpu import TensorFlowBackpropagation

CHANNELS = 4


def assert_matches_tensorflow(graph, unfrozen):
    random = np.random.default_rng(0)
    image = random.random(graph.input.shape, np.float32)
    of_outputs = [random.standard_normal(graph.shapes[name], np.float32) for name in graph.outputs]
    outputs, backward = Backpropagation(graph, unfrozen).run(
        image, {name: Filters.of(graph[name]) for name in unfrozen}
    )
    gradients = backward(of_outputs)

    tensors = {
        name: ConvTensors(*map(tf.Variable, (graph[name].weights, graph[name].bias_or_zeros))) for name in unfrozen
    }
    with tf.GradientTape() as tape:
        true_outputs = graph.walk(FloatLayers(tensors).run, image[None])
    true_gradients = tape.gradient(true_outputs, tensors, [tf.constant(each[None]) for each in of_outputs])

    assert gradients.keys() == true_gradients.keys()
    ordered = [gradients[name] for name in unfrozen], [true_gradients[name] for name in unfrozen]
    for ours, true in zip(*map(tf.nest.flatten, zip((outputs, true_outputs), ordered, strict=True)), strict=True):
        true = true.numpy().ravel()
        assert np.any(true)
        np.testing.assert_allclose(ours.ravel(), true, atol=2e-4 * np.abs(true).max())


def conv(name, source, size=(1, 1), kind="conv", **fields):
    random = np.random.default_rng(0)
    shape = *size, 1 if kind == "depthwise" else CHANNELS, CHANNELS
    layer = new_conv(name, source, 3 * random.standard_normal(shape, np.float32), random.standard_normal(CHANNELS, "f"))
    return replace(layer, name=name, kind=kind, **fields)


def after_a_convolution(layer, height=9, width=12):
    """A graph that ends in `layer`, which reads "first", and the names of its convolutions."""
    image = Input(name="image", shape=Shape(height, width, CHANNELS))
    graph = Graph((image, conv("first", "image"), layer), (layer.name,))
    return graph, [each.name for each in graph.convs]


WINDOWS = [
    ((3, 3), (1, 1), "SAME"),
    ((3, 3), (2, 2), "SAME"),
    ((3, 3), (2, 2), "VALID"),
    ((2, 2), (1, 1), "SAME"),
    ((1, 1), (2, 2), "SAME"),
    ((6, 5), (4, 4), "VALID"),
    ((7, 7), (1, 1), "SAME"),
]


@pytest.mark.parametrize(("size", "stride", "padding"), WINDOWS)
@pytest.mark.parametrize("kind", ["conv", "depthwise"])
def test_a_convolution(kind, size, stride, padding):
    assert_matches_tensorflow(*after_a_convolution(conv("last", "first", size, kind, stride=stride, padding=padding)))


def test_a_convolution_that_is_unfolded_in_parts():
    assert_matches_tensorflow(*after_a_convolution(conv("last", "first", (3, 3)), height=70, width=80))


@pytest.mark.parametrize(("size", "stride", "padding"), [*WINDOWS, ((2, 3), (1, 2), "SAME")])
@pytest.mark.parametrize("kind", ["max", "average"])
def test_a_pool(kind, size, stride, padding):
    pool = Pool(name="last", inputs=("first",), kind=kind, size=size, stride=stride, padding=padding)
    assert_matches_tensorflow(*after_a_convolution(pool))


@pytest.mark.parametrize("kind", ["relu", "relu6", "leaky", "silu", "mish", "hardswish"])
def test_an_activation(kind):
    activation = Activation(kind, "node", 0.1 if kind == "leaky" else 0)
    assert_matches_tensorflow(*after_a_convolution(conv("last", "first", activation=activation)))


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        (Activate, {"activation": Activation("relu", "node")}),
        (ChannelSlice, {"channels": (3, 1, 1)}),
        (Pad, {"rows": (1, 0), "columns": (2, 3)}),
        (Reshape, {"shape": (6, 9, 8)}),
        (Upsample, {"factor": (2, 3)}),
        (PiecewiseLinear, {"breakpoints": np.float32([[-2] * 4, [1] * 4]), "slopes": np.float32([[-1] * 4, [2] * 4])}),
    ],
)
def test_a_layer_with_nothing_to_learn(kind, fields):
    assert_matches_tensorflow(*after_a_convolution(kind(name="last", inputs=("first",), **fields)))


def test_a_network_with_routes_and_shortcuts_in_which_some_layers_are_frozen(tmp_path):
    graph = read(write_model(tmp_path, everything())).graph
    assert_matches_tensorflow(graph, [each.name for each in graph.convs[1::2]])


def test_a_network_with_attention_and_a_transposed_convolution():
    graph = attention_model(masks=True).graph
    assert_matches_tensorflow(graph, [graph.convs[0].name])


@pytest.mark.parametrize("on_gpu", [False, True])
def test_sums_are_rounded_by_their_channels_spread_and_gradients_pass_straight_through(on_gpu):
    bias = np.float32([0, 100, 0, -1])
    gains = np.float32([1, 20, 0, 3])  # the third channel is constant
    layer = conv("only", "image", activation=Activation("relu", "node"))
    layer = replace(layer, weights=np.diag(gains)[None, None], bias=bias)
    graph = Graph((Input(name="image", shape=Shape(9, 12, CHANNELS)), layer), ("only",))
    network = TensorFlowBackpropagation(graph, 0.5) if on_gpu else Backpropagation(graph, ["only"], 0.5)
    image = np.random.default_rng(0).random(graph.input.shape, np.float32)
    (output,), backward = network.run(image, {"only": Filters.of(layer)})

    steps = image.std(axis=(0, 1)) / 2
    expected = np.maximum(np.rint(image / steps) * steps * gains + bias, 0)
    np.testing.assert_allclose(output, expected, atol=1e-4)
    gradients = backward([np.ones_like(output)])["only"]
    np.testing.assert_allclose(gradients.weights, np.einsum("yxi,yxo->io", image, expected > 0), rtol=1e-4)
