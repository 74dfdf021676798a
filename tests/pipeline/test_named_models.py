"""model= with a name. Every download is from a server on loopback."""

import json
import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import yolo2dpu
from support import exports
from support.models import everything, serve_named_model, write_model
from yolo2dpu import UserError
from yolo2dpu.common.files import sha256_of
from yolo2dpu.network.formats.darknet.official import OFFICIAL_CFGS
from yolo2dpu.network.formats.named_models import DARKNET_NAMES, NAMED_MODELS
from yolo2dpu.pipeline.engine.remembered import request_for
from yolo2dpu.pipeline.help import general_help
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.sources import model_source


@pytest.fixture
def served(server, monkeypatch):
    """The server, with a 64x32 model in place of yolov8n."""
    serve_named_model(server, monkeypatch, "yolov8n", exports.yolov8(Path("served.onnx")).read_bytes())
    return server


def frozen_size(**settings):
    described = json.loads((yolo2dpu.build("freeze", **settings) / "model.json").read_text())
    return described["width"], described["height"]


@pytest.mark.usefixtures("served")
@pytest.mark.parametrize(("given", "size"), [({}, (416, 416)), ({"size": "96x64"}, (96, 64))])
def test_a_named_model_runs_at_416_unless_a_size_is_given(given, size):
    assert frozen_size(model="yolov8n", **given) == size


def test_the_licence_is_shown_before_the_download_and_a_failure_says_where_to_put_a_copy(server, capsys, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    server.answers[urlsplit(NAMED_MODELS["yolox-nano"].urls[0]).path] = [b"another file"]
    with pytest.raises(UserError, match=r"wrong checksum.*put a copy at .*yolox_nano\.onnx"):
        yolo2dpu.build("freeze", model="yolox-nano")
    assert "Its licence: Apache-2.0" in capsys.readouterr().out


def test_a_named_model_is_downloaded_once(served):
    yolo2dpu.build("freeze", model="yolov8n", out="a")
    yolo2dpu.build("freeze", model="yolov8n", out="b")
    assert len(served.asked) == 1


def test_another_name_is_another_model(served, monkeypatch):
    serve_named_model(served, monkeypatch, "yolox-tiny", exports.yolox(Path("served.onnx")).read_bytes())
    yolo2dpu.build("freeze", model="yolov8n")
    out = yolo2dpu.build("freeze", model="yolox-tiny")
    assert json.loads((out / "model.json").read_text())["heads"][0]["kind"] == "offset"


@pytest.mark.usefixtures("served")
def test_an_output_folder_may_have_the_models_name(monkeypatch):
    yolo2dpu.build("freeze", model="yolov8n", out="yolov8n")
    monkeypatch.chdir("yolov8n")
    assert request_for({"out": "."}).settings.model == "yolov8n"


def test_a_local_model_of_that_name_wins():
    Path("yolov8n").mkdir()
    Path("yolov8n/saved_model.pb").touch()
    assert model_source(Settings(model="yolov8n")).file.kind == "saved_model"


@pytest.mark.parametrize("setting", ["weights", "cfg"])
def test_a_named_export_takes_no_darknet_file(setting):
    with pytest.raises(UserError, match=f"Remove {setting}="):
        model_source(Settings(model="yolov5n", **{setting: "mine"}))


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        ("yolo11n", "\n  yolo export model=yolo11n.pt format=onnx imgsz=416\nand then give model=yolo11n.onnx."),
        ("yolo26n.pt", "yolo export model=yolo26n.pt "),
        ("yolov10b", "yolo export model=yolov10b.pt "),
        ("yolov8n-pose", "yolo export model=yolov8n-pose.pt "),
        ("yolo11s-seg.onnx", "yolo export model=yolo11s-seg.pt "),
        ("yolov5m", "export.py --weights yolov5m.pt "),
        ("yolov8n.onnx", "give model=yolov8n."),
        ("yolov11n", "Did you mean yolo11n? With Ultralytics"),
        ("YOLO26", "Did you mean yolo26n?"),
        ("yolo8n", "Did you mean yolov8n? model=yolov8n downloads it."),
        ("yolox_nano", "Did you mean yolox-nano?"),
        ("yolov4-tny", "Did you mean yolov4-tiny?"),
        ("yolo12n", "YOLO12, whose area attention cannot be read. The nearest that works is yolo11n."),
        ("yolo11n-cls", "is a classifier"),
        ("resnet", "not one of yolov3, yolov3-tiny, yolov4-tiny, yolov5n"),
    ],
)
def test_any_other_name_gets_advice(model, advice):
    with pytest.raises(UserError, match=re.escape(advice)):
        model_source(Settings(model=model))


def test_help_lists_every_name():
    assert set(NAMED_MODELS) <= set(re.findall(r"[\w-]+", general_help()))


def test_every_darknet_name_has_a_cfg():
    assert tuple(OFFICIAL_CFGS) == DARKNET_NAMES


@pytest.mark.parametrize("name", ["yolov3-tiny", "yolov4-tiny"])
def test_the_real_weights_have_the_recorded_checksum(data, name):
    assert sha256_of(data / f"models/{name}/{name}.weights") == NAMED_MODELS[name].sha256


def test_a_larger_file_keeps_its_size_with_the_rate_that_inspect_gives_at_416(tmp_path, capsys):
    model = write_model(tmp_path, everything(width=640, height=640))
    assert frozen_size(model=model) == (640, 640)
    promised = re.search(r"size=416 would give an estimated ([\d.]+),", capsys.readouterr().out)[1]
    yolo2dpu.build("inspect", model=model, size=416)
    assert f"The whole board: an estimated {promised} frames" in capsys.readouterr().out


@pytest.mark.parametrize(("side", "given"), [(416, {}), (640, {"size": 640})])
def test_there_is_no_such_note_for_a_small_file_or_a_given_size(tmp_path, capsys, side, given):
    yolo2dpu.build("freeze", model=write_model(tmp_path, everything(width=side, height=side)), **given)
    assert "would give" not in capsys.readouterr().out
