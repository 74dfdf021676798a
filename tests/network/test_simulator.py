import re
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from support import need
from support.graphs import Builder, random_graph
from support.models import conv, everything, head, net, pictures, pool, read, shortcut, write_model
from support.reference import run_deploy, run_tensorflow
from yolo2dpu.calibration.min_diffs import calibrate
from yolo2dpu.calibration.positions import round_to_nearest
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.verification import noise
from yolo2dpu.network import convolvers
from yolo2dpu.network.arithmetic import round_activations, round_parameters
from yolo2dpu.network.formats.tensorflow.deploy import Encoding, read_deploy, write_deploy
from yolo2dpu.network.formats.tensorflow.stock_writer import write_stock
from yolo2dpu.network.graph import ChannelSlice, Graph, Input, Layer, Shape, new_conv
from yolo2dpu.network.model import Model
from yolo2dpu.network.model_archive import read_archive, write_archive
from yolo2dpu.network.simulator import Simulator, every_tensor


def assert_bit_exact(graph, image, deploy=None):
    """The simulator, the deploy model read by the slow reference, and the eval model in stock TensorFlow."""
    expected = run_deploy(deploy or write_deploy(graph), image)
    every = Graph(graph.layers, tuple(layer.name for layer in graph.layers))
    nodes = [f"{layer.output_node}/aquant" for layer in graph.layers]
    stock = run_tensorflow(write_stock(graph), {graph.input.name: image[None]}, nodes)
    for layer, simulated, evaluated in zip(graph.layers, Simulator(every)(image[None]), stock, strict=True):
        wanted = expected[layer.activation.node if layer.activation else layer.name].ravel()
        np.testing.assert_array_equal(simulated.integers.ravel(), wanted, layer.name)
        np.testing.assert_array_equal(evaluated.ravel() * 2.0**layer.position, wanted, layer.name)


def test_each_rounding_rule():
    values = np.array([-2.5, 2.5, -0.2, 0.49999997, 200, -200], np.float32)
    assert round_parameters(values, 0).tolist() == [-3, 3, 0, 0, 127, -128]
    assert round_activations(values, 0).tolist() == [-2, 3, 0, 0, 127, -128]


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
    assert_bit_exact(
        round_to_nearest(graph, calibrate(graph, [images[1:] / (1 + 3 * seed)])), images[0] * (1 + 4 * seed)
    )


@pytest.mark.parametrize("bias_position", [0, -3, -16])
def test_sums_far_past_float32s_integers(bias_position):
    """The first half of the channels piles up 2**27 and the second takes it away, so every lost bit shows."""
    random = np.random.default_rng(0)
    half = random.integers(120, 128, (3, 3, 1024, 8))
    weights = np.concatenate(
        [half, -half + (random.random(half.shape) < 2e-4) * random.choice([-1, 1], half.shape)], axis=2
    )
    weights[..., 6], weights[..., 7] = 127, -128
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
        monkeypatch.setattr(convolvers, "has_dot_products", lambda: False)
    random = np.random.default_rng(0)
    weights = random.integers(-128, 128, (size, size, 130, 37)).astype("f")
    weights[..., 0] = weight or weights[..., 0]
    layer = new_conv("wide", "image", weights, random.integers(-128, 128, 37).astype("f"))
    layer = replace(layer, stride=(stride, stride), padding=padding, position=-11, weights_position=0, bias_position=-3)
    graph = Graph((Input(name="image", shape=Shape(6, 7, 130), position=0), layer), (layer.name,))
    assert_bit_exact(graph, random.choice([-128, 127, 126, 1], (6, 7, 130)).astype("f"))


def test_signed_weights_are_chosen_where_the_processor_has_dot_products():
    processor = Path("/proc/cpuinfo")
    need(processor.exists(), "only Linux says what the processor has", "cpuinfo")
    assert convolvers.has_dot_products() or not re.search(r"avx512_vnni|avx_vnni", processor.read_text())


def test_signed_weights_are_not_chosen_where_pairs_of_products_saturate(monkeypatch):
    def as_avx2_does(matrix, signed):
        def product(patches):
            pairs = (patches[:, :, None] * matrix).reshape(len(patches), -1, 2, matrix.shape[1]).sum(axis=2)
            return pairs.clip(-32768, 32767).sum(axis=1) - 128 * matrix.sum(axis=0)

        return product

    monkeypatch.setattr(convolvers, "_product", as_avx2_does)
    assert not convolvers.has_dot_products.__wrapped__()


def test_a_sum_past_int32_is_exact():
    layer = new_conv("dense", "x", np.full((16, 16, 600, 2), -128, "f"), None)
    sums = convolvers.convolver(replace(layer, padding="VALID"))(np.full((1, 16, 16, 600), -128, np.int8))
    assert sums.tolist() == [[[[16 * 16 * 600 * 128 * 128] * 2]]]


@pytest.mark.parametrize("quantized", [False, True])
def test_our_own_file_gives_back_every_kind_of_layer_that_the_dpu_runs(tmp_path, quantized):
    graphs = [random_graph(seed, Dpu()) for seed in range(12)]
    assert {type(layer) for graph in graphs for layer in graph.layers} == set(get_args(Layer)) - {ChannelSlice}
    for graph in graphs:
        graph = graph if quantized else graph.replacing([replace(graph.input, position=None)])
        write_archive(tmp_path / "m.npz", Model(graph))
        found = read_archive(tmp_path / "m.npz").graph
        np.testing.assert_equal(*([vars(layer) for layer in each.layers] for each in (found, graph)))
        assert found.outputs == graph.outputs and found.shapes == graph.shapes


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
    assert_bit_exact(
        graph, pictures(1, graph.input.shape)[0] * np.float32(2.0 ** (-1 - graph.input.position)), path.read_bytes()
    )
