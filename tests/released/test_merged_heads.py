"""Release 1.1 merged the outputs of each YOLOv8 and YOLOX head into one. What it stored still opens."""

import json
import tarfile
from pathlib import Path

import pytest

import yolo2dpu
from support import contents
from yolo2dpu.board.model.description import MERGED
from yolo2dpu.board.package import Package
from yolo2dpu.pipeline.artifacts.loaders import load_float


@pytest.fixture(autouse=True)
def _folders(_isolated):
    with tarfile.open(Path(__file__).with_name("1.1_merged_heads.tar.gz")) as files:
        files.extractall(filter="data")


def stored(path):
    return json.loads(Path(path).read_text())


@pytest.mark.parametrize("out", ["yolox", "yolov8"])
def test_the_int8_model_finds_the_boxes_that_it_stored(out):
    (then,) = stored(f"{out}/detect/detections.json")["images"]
    assert then["int8"]
    assert yolo2dpu.load(out, score=0.05).detect("set/0.png").as_json() == then["int8"]


@pytest.mark.parametrize("out", ["yolox", "yolov8"])
def test_todays_runtime_opens_the_package(out):
    with tarfile.open(f"{out}/package.tar.gz") as files:
        files.extractall(filter="data")
    assert [head.roles for head in Package("package").model.heads] == [(MERGED,), (MERGED,)]


def test_the_trained_model_goes_to_the_board_as_it_is():
    trained = contents(Path("yolov8/trained"))
    yolo2dpu.build("rehearse", "detect", out="yolov8", images="set/0.png", score=0.05)
    (board,) = stored("yolov8/rehearsal/detections.json")["images"]
    (ours,) = stored("yolov8/detect/detections.json")["images"]
    assert board["detections"] == ours["int8"] != []
    assert contents(Path("yolov8/trained")) == trained


def test_the_trained_model_can_be_trained_further():
    yolo2dpu.build("train", model="yolov8/trained/model.npz", data="set", size=32, epochs=1, out="further")
    assert [head.roles for head in load_float(Path("further/trained")).heads] == [(MERGED,), (MERGED,)]


def test_an_interrupted_training_starts_again_and_says_so(capsys):
    yolo2dpu.build("train", out="interrupted")
    assert "so it starts again" in " ".join(capsys.readouterr().err.split())
    assert [head.roles for head in load_float(Path("interrupted/trained")).heads] == [("box", "classes")] * 2
