from dataclasses import replace

import numpy as np
import pytest

from support.graphs import Builder
from support.models import conv, head, net, route
from yolo2dpu.calibration.min_diffs import calibrate
from yolo2dpu.calibration.positions import Positions, apply_rules, round_to_nearest
from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.network.graph import Attention, Graph, Input, Shape, new_conv
from yolo2dpu.network.simulator import Simulator

FIRST = "conv2d_1/convolution"  # reads the input at position 6, and has its result at 4
THIRD = "conv2d_3/convolution"  # reads and makes tensors at position 4


@pytest.fixture(scope="module")
def wild(model, images):
    """Positions for `model` that break every rule."""
    found = calibrate(model.graph, [images[:2]])
    outputs = dict.fromkeys(found.outputs, 4) | {"input_1": 6, "concatenate_1/concat": 3, "concatenate_2/concat": 2}
    return Positions(outputs, found.weights | {FIRST: 30, THIRD: -5}, dict.fromkeys(found.biases, 40))


def test_a_pad_takes_the_position_of_its_producer(model, wild):
    assert apply_rules(model.graph, wild).outputs["zero_padding2d_1/Pad"] == 6


def test_the_coarsest_concat_sets_the_position_through_pools_and_upsampling(model, wild):
    outputs = apply_rules(model.graph, wild).outputs
    assert outputs["conv2d_6/convolution"] == 2
    assert outputs["conv2d_7/convolution"] == 2


def test_weights_move_to_keep_the_output_shift_in_range(model, wild):
    weights = apply_rules(model.graph, wild).weights
    assert weights[FIRST] == 14
    assert weights[THIRD] == 0


def test_a_bias_is_never_finer_than_its_sums(model, wild):
    biases = apply_rules(model.graph, wild).biases
    assert biases[FIRST] == 20
    assert biases[THIRD] == 4


def test_a_bias_is_never_shifted_left_by_more_than_16(model, wild):
    coarse = replace(wild, biases=dict.fromkeys(wild.biases, -40))
    assert apply_rules(model.graph, coarse).biases[FIRST] == 4


def test_a_relu6_is_never_tied_to_a_position_at_which_the_dpu_would_cap_it_above_6(model_of, images):
    graph = model_of(net(conv(4, activation="relu6"), conv(4), route(-1, -2), head())).graph
    found = calibrate(graph, [images[:2]])
    outputs = apply_rules(graph, replace(found, outputs=found.outputs | {"concatenate_1/concat": 1})).outputs
    assert outputs[FIRST] == 4
    assert outputs["concatenate_1/concat"] == 4


def test_an_attention_is_no_finer_than_its_values_can_be_shifted():
    build = Builder((2, 2, 3))
    first = build.attention("image", "image", "image")
    second = build.attention(first, first, first)
    graph = build.graph(second)
    wanted = Positions({"image": 2, first: 127, second: 127}, {}, {})
    assert apply_rules(graph, wanted).outputs == {"image": 2, first: 9, second: 16}


def test_a_calibrated_attention_is_near_its_float_self(images):
    layers = (
        Input(name="image", shape=Shape(9, 8, 3)),
        new_conv("keys", "image", np.random.default_rng(0).normal(0, 3, (1, 1, 3, 3)).astype("f"), None),
        Attention(name="attention", inputs=("image", "keys/convolution", "image")),
    )
    graph = Graph(layers, ("attention",))
    corners = images[:2, :9, :8]
    (found,) = Simulator(round_to_nearest(graph, calibrate(graph, [corners])))(corners)
    pixels = as_float(corners).reshape(2, -1, 3)
    weights = np.exp(pixels @ (pixels @ layers[1].weights[0, 0]).mT)
    wanted = weights / weights.sum(axis=2, keepdims=True) @ pixels
    np.testing.assert_allclose(found.real().reshape(wanted.shape), wanted, rtol=0.08)
