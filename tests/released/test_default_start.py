"""Folders that release 1.1 trained from its default, YOLOv3-tiny, keep their model."""

import json
import tarfile
from pathlib import Path

import pytest

import yolo2dpu
from support import contents, exports
from support.models import serve_named_model
from support.trainer import stand_in_trainer
from yolo2dpu import UserError
from yolo2dpu.dodo import TASKS
from yolo2dpu.network.formats.darknet.official import OFFICIAL_CFGS
from yolo2dpu.pipeline.artifacts.earlier_trainings import adopt
from yolo2dpu.pipeline.artifacts.trainings import examples_digest
from yolo2dpu.pipeline.engine.fit_first import prepared_pipeline
from yolo2dpu.pipeline.engine.remembered import request_for
from yolo2dpu.pipeline.engine.stamps import Stamps

AS_TRAINED = {"data": "set", "size": 32, "epochs": 40}


@pytest.fixture(autouse=True)
def _folders(release_1_1, server, monkeypatch):
    with tarfile.open(Path(__file__).with_name("1.1_default_start.tar.gz")) as files:
        files.extractall(filter="data")
    monkeypatch.setitem(OFFICIAL_CFGS, "yolov3-tiny", Path("model.cfg").read_text())
    serve_named_model(server, monkeypatch, "yolov3-tiny", Path("model.weights").read_bytes())
    serve_named_model(server, monkeypatch, "yolox-nano", exports.yolox(Path("served.onnx")).read_bytes())


@pytest.fixture
def trainer(monkeypatch):
    return stand_in_trainer(monkeypatch)


def start_of(out):
    return json.loads(Path(out, "trained/training.json").read_text())["start"].split(",")[0]


@pytest.mark.parametrize(
    "given", [{}, AS_TRAINED, AS_TRAINED | {"model": "yolov3-tiny", "mirror": "yes", "recolour": "yes", "tiles": "no"}]
)
def test_it_goes_on_with_no_training_and_no_download(given, trainer, server):
    models = contents(Path("from_tiny/trained"))
    for task in "freeze", "train":  # before the training has its place in trainings/, and after
        yolo2dpu.build(task, out="from_tiny", **given)
    assert contents(Path("from_tiny/trained")) == models
    assert (trainer.runs, server.asked) == ([], [])


def test_a_setting_that_it_was_not_trained_with_still_stops():
    with pytest.raises(UserError, match=r"train again: mirror= was unset, and is now no\."):
        yolo2dpu.build("freeze", out="from_tiny", mirror="no")


def test_a_new_training_there_starts_from_tiny_and_says_so(trainer, capsys):
    yolo2dpu.build("train", out="from_tiny", epochs=2)
    assert (trainer.begun, start_of("from_tiny")) == ([(2, 0)], "yolov3-tiny")
    assert "from_tiny was trained from yolov3-tiny, and goes on with it" in capsys.readouterr().out


def test_it_takes_todays_default_once_that_was_asked_for(trainer):
    yolo2dpu.build("train", out="from_tiny", **AS_TRAINED, model="yolox-nano")
    yolo2dpu.build("freeze", out="from_tiny", **AS_TRAINED)
    assert (len(trainer.begun), start_of("from_tiny")) == (1, "yolox-nano")


@pytest.mark.parametrize("given", [{}, AS_TRAINED])
def test_an_interrupted_training_is_taken_up_with_its_own_defaults(given, trainer):
    yolo2dpu.build("train", out="interrupted_from_tiny", **given)
    ((model, training_set),) = trainer.runs
    assert (model.tiling, training_set.mirror, training_set.recolour) == (None, True, True)
    assert [path.name for path in Path("interrupted_from_tiny/trainings").iterdir()] == ["1"]
    assert start_of("interrupted_from_tiny") == "yolov3-tiny"


def test_training_anew_with_an_empty_tiles_leaves_them_to_the_data_for_good(trainer):
    assert request_for({"out": "from_tiny"}).settings.tiles == (1, 1)
    words = ["-a", "train"]
    assert prepared_pipeline(TASKS, {"out": "from_tiny", "tiles": ""}, words).main(["run", *words]) == 0
    assert request_for({"out": "from_tiny"}).settings.tiles is None
    yolo2dpu.build("freeze", out="from_tiny")
    assert Path("from_tiny/trained/model.npz").read_bytes() == Path("from_tiny/trainings/2/model.npz").read_bytes()
    assert len(trainer.runs) == 1


@pytest.mark.parametrize("has_record", [False, True])
def test_repeated_boxes_that_are_now_dropped_do_not_pass_for_new_labels(has_record, trainer):
    """The folder is made as if each label file had its box twice, with or without its place in trainings/."""
    out = Path("from_tiny")
    for path in Path("set").glob("[0-9]*.txt"):
        path.write_text(2 * path.read_text())
    for path in out.glob("data/[tv]*.json"):
        part = json.loads(path.read_text())
        for image in part["images"]:
            image["boxes"] *= 2
        path.write_text(json.dumps(part))
    if has_record:
        adopt(TASKS["train"], out, Stamps(out))
        as_recorded = {"contents": {"examples": examples_digest(out, counts_repeats=True)}, "split": None}
        record = out / "trainings/1/origin.json"
        record.write_text(json.dumps(json.loads(record.read_text()) | as_recorded))
    yolo2dpu.build("train", out=out)
    assert trainer.runs == []
