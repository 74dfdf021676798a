"""What a training starts from: the default model, another by name, or a backbone. A stand-in does the training."""

from pathlib import Path

import numpy as np
import pytest

import yolo2dpu
from support import exports
from support.models import serve_named_model
from support.trainer import stand_in_trainer, write_project
from yolo2dpu import UserError
from yolo2dpu.datasets.boxes import from_lists
from yolo2dpu.datasets.image_set import Entry
from yolo2dpu.network.formats.darknet.official import OFFICIAL_CFGS
from yolo2dpu.pipeline.training_start import objects_in

SMALL = {"data": "set", "size": 32, "epochs": 1}


@pytest.fixture
def trainer(server, monkeypatch):
    write_project()
    monkeypatch.setitem(OFFICIAL_CFGS, "yolov3-tiny", Path("model.cfg").read_text())
    serve_named_model(server, monkeypatch, "yolov3-tiny", Path("model.weights").read_bytes())
    serve_named_model(server, monkeypatch, "yolox-nano", exports.yolox(Path("served.onnx")).read_bytes())
    return stand_in_trainer(monkeypatch)


@pytest.fixture
def backbone(trainer):
    """The project's weights without their head, which has 14 filters of 8 weights and a bias."""
    Path("start.conv.3").write_bytes(Path("model.weights").read_bytes()[: -4 * 14 * 9])


@pytest.mark.parametrize(
    ("given", "downloads", "sentence"),
    [
        ({}, ["yolox_nano.onnx"], "It starts from yolox-nano, whose licence is Apache-2.0."),
        ({"model": "yolov3-tiny"}, ["yolov3-tiny.weights"], "from yolov3-tiny, whose licence is public domain."),
        ({"weights": "model.weights"}, [], "It starts from model.weights, whose licence applies"),
    ],
)
def test_it_says_what_it_starts_from(given, downloads, sentence, trainer, server, capsys):
    yolo2dpu.build("train", **SMALL, **given)
    assert sentence in capsys.readouterr().out
    assert [Path(path).name for path in server.asked[-1:]] == downloads


def test_the_default_and_its_name_are_one_training(trainer):
    yolo2dpu.build("train", **SMALL)
    yolo2dpu.build("freeze", **SMALL, model="yolox-nano")
    assert len(trainer.begun) == 1


def test_asking_for_tiny_once_does_not_change_the_default(trainer):
    yolo2dpu.build("train", **SMALL, model="yolov3-tiny")
    yolo2dpu.build("train", **SMALL)
    assert [model.heads[0].coding.has_anchors for model, _ in trainer.runs] == [True, False]


@pytest.mark.usefixtures("backbone")
@pytest.mark.parametrize(
    "given", [{"model": "model.cfg", "weights": "start.conv.3"}, {"model": "start.conv.3", "cfg": "model.cfg"}]
)
def test_a_backbone_is_trained_from(given, trainer, capsys):
    yolo2dpu.build("train", **SMALL, **given)
    ((model, _),) = trainer.runs
    assert model.untrained == model.graph.outputs
    assert "is a backbone, so the last 1 convolution(s) start untrained" in capsys.readouterr().out


@pytest.mark.usefixtures("backbone")
def test_a_backbone_without_data_is_called_one():
    with pytest.raises(UserError, match=r"start\.conv\.3 is a backbone of 3 layers, .* first 2 of the 3 .*Add data="):
        yolo2dpu.build("freeze", model="model.cfg", weights="start.conv.3")


def test_a_crowd_does_not_count_toward_the_sizes_of_objects():
    boxes = from_lists(["a", "b"], [0, 0, 90, 80, 5, 5, 10, 20], [True, False], keep_integers=False)
    objects = objects_in([Entry(None, 0, boxes), Entry(None, 1)], np.array([[100, 100], [50, 50]]))
    assert [each.tolist() for each in objects] == [[[10, 20]], [[100, 100]], ["b"]]
