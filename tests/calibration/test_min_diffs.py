from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from support.models import conv, everything, head, net, pictures, read, route, write_model
from support.reference import parse
from yolo2dpu.calibration.min_diffs import calibrate, position_of
from yolo2dpu.calibration.positions import Positions, apply_rules
from yolo2dpu.network.graph import Activation
from yolo2dpu.network.sums import Sums


def plain_errors(values, first):
    steps = 2.0 ** -np.arange(first, first + 5)
    return np.array(
        [np.square(np.clip(np.floor(values / step + 0.5), -128, 127) * step - values).sum() for step in steps]
    )


@given(st.integers(0, 2**32 - 1), st.integers(1, 40), st.sampled_from([None, "relu", "relu6", "leaky"]))
def test_the_fused_pass_agrees_with_a_plain_one(seed, channels, kind):
    random = np.random.default_rng(seed)
    values, bias = (
        np.rint(random.standard_t(3, (2, 5, 7, channels)) * 300).astype("f"),
        random.normal(0, 50, channels),
    )
    slope = 26 / 256 if kind == "leaky" else 0.0
    real = (values + bias) / 64
    real = np.minimum(np.where(real < 0, real * slope, real), 6 if kind == "relu6" else np.inf) if kind else real
    sums = Sums(values, 6, bias, kind and Activation(kind, "", slope))
    assert sums.extremes() == pytest.approx((real.min(), real.max()))
    np.testing.assert_allclose(sums.rounding_errors(2) / 4**2, plain_errors(real, 2), rtol=1e-3)


@pytest.mark.parametrize(
    ("values", "position"), [([255 / 256], 7), ([1.0], 6), ([-1.0], 7), ([0.0], 127), ([255.0], -1)]
)
def test_non_overflow_at_its_edges(values, position):
    assert position_of(np.array(values), "non-overflow") == position


def test_min_diffs_clips_an_outlier_and_a_tie_goes_to_the_smaller_position():
    bulk = np.random.default_rng(0).normal(0, 0.1, 200_000)
    assert position_of(np.append(bulk, 2.1), "min-diffs") > position_of(np.append(bulk, 2.1), "non-overflow")
    assert position_of(np.array([0.25, 0.5]), "min-diffs") == 7


@pytest.mark.parametrize(("peaks", "position"), [([1, 0.4, 0.4], 8), ([0.4, 1], 6), ([0.2, 0.2, 0.4, 1], 9)])
def test_the_most_frequent_position_wins(tmp_path, peaks, position):
    graph = read(write_model(tmp_path, net(conv(2), head()))).graph
    assert calibrate(graph, [np.full((1, 32, 32, 3), peak, "f") for peak in peaks]).outputs["input_1"] == position


def test_a_relu6_is_never_tied_to_a_position_at_which_the_dpu_would_cap_it_above_6(tmp_path):
    graph = read(write_model(tmp_path, net(conv(4, activation="relu6"), conv(4), route(-1, -2), head()))).graph
    found = calibrate(graph, [pictures(2, graph.input.shape)])
    ruled = apply_rules(graph, replace(found, outputs=found.outputs | {"concatenate_1/concat": 1}))
    assert ruled.outputs["conv2d_1/convolution"] == ruled.outputs["concatenate_1/concat"] == 4


def test_tied_tensors_and_shift_rules(tmp_path):
    graph = read(write_model(tmp_path, everything())).graph
    found = calibrate(graph, [pictures(2, graph.input.shape)])
    outputs = dict.fromkeys(found.outputs, 4) | {"input_1": 6, "concatenate_1/concat": 3, "concatenate_2/concat": 2}
    wild = Positions(
        outputs,
        found.weights | {"conv2d_1/convolution": 30, "conv2d_3/convolution": -5},
        dict.fromkeys(found.biases, 40),
    )
    ruled = apply_rules(graph, wild)
    assert ruled.outputs["zero_padding2d_1/Pad"] == 6  # the producer's
    assert (
        ruled.outputs["conv2d_6/convolution"] == ruled.outputs["conv2d_7/convolution"] == 2
    )  # through pools and the resize
    assert (ruled.weights["conv2d_1/convolution"], ruled.weights["conv2d_3/convolution"]) == (14, 0)
    assert (ruled.biases["conv2d_1/convolution"], ruled.biases["conv2d_3/convolution"]) == (20, 4)  # no shift right
    assert (
        apply_rules(graph, replace(wild, biases=dict.fromkeys(found.biases, -40))).biases["conv2d_1/convolution"] == 4
    )


@pytest.mark.parametrize("name", ["miniresnet_dnndk31", "cfgflow_vai1x", "mnist_vai12_b"])
def test_every_parameter_position_of_the_vendors(data, name):
    nodes = {node.name: node for node in parse((data / "vendor" / name / "quantize_eval_model.pb").read_bytes()).node}
    points = [node for node in nodes.values() if node.name.endswith("/wquant")]
    ours = [position_of(tf.make_ndarray(nodes[node.input[0]].attr["value"].tensor), "min-diffs") for node in points]
    assert ours == [node.attr["quantize_pos"].i for node in points] and ours
