"""Our programs for whole networks, on the emulator, against the simulator and against the slow reference."""

import os
from collections import Counter

import numpy as np
import pytest

from support.graphs import random_graph, small_detector
from support.kernels import outputs
from support.models import pictures, read, write_model
from support.programs import DPUS, assert_compiles_correctly
from support.reference import run_deploy
from yolo2dpu.calibration.min_diffs import calibrate
from yolo2dpu.calibration.positions import round_to_nearest
from yolo2dpu.dpu.compiler.fusion import Fusions
from yolo2dpu.dpu.debug import debug_twin
from yolo2dpu.dpu.envelope import unseen_forms
from yolo2dpu.dpu.kernel import boundary_nodes
from yolo2dpu.dpu.ordering import first_hazard
from yolo2dpu.dpu.verification import noise
from yolo2dpu.network.formats.darknet.official import OFFICIAL_CFGS
from yolo2dpu.network.formats.tensorflow.deploy import write_deploy

QUICK_SEEDS = 52


@pytest.mark.parametrize("seed", range(3000 if os.environ.get("YOLO2DPU_FUZZ") == "long" else QUICK_SEEDS))
def test_a_random_network_and_its_debug_twin(seed):
    dpu = DPUS[seed % len(DPUS)]
    kernel = assert_compiles_correctly(random_graph(seed, dpu), dpu)
    assert first_hazard(debug_twin(kernel)) is None


def test_the_quick_share_of_random_networks_has_every_kind_of_layer_and_fusion():
    found = Counter()
    for seed in range(QUICK_SEEDS):
        dpu = DPUS[seed % len(DPUS)]
        graph = random_graph(seed, dpu)
        found.update(type(layer).__name__ for layer in graph.layers)
        fusions = Fusions(graph, dpu)
        fused = *fusions.piecewise.values(), *fusions.depthwise.values(), *fusions.pool_or_add.values()
        found.update(f"fused {type(layer).__name__}" for layer in fused)
    kinds = "Attention", "DepthToSpace", "fused PiecewiseLinear", "fused Conv", "fused Pool", "fused Add"
    assert min(found[kind] for kind in kinds) >= 5, found


def test_the_emulator_gives_the_slow_references_values():
    graph = small_detector()
    expected = run_deploy(write_deploy(graph), noise(graph) / 128)
    found = outputs(assert_compiles_correctly(graph), noise(graph))
    for node, layer in zip(boundary_nodes(graph)[1:], graph.outputs, strict=True):
        np.testing.assert_array_equal(found[node], expected[layer])
        assert len(np.unique(found[node])) > 50


def quantized(graph):
    return round_to_nearest(graph, calibrate(graph, [pictures(1, graph.input.shape)]))


@pytest.mark.parametrize(
    "name", ["yolov3-tiny", "mobilenetv2-yolov3-nano-coco", "yolo-fastest-1.1-xl", "yolo-fastest-1.1-body"]
)
def test_a_real_model_and_its_cautious_program_at_a_small_oblong_size(data, name):
    (weights,) = (data / "models" / name).glob("*.weights")
    graph = quantized(read(weights.with_suffix(".cfg"), size=(64, 32)).graph)
    assert_compiles_correctly(graph)
    assert unseen_forms(assert_compiles_correctly(graph, cautious=True)) == []


def test_a_narrow_yolov3(tmp_path):
    cfg = OFFICIAL_CFGS["yolov3"].replace(" ", "")
    for filters in 32, 64, 128, 256, 512, 1024:
        cfg = cfg.replace(f"filters={filters}\n", f"filters={filters // 8 + 1}\n")
    assert_compiles_correctly(quantized(read(write_model(tmp_path, cfg), size=(64, 96)).graph))
