from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from support.graphs import Builder
from support.models import conv, head, net
from support.reference import run_deploy, run_tensorflow
from yolo2dpu.calibration.piecewise import with_fitted_activations
from yolo2dpu.calibration.sensitivity.head_error import HoldoutError
from yolo2dpu.dpu.verification import noise
from yolo2dpu.network.differentiable import run_layer
from yolo2dpu.network.formats.onnx.writer import write_onnx
from yolo2dpu.network.formats.tensorflow.deploy import write_deploy
from yolo2dpu.network.formats.tensorflow.graph_def_writer import write_graph_def
from yolo2dpu.network.graph import Activate, Activation, Graph, Input, Shape
from yolo2dpu.network.model import Model
from yolo2dpu.network.rewrites.piecewise import SMOOTH_FUNCTIONS, with_piecewise_activations
from yolo2dpu.network.rewrites.spelling_out import spelled_out
from yolo2dpu.network.runner import runner
from yolo2dpu.network.simulator import Simulator

X = np.linspace(-20, 20, 801, dtype="f").reshape(1, 1, -1, 1)
FORMULAS = {
    "silu": X / (1 + np.exp(-X)),
    "mish": X * np.tanh(np.log1p(np.exp(X))),
    "hardswish": X * np.clip(X + 3, 0, 6) / 6,
}


def smooth_graph(kind):
    layer = Activate(name="y", inputs=("x",), activation=Activation(kind, "y"))
    return Graph((Input(name="x", shape=Shape(*X.shape[1:])), layer), ("y",))


def piecewise_graph(kind):
    return with_piecewise_activations(Model(smooth_graph(kind))).graph


def results_of_exports(graph, inputs):
    """The graph's one output as ONNX Runtime and TensorFlow compute it from the exported files."""
    (name,) = graph.outputs
    feed = {graph.input.name: inputs}
    (from_onnx,) = onnxruntime.InferenceSession(write_onnx(graph)).run(None, feed)
    (from_tensorflow,) = run_tensorflow(write_graph_def(graph), feed, [spelled_out(graph)[name].output_node])
    return from_onnx, from_tensorflow


@pytest.mark.parametrize("kind", SMOOTH_FUNCTIONS)
def test_a_smooth_activation_follows_its_formula_here_and_in_every_export(kind):
    graph = smooth_graph(kind)
    for found in runner(graph)(X)[0], *results_of_exports(graph, X):
        np.testing.assert_allclose(found, FORMULAS[kind], atol=1e-5)


@pytest.mark.parametrize(("kind", "furthest"), [("silu", 0.11), ("mish", 0.08), ("hardswish", 0.17)])
def test_the_pieces_are_near_the_smooth_activation_before_they_are_fitted(kind, furthest):
    (found,) = runner(piecewise_graph(kind))(X)
    assert 0.01 < np.abs(found - FORMULAS[kind]).max() < furthest


@pytest.mark.parametrize("kind", SMOOTH_FUNCTIONS)
def test_the_pieces_are_the_same_in_every_export(kind):
    graph = piecewise_graph(kind)
    (ours,) = runner(graph)(X)
    for found in results_of_exports(graph, X):
        np.testing.assert_allclose(found, ours, atol=1e-5)


def test_a_longer_filter_gets_more_pieces_and_they_fit_better(model_of):
    model = model_of(net(*(conv(filters, 3, activation="swish") for filters in (24, 48, 8)), head()))
    layers = with_piecewise_activations(model).graph.piecewise
    assert [len(layer.breakpoints) for layer in layers] == [4, 6, 8]
    ramps = [np.maximum(X.reshape(-1, 1) - layer.breakpoints[:, 0], 0) @ layer.slope_deltas[:, 0] for layer in layers]
    four, six, eight = (np.square(found - FORMULAS["silu"].ravel()).mean() for found in ramps)
    assert four > 1.2 * six > 1.2**2 * eight


def test_an_offset_raises_the_whole_function_in_every_export():
    graph = piecewise_graph("silu")
    raised = graph.replacing(replace(layer, offsets=np.full(1, 3, "f")) for layer in graph.piecewise)
    (before,) = runner(graph)(X)
    for found in runner(raised)(X)[0], raised.walk(run_layer, X)[0], *results_of_exports(raised, X):
        np.testing.assert_allclose(found, before + 3, atol=1e-5)


def test_int8_pieces_are_the_same_spelled_out_in_plain_layers():
    build = Builder((6, 9, 5))
    name = build.piecewise(build.conv("image", 17, (3, 3)), with_offsets=True)
    graph = build.graph(name)
    inputs = noise(graph)[None] / np.float32(16)
    (ours,) = Simulator(graph)(inputs)
    assert len(np.unique(ours.integers)) > 50
    np.testing.assert_array_equal(run_deploy(write_deploy(graph), inputs[0])[name], ours.integers[0])
    for found in results_of_exports(graph, inputs):
        np.testing.assert_array_equal(found, ours.real())


@pytest.mark.parametrize("kinds", [("silu", "mish"), ("hardswish", "hardswish")])
def test_fitting_each_channels_pieces_leaves_less_error_on_other_images(model_of, images, other_images, kinds):
    model = model_of(net(conv(16, 3, 2, "swish"), conv(16, 3, activation="swish"), head()))
    activated = [layer for layer in model.graph.convs if layer.activation]
    layers = [
        replace(layer, activation=Activation(kind, layer.name)) for layer, kind in zip(activated, kinds, strict=True)
    ]
    model = model.with_graph(model.graph.replacing(layers))
    error = HoldoutError(model, other_images)
    fitted = with_fitted_activations(model, images[:8], 0)
    assert error(fitted.graph) < 0.4 * error(with_piecewise_activations(model).graph)
