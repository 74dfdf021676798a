"""The simulator, against a slow reference, stock TensorFlow and the vendor's own files."""

from dataclasses import replace

import numpy as np
import pytest

from support.graphs import Builder
from support.models import conv, everything, head, net, pictures, pool, read, shortcut, write_model
from support.reference import run_deploy, run_tensorflow
from yolo2dpu.calibration.min_diffs import calibrate
from yolo2dpu.calibration.positions import round_to_nearest
from yolo2dpu.dpu.verification import noise
from yolo2dpu.network import integer_products
from yolo2dpu.network.formats.tensorflow.deploy import Encoding, read_deploy, write_deploy
from yolo2dpu.network.formats.tensorflow.graph_def_writer import write_graph_def
from yolo2dpu.network.graph import Graph, Input, Shape, new_conv
from yolo2dpu.network.simulator import Simulator, every_tensor


def assert_bit_exact(graph, image, deploy=None):
    """Check that the simulator, the slow reference on the deploy model, and TensorFlow on the eval model agree."""
    expected = run_deploy(deploy or write_deploy(graph), image)
    every = Graph(graph.layers, tuple(layer.name for layer in graph.layers))
    nodes = [f"{layer.output_node}/aquant" for layer in graph.layers]
    stock = run_tensorflow(write_graph_def(graph), {graph.input.name: image[None]}, nodes)
    for layer, simulated, evaluated in zip(graph.layers, Simulator(every)(image[None]), stock, strict=True):
        wanted = expected[layer.activation.node if layer.activation else layer.name].ravel()
        np.testing.assert_array_equal(simulated.integers.ravel(), wanted, layer.name)
        np.testing.assert_array_equal(evaluated.ravel() * 2.0**layer.position, wanted, layer.name)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "cfg",
    [everything(), net(conv(8, 5, 2, "relu6"), conv(8, 3, 1, "relu6", 8), shortcut(-2, "relu"), pool(2, 1), head())],
    ids=["leaky", "relu6"],
)
def test_every_layer_is_bit_exact(tmp_path, cfg, seed):
    graph = read(write_model(tmp_path, cfg, seed=seed)).graph
    images = pictures(3, graph.input.shape, seed) / np.float32(255)
    # Calibrated on dim pictures, so that a bright one saturates.
    quantized = round_to_nearest(graph, calibrate(graph, [images[1:] / (1 + 3 * seed)]))
    assert_bit_exact(quantized, images[0] * (1 + 4 * seed))


@pytest.mark.parametrize("bias_position", [0, -3, -16])
def test_sums_far_past_float32s_integers_are_exact(bias_position):
    """The first half of the channels piles up 2**27 and the second takes it away, so every lost bit shows."""
    random = np.random.default_rng(0)
    half = random.integers(120, 128, (3, 3, 1024, 8))
    weights = np.concatenate(
        [half, -half + (random.random(half.shape) < 2e-4) * random.choice([-1, 1], half.shape)], axis=2
    )
    weights[..., 6] = 127
    weights[..., 7] = -128
    layer = new_conv("wide", "image", weights.clip(-128, 127).astype("f"), random.integers(-1, 2, 8).astype("f"))
    layer = replace(layer, position=-2, weights_position=0, bias_position=bias_position)
    graph = Graph((Input(name="image", shape=Shape(3, 3, 2048), position=0), layer), (layer.name,))
    assert_bit_exact(graph, np.tile(random.integers(115, 128, (3, 3, 1024)), 2).astype("f"))


def test_an_add_keeps_two_guard_bits():
    build = Builder((1, 256, 1), position=0)
    fine = build.conv("image", 1, position=4)
    build.put(replace(build.layers[fine], weights=np.ones((1, 1, 1, 1), "f"), bias=None, weights_position=4))
    graph = build.graph(build.add("image", fine, rescale=3))
    values = np.arange(-128, 128, dtype="f").reshape(1, 256, 1)
    assert_bit_exact(graph, values)
    # 3 + 3/16 is 25.5 eighths, which would round to 26. The 3/16 is cut to 0 quarters first.
    assert Simulator(graph)(values[None])[0].integers[0, 0, 128 + 3, 0] == 24


@pytest.mark.parametrize(("position", "cap"), [(3, 96), (4, 96), (5, 127)])
def test_a_relu6_caps_at_96(position, cap):
    build = Builder((8, 8, 12))
    graph = build.graph(build.conv("image", 24, activation="relu6", position=position))
    assert every_tensor(graph, noise(graph))[graph.outputs[0]].max() == cap


def test_a_bias_is_never_shifted_right_in_the_accumulator():
    layer = new_conv("c", "image", np.zeros((1, 1, 1, 2), "f"), np.array([-1, 7], "f"))
    layer = replace(layer, position=0, weights_position=0, bias_position=3)
    graph = Graph((Input(name="image", shape=Shape(1, 1, 1), position=0), layer), (layer.name,))
    assert every_tensor(graph, noise(graph))[layer.name].ravel().tolist() == [-1, 0]  # exactly, they would be 0 and 1


@pytest.mark.parametrize("size, stride, padding", [(3, 1, "SAME"), (3, 2, "SAME"), (3, 2, "VALID"), (1, 1, "SAME")])
@pytest.mark.parametrize("weight", [127, -128, None])
@pytest.mark.parametrize("unsigned", [False, True])
def test_the_extremes_of_int8_are_exact_with_either_kind_of_weights(
    size, stride, padding, weight, unsigned, monkeypatch
):
    if unsigned:
        monkeypatch.setattr(integer_products, "has_dot_products", lambda: False)
    random = np.random.default_rng(0)
    weights = random.integers(-128, 128, (size, size, 130, 37)).astype("f")
    if weight is not None:
        weights[..., 0] = weight
    layer = new_conv("wide", "image", weights, random.integers(-128, 128, 37).astype("f"))
    layer = replace(layer, stride=(stride, stride), padding=padding, position=-11, weights_position=0, bias_position=-3)
    graph = Graph((Input(name="image", shape=Shape(6, 7, 130), position=0), layer), (layer.name,))
    assert_bit_exact(graph, random.choice([-128, 127, 126, 1], (6, 7, 130)).astype("f"))


@pytest.mark.parametrize("encoding", [Encoding(), Encoding(True, True)])
def test_a_deploy_model_reads_back_in_either_form(tmp_path, encoding):
    graph = read(write_model(tmp_path, everything())).graph
    quantized = round_to_nearest(graph, calibrate(graph, [pictures(2, graph.input.shape)]))
    (tmp_path / "deploy.pb").write_bytes(write_deploy(quantized, encoding))
    assert write_deploy(read_deploy(tmp_path / "deploy.pb")) == write_deploy(quantized)


def test_the_vendors_dump_is_reproduced(data):
    folder = data / "vendor/mnist_vai12_b"
    graph = read_deploy(folder / "deploy_model.pb")
    stems = ["images_in", "Reshape", "conv2d_BiasAdd", "flatten_Reshape", "dense_BiasAdd", "dense_1_BiasAdd"]
    dumped = {
        layer.name: np.fromfile(folder / f"dump/dump_results_0/{stem}_aquant.bin", np.int8)
        for layer, stem in zip(graph.layers, stems, strict=True)
    }
    images = dumped["images_in"].reshape(10, 28, 28, 1) * np.float32(2.0**-graph.input.position)
    for name, found in zip(dumped, Simulator(Graph(graph.layers, tuple(dumped)))(images), strict=True):
        np.testing.assert_array_equal(found.integers.ravel(), dumped[name], name)


def test_the_vendors_residual_network_is_bit_exact(data):
    path = data / "vendor/miniresnet_dnndk31/deploy_model.pb"
    graph = read_deploy(path)
    image = pictures(1, graph.input.shape)[0] * np.float32(2.0 ** (-1 - graph.input.position))
    assert_bit_exact(graph, image, path.read_bytes())
