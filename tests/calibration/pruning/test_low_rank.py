from dataclasses import replace

import numpy as np
import pytest

from support.models import conv, head, net, read
from yolo2dpu.calibration.diagnostics import sum_moments
from yolo2dpu.calibration.min_diffs import calibrate
from yolo2dpu.calibration.positions import round_to_nearest
from yolo2dpu.calibration.pruning import prune
from yolo2dpu.calibration.sensitivity.head_error import HoldoutError
from yolo2dpu.dpu.checks import find_problems
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.formats.darknet.writer import write_darknet

SHARE = 0.55


@pytest.fixture(scope="module", params=[1, 2], ids=["stride 1", "stride 2"])
def original(request, model_of):
    """A model whose second layer has rank 12. All its 96 channels differ after the activation, so none could go."""
    model = model_of(net(conv(48, 3), conv(96, 3, request.param), head()))
    wide = model.graph.convs[1]
    weights = wide.weights[..., :12] @ np.random.default_rng(0).normal(0, 0.3, (12, 96)).astype("f")
    return model.with_graph(model.graph.replacing([replace(wide, weights=weights)]))


@pytest.fixture(scope="module")
def factorized(original, images):
    return prune(original, SHARE, images, Dpu())


def test_a_layer_of_low_rank_becomes_a_narrow_one_and_a_1x1(factorized):
    first, second = factorized.graph.convs[1:3]
    rank = first.weights.shape[3]
    assert rank in (12, 24)
    assert first.weights.shape == (3, 3, 48, rank)
    assert second.weights.shape == (1, 1, rank, 96)


def test_factorizing_a_layer_of_low_rank_costs_far_less_than_removing_channels(
    original, factorized, images, other_images
):
    error = HoldoutError(original, other_images)
    assert error(factorized.graph) < 1e-3 * error(prune(original, SHARE, images, Dpu(), low_rank=False).graph)


def test_the_dpu_can_run_a_factorized_model(factorized, images):
    quantized = round_to_nearest(factorized.graph, calibrate(factorized.graph, [images]))
    assert not find_problems(quantized, Dpu())


def test_a_factorized_model_is_the_same_as_darknet_files(original, factorized, images, other_images, tmp_path):
    cfg, weights = write_darknet(factorized, sum_moments(factorized.graph, images))
    (tmp_path / "pruned.cfg").write_text(cfg)
    (tmp_path / "pruned.weights").write_bytes(weights)
    error = HoldoutError(original, other_images)
    assert error(read(tmp_path / "pruned.cfg").graph) == pytest.approx(error(factorized.graph), abs=1e-5)


def test_pruning_again_gives_no_two_layers_one_name(factorized, images):
    names = [layer.name for layer in prune(factorized, 0.3, images, Dpu()).graph.layers]
    assert len(set(names)) == len(names)
