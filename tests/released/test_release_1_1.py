"""Folders that release 1.1 wrote open whole, and their trainings are not repeated."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import yolo2dpu
from support import contents
from yolo2dpu import UserError
from yolo2dpu.pipeline.tasks import calibrate
from yolo2dpu.training import release_1_1, transfer

pytestmark = pytest.mark.usefixtures("release_1_1")


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(transfer, "transfer_learn", lambda *_: pytest.fail("it was trained again"))


def test_its_model_finds_the_boxes_that_it_stored():
    (stored,) = json.loads(Path("finished/detect/detections.json").read_text())["images"]
    found = yolo2dpu.load("finished").detect("set/0.png")
    assert [each.label for each in found] == [box["label"] for box in stored["int8"]] != []
    assert found[0].box == pytest.approx(stored["int8"][0]["box"], abs=0.1)


def test_a_folder_goes_on_with_its_settings():
    yolo2dpu.build("package")
    model = json.loads(Path("out/package/manifest.json").read_text())["model"]
    assert (model["classes"], model["padding"]) == (["cat", "dog"], 114)


@pytest.mark.usefixtures("no_training")
@pytest.mark.parametrize("given", [{}, {"data": "set", "model": "model.cfg", "size": 32, "epochs": 40}])
def test_a_finished_training_is_kept_with_its_split(given):
    def parts():
        paths = sorted(Path("finished/data").glob("[tv]*.json"))
        return [{image["sha256"] for image in json.loads(path.read_text())["images"]} for path in paths]

    models = contents(Path("finished/trained"))
    split = parts()
    yolo2dpu.build("freeze", out="finished", **given)
    assert contents(Path("finished/trained")) == models
    assert parts() == split


@pytest.mark.usefixtures("no_training")
def test_a_fine_tuning_is_not_repeated_for_the_same_calibration(monkeypatch):
    """Calibration runs again, and another processor may round it differently. So it is given the stored result."""
    stored = {path.name: path.read_bytes() for path in Path("finished").glob("calibration.*")}

    def copy_stored(job):
        for name, content in stored.items():
            job.path(name).write_bytes(content)

    monkeypatch.setattr(calibrate, "WORK", replace(calibrate.WORK, run=copy_stored))
    monkeypatch.setattr("yolo2dpu.training.finetuning.finetune", lambda *_: pytest.fail("it was fine-tuned again"))
    tuned = Path("finished/finetune.npz").read_bytes()
    yolo2dpu.build("package", out="finished")
    assert Path("finished/finetune.npz").read_bytes() == tuned


@pytest.mark.usefixtures("no_training")
@pytest.mark.parametrize(
    ("out", "message"), [("finished", "epochs= was 40"), ("interrupted", "an interrupted training")]
)
def test_other_settings_stop(out, message):
    with pytest.raises(UserError, match=message):
        yolo2dpu.build("freeze", out=out, epochs=2)


def test_an_interrupted_training_goes_on_from_its_best_weights(monkeypatch):
    def noting(graph, checkpoints):
        stored = checkpoints.load("training")
        carried.append((usual(graph, checkpoints)[f"{graph.outputs[0]}:bias"], stored))
        return usual(graph, checkpoints)

    carried = []
    usual = release_1_1.best_arrays
    monkeypatch.setattr(release_1_1, "best_arrays", noting)
    yolo2dpu.build("train", out="interrupted")
    ((bias, stored),) = carried
    assert bias.tolist() == stored[max(key for key in stored if key.startswith("best"))].tolist()
    assert Path("interrupted/trainings/1/model.npz").exists()
