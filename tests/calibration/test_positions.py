from dataclasses import replace

import pytest

from support.models import conv, head, net, route
from yolo2dpu.calibration.min_diffs import calibrate
from yolo2dpu.calibration.positions import Positions, apply_rules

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
