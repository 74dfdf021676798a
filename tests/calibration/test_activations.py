from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from support.graphs import Builder
from support.models import conv, head, net, pictures, read, shortcut, write_model
from support.reference import run_deploy, run_tensorflow
from yolo2dpu.calibration.piecewise import with_fitted_activations
from yolo2dpu.calibration.recipe import Feed, Recipe
from yolo2dpu.calibration.sensitivity.head_error import HoldoutError
from yolo2dpu.dpu.verification import noise
from yolo2dpu.network.formats.onnx.writer import write_onnx
from yolo2dpu.network.formats.tensorflow.deploy import write_deploy
from yolo2dpu.network.formats.tensorflow.stock_writer import write_stock
from yolo2dpu.network.graph import Activate, Activation, Graph, Input, Shape
from yolo2dpu.network.model import Model
from yolo2dpu.network.rewrites.piecewise import APPROXIMATIONS, with_piecewise_activations
from yolo2dpu.network.rewrites.spelling_out import spelled_out
from yolo2dpu.network.runner import runner
from yolo2dpu.network.simulator import Simulator

X = np.linspace(-20, 20, 801, dtype="f").reshape(1, 1, -1, 1)
FORMULAS = {
    "silu": X / (1 + np.exp(-X)),
    "mish": X * np.tanh(np.log1p(np.exp(X))),
    "hardswish": X * np.clip(X + 3, 0, 6) / 6,
}


def every_way(graph, images):
    (name,) = graph.outputs
    (onnx,) = onnxruntime.InferenceSession(write_onnx(graph)).run(None, {graph.input.name: images})
    return onnx, run_tensorflow(write_stock(graph), {graph.input.name: images}, [spelled_out(graph)[name].output_node])[
        0
    ]


@pytest.mark.parametrize("kind", APPROXIMATIONS)
def test_each_activation_and_its_curve_in_every_file(kind):
    layer = Activate(name="y", inputs=("x",), activation=Activation(kind, "y"))
    graph = Graph((Input(name="x", shape=Shape(*X.shape[1:])), layer), ("y",))
    curved = with_piecewise_activations(Model(graph)).graph
    (straight,) = runner(curved)(X)
    assert 0.01 < np.abs(straight - FORMULAS[kind]).max() < 0.15
    for found in runner(graph)(X)[0], *every_way(graph, X):
        np.testing.assert_allclose(found, FORMULAS[kind], atol=1e-5)
    for found in every_way(curved, X):
        np.testing.assert_allclose(found, straight, atol=1e-5)


def test_an_int8_curve_is_the_same_spelled_out_in_plain_layers():
    build = Builder((6, 9, 5))
    graph = build.graph(name := build.piecewise(build.conv("image", 17, (3, 3))))
    images = noise(graph)[None] / np.float32(16)
    (ours,) = Simulator(graph)(images)
    np.testing.assert_array_equal(run_deploy(write_deploy(graph), images[0])[name], ours.integers[0])
    for found in every_way(graph, images):
        np.testing.assert_array_equal(found, ours.real())
    assert len(np.unique(ours.integers)) > 50


def test_refinement_keeps_the_knees_in_range_and_beats_min_diffs(tmp_path):
    layers = conv(16, 3, 2, "swish"), conv(16, 3, activation="mish", groups=16), conv(16), shortcut(-3, "mish")
    model, images = read(write_model(tmp_path, net(*layers, head()))), pictures(24, (32, 32, 3))
    judge = HoldoutError(model, pictures(8, (32, 32, 3), seed=1))
    plain, refined = (replace(Recipe(), refine=refine).run(model, Feed([images], 1)).graph for refine in (False, True))
    assert judge(refined) < 0.6 * judge(plain)
    for layer in refined.piecewise:
        steps = layer.breakpoints * 2.0 ** refined.position(layer.inputs[0])
        assert not (steps % 2).any() and steps.min() >= -128 and np.median(steps[0]) < -64


def test_fitting_each_channels_curve_leaves_less_error_on_other_pictures(tmp_path):
    model = read(write_model(tmp_path, net(conv(16, 3, 2, "swish"), conv(16, 3, activation="mish"), head())))
    judge, fitted = (
        HoldoutError(model, pictures(8, (32, 32, 3), seed=1)),
        with_fitted_activations(model, pictures(8, (32, 32, 3)), 0),
    )
    assert judge(fitted.graph) < 0.4 * judge(with_piecewise_activations(model).graph)
