"""Darknet models, against OpenCV, and their weights files."""

import struct

import numpy as np
import pytest

from support.models import (
    assert_matches_opencv,
    conv,
    everything,
    head,
    net,
    pictures,
    pool,
    read,
    route,
    seeded_weights,
    shortcut,
    write_model,
)
from yolo2dpu import UserError
from yolo2dpu.dpu.checks import find_problems
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations
from yolo2dpu.network.runner import runner

HALF = "[route]\nlayers={}\ngroups=2\ngroup_id=1\n"
HALVES_ONE_BY_ONE = net(conv(8, 3), pool(2, 1), HALF.format(1), HALF.format(0), route(-2, -1), head())


@pytest.mark.parametrize(
    "cfg",
    [
        everything(),
        everything(width=48, height=24, channels=1),
        net(conv(4, 5, 2), pool(3, 2), pool(2, 1), pool(13, 1), conv(4, 1, 2), conv(8, 3, groups=4), head()),
        net(conv(4, 3), conv(4, 3), shortcut(-2, "leaky"), head()),
        net(conv(4, 3), conv(7, 3), shortcut(-2), conv(3), shortcut(-2), head()),
        net(conv(8, 3, 1, "mish"), HALF.format(-1), conv(4, 3, 1, "swish"), route(-1, 0), head()),
        HALVES_ONE_BY_ONE,
    ],
    ids=["everything", "grey and oblong", "odd windows", "leaky add", "unequal shortcuts", "split", "two splits"],
)
def test_outputs_match_opencv_and_the_dpu_can_run_every_layer(tmp_path, cfg):
    model = read(write_model(tmp_path, cfg))
    assert_matches_opencv(tmp_path / "model.cfg", model)
    assert find_problems(with_piecewise_activations(model).graph, Dpu()) == []


def test_a_split_of_several_layers_takes_its_half_of_each(tmp_path):
    """OpenCV cannot read that, so it is held against the same spelled out, which OpenCV checks above."""
    cfgs = net(conv(8, 3), pool(2, 1), HALF.format("-1,0"), head()), HALVES_ONE_BY_ONE
    heads = [runner(read(write_model(tmp_path, cfg)).graph)(pictures(1, (32, 32, 3)))[0] for cfg in cfgs]
    np.testing.assert_allclose(*heads, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [("yolov3-tiny", 2e-3), ("yolo-fastest-1.1-xl", 5e-2), ("mobilenetv2-yolov3-nano-coco", 5e-2)],
)
def test_real_models_match_opencv(data, name, tolerance):
    """OpenCV's batch-norm epsilon is 1e-6 and Darknet's 1e-5, which shows in the narrow depthwise models."""
    (weights,) = (data / "models" / name).glob("*.weights")
    cfg = weights.with_suffix(".cfg")
    assert_matches_opencv(cfg, read(cfg), tolerance)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda _: seeded_weights(everything(classes=7)), "would fit 7 classes.*filters=24"),
        (lambda data: data[:5001], "truncated"),
        (lambda data: data + bytes(12), "larger model"),
        (lambda _: b"\n<!DOCTYPE html><html>", "HTML page"),
        (lambda _: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (lambda _: b"", "empty"),
        (lambda data: data[:400] + struct.pack("<f", np.nan) + data[404:], "NaN .* conv2d_1/"),
    ],
)
def test_bad_weights_each_get_their_own_message(tmp_path, damage, message):
    cfg = write_model(tmp_path, everything())
    cfg.with_suffix(".weights").write_bytes(damage(seeded_weights(everything())))
    with pytest.raises(UserError, match=rf"model\.weights.*{message}"):
        read(cfg)


def test_cbn_is_a_batch_norm(tmp_path):
    cfg = write_model(tmp_path, net(conv(4, 3), head()))
    expected = read(cfg).graph.convs[0].weights
    cfg.write_text(cfg.read_text().replace("batch_normalize=1", "cbn=1"))
    assert np.array_equal(read(cfg).graph.convs[0].weights, expected)


def read_with_variance(folder, value):
    """Read a model whose first variance is `value`. It follows the header, and four each of beta, gamma and mean."""
    cfg = write_model(folder, net(conv(4, 3), head()))
    sound = cfg.with_suffix(".weights").read_bytes()
    cfg.with_suffix(".weights").write_bytes(sound[:68] + struct.pack("<f", value) + sound[72:])
    return read(cfg)


def test_a_slightly_negative_variance_is_taken_for_zero(tmp_path):
    mended = read_with_variance(tmp_path, -1e-5)
    assert np.array_equal(mended.graph.convs[0].weights, read_with_variance(tmp_path, 0).graph.convs[0].weights)
    assert "negative variance" in mended.notes[0]


def test_a_very_negative_variance_is_refused_by_its_layer(tmp_path):
    with pytest.raises(UserError, match=r"model\.weights: .*conv2d_1.* negative variance, -2"):
        read_with_variance(tmp_path, -2)


def test_the_old_header_gives_the_same_weights(tmp_path):
    new = read(write_model(tmp_path, everything()))
    old = read(write_model(tmp_path, everything(), old_header=True))
    for ours, theirs in zip(new.graph.convs, old.graph.convs, strict=True):
        np.testing.assert_array_equal(ours.weights, theirs.weights)
