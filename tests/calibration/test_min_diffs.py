import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from support.models import conv, head, net
from support.reference import parse
from yolo2dpu.calibration.min_diffs import calibrate, position_of
from yolo2dpu.network.graph import Activation, Graph, Input, PiecewiseLinear, Shape, new_conv
from yolo2dpu.network.sums import Sums


def plain_errors(values, first):
    """The squared error of rounding at the position `first` and at each of the next four."""
    steps = 2.0 ** -np.arange(first, first + 5)
    return np.array(
        [np.square(np.clip(np.floor(values / step + 0.5), -128, 127) * step - values).sum() for step in steps]
    )


@given(st.integers(0, 2**32 - 1), st.integers(1, 40), st.sampled_from([None, "relu", "relu6", "leaky"]))
def test_the_fused_pass_agrees_with_a_plain_one(seed, channels, kind):
    random = np.random.default_rng(seed)
    values = np.rint(random.standard_t(3, (2, 5, 7, channels)) * 300).astype("f")
    bias = random.normal(0, 50, channels)
    slope = 26 / 256 if kind == "leaky" else 0.0
    real = (values + bias) / 64
    if kind:
        real = np.minimum(np.where(real < 0, real * slope, real), 6 if kind == "relu6" else np.inf)
    sums = Sums(values, 6, bias, Activation(kind, "", slope) if kind else None)
    assert sums.extremes() == pytest.approx((real.min(), real.max()))
    np.testing.assert_allclose(sums.rounding_errors(2) / 4**2, plain_errors(real, 2), rtol=1e-3)


@pytest.mark.parametrize(
    ("values", "position"), [([255 / 256], 7), ([1.0], 6), ([-1.0], 7), ([0.0], 127), ([255.0], -1)]
)
def test_non_overflow_at_its_edges(values, position):
    assert position_of(np.array(values), "non-overflow") == position


def test_min_diffs_clips_an_outlier():
    values = np.append(np.random.default_rng(0).normal(0, 0.1, 200_000), 2.1)
    assert position_of(values, "min-diffs") > position_of(values, "non-overflow")


def test_a_tie_goes_to_the_smaller_position():
    assert position_of(np.array([0.25, 0.5]), "min-diffs") == 7


@pytest.mark.parametrize(("peaks", "position"), [([1, 0.4, 0.4], 8), ([0.4, 1], 6), ([0.2, 0.2, 0.4, 1], 9)])
def test_the_most_frequent_position_wins(model_of, peaks, position):
    graph = model_of(net(conv(2), head())).graph
    assert calibrate(graph, [np.full((1, 32, 32, 3), peak, "f") for peak in peaks]).outputs["input_1"] == position


@pytest.mark.parametrize("weight", [0, 1e-36])
def test_a_dead_convolution_before_a_piecewise_activation_gets_the_position_of_its_breakpoints(weight):
    dead = new_conv("dead", "image", np.full((1, 1, 3, 1), weight, "f"), None)
    breakpoints = np.array([[-5], [-1], [0], [1]], "f")
    slopes = np.array([[-0.1], [0.3], [0.7], [1]], "f")
    curve = PiecewiseLinear(name="curve", inputs=(dead.name,), breakpoints=breakpoints, slopes=slopes)
    graph = Graph((Input(name="image", shape=Shape(2, 2, 3)), dead, curve), ("curve",))
    outputs = calibrate(graph, [np.ones((1, 2, 2, 3), "f")]).outputs
    assert (outputs[dead.name], outputs["curve"]) == (4, 10)


@pytest.mark.parametrize("name", ["miniresnet_dnndk31", "cfgflow_vai1x", "mnist_vai12_b"])
def test_every_parameter_gets_the_position_that_the_vendor_gave_it(data, name):
    nodes = {node.name: node for node in parse((data / "vendor" / name / "quantize_eval_model.pb").read_bytes()).node}
    points = [node for node in nodes.values() if node.name.endswith("/wquant")]
    ours = [position_of(tf.make_ndarray(nodes[node.input[0]].attr["value"].tensor), "min-diffs") for node in points]
    assert points
    assert ours == [node.attr["quantize_pos"].i for node in points]
