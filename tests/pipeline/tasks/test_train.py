"""From a labelled folder to a board's boxes, starting from the demo's model with its classes disguised."""

import json
import shutil
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np
import pytest

import yolo2dpu
from support import exports, sets
from support.attention_models import attention_model
from yolo2dpu import UserError
from yolo2dpu.board.package import Package
from yolo2dpu.datasets import scenes
from yolo2dpu.network.model_archive import write_archive
from yolo2dpu.pipeline.artifacts.loaders import load_float, load_quantized
from yolo2dpu.training import loop

DEMO = Path(files("yolo2dpu.demo") / "demo.cfg")
NAMES = ["round", "cornered", "cornered"]


def write_set(folder, count, first=0):
    part = []
    for index in range(first, first + count):
        pixels, objects = scenes.scene(scenes.VALIDATION, index)
        part.append((f"p{index}", pixels, [(NAMES[int(k)], x, y, r - x, b - y) for x, y, r, b, k in objects.tolist()]))
    sets.save(folder, part)
    sets.voc(folder, part)
    return part


def stored(name, out="out"):
    return json.loads(Path(out, name).read_text())


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    write_set(folder / "photos", 60)
    settings = {"data": folder / "photos", "model": DEMO, "epochs": 3, "calib_count": 16, "refine": "no"}
    yolo2dpu.build("report", "rehearse", "detect", **settings, out=folder / "out")
    return settings | {"out": folder / "out"}


def pictures_of(name, out):
    return {each["path"] for each in stored(f"{name}.json", out)["images"]}


def test_the_report_is_on_pictures_that_chose_nothing(trained):
    parts = [pictures_of(name, trained["out"]) for name in ("data/train", "data/valid", "validation")]
    assert sum(map(len, parts)) == len(set().union(*parts)) == 60


def test_calibration_uses_the_training_part(trained):
    sample = pictures_of("dataset", trained["out"])
    assert len(sample) == 16
    assert sample < pictures_of("data/train", trained["out"])


def test_the_new_classes_are_learnt(trained):
    assert sorted(stored("model.json", trained["out"])["classes"]) == ["cornered", "round"]
    assert stored("evaluation.json", trained["out"])["int8"]["ap50"] > 0.8


def test_the_second_stage_never_falls_far_below_the_heads(trained):
    heads, *later = [epoch["ap"] for epoch in stored("trained/training.json", trained["out"])["history"]]
    assert min(later) > 0.85 * heads


def test_the_board_finds_the_simulators_boxes(trained):
    board = stored("rehearsal/detections.json", trained["out"])["images"]
    ours = stored("detect/detections.json", trained["out"])["images"]
    assert {each["image"]: each["detections"] for each in board} == {each["image"]: each["int8"] for each in ours}


def test_a_trained_model_has_box_voting_wherever_it_is_stored(trained):
    assert load_float(trained["out"] / "trained").heads[0].voting
    assert load_quantized(trained["out"]).heads[0].voting
    assert Package(str(trained["out"] / "package")).model.heads[0].voting


def test_the_report_tells_of_the_set_and_the_training(trained):
    report = (trained["out"] / "report.html").read_text()
    assert "boxes of cornered" in report
    assert "network was trained on" in report


def test_opencv_finds_our_boxes_with_the_written_files(trained):
    stem = trained["out"] / "trained/model"
    network = yolo2dpu.load(trained["out"], quantized=False, nms=1)  # so no box votes, as none does in OpenCV
    image = load_float(trained["out"]).preprocessor.preprocess(scenes.scene(scenes.VALIDATION, 99)[0])
    peer = cv2.dnn.readNetFromDarknet(f"{stem}.cfg", f"{stem}.weights")
    peer.setInput(image.transpose(2, 0, 1)[None] / np.float32(255))
    rows = np.vstack(peer.forward(peer.getUnconnectedOutLayersNames()))
    best = rows[rows[:, 5:].max(axis=1).argmax()]
    ours = network.detect(image[..., ::-1])[0]
    centre = best[:2] * image.shape[1::-1]
    half = best[2:4] * image.shape[1::-1] / 2
    assert ours.box == pytest.approx([*centre - half, *centre + half], abs=0.2)
    assert ours.label == Path(f"{stem}.names").read_text().split()[best[5:].argmax()]
    assert ours.score == pytest.approx(best[5:].max(), abs=0.005)


def test_a_killed_run_resumes_to_the_same_model(trained, monkeypatch):
    def dying(run, step, *others):
        if step == 10 and len(run.history) > 1:
            raise KeyboardInterrupt
        return usual(run, step, *others)

    usual = loop._Run.step
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop._Run, "step", dying)
        yolo2dpu.build("train", **trained | {"out": "out"})
    yolo2dpu.build("train", **trained | {"out": "out"})
    assert Path("out/trained/model.weights").read_bytes() == (trained["out"] / "trained/model.weights").read_bytes()


def test_fine_tuning_is_judged_by_the_labels(trained):
    shutil.copytree(trained["out"], "out")
    yolo2dpu.build("finetune", **trained | {"out": "out", "finetune": 1})
    best = stored("trained/training.json")["best"]
    assert stored("finetune.json")["error_before"] == pytest.approx(1 - (best["ap"] + best["ap50"]) / 2, abs=0.06)


def test_labels_from_which_nothing_is_learnt_are_no_success():
    part = write_set("photos", 30)
    sets.voc(
        "photos",
        [(name, pixels, [("dust", 7 * index, 5 * index, 3, 3)]) for index, (name, pixels, _) in enumerate(part)],
    )
    with pytest.raises(UserError, match="learned nothing"):
        yolo2dpu.build("train", data="photos", model=exports.yolov8("start.onnx"), minutes=0.05)
    assert not Path("out/trained").exists()


def test_a_setting_of_training_is_refused_without_data():
    with pytest.raises(UserError, match="epochs= is for training"):
        yolo2dpu.build("freeze", epochs=3)


@pytest.mark.parametrize("task", ["pose", "segment", "obb"])
def test_a_head_with_more_than_boxes_is_refused_by_name(task):
    write_set("photos", 12)
    with pytest.raises(UserError, match=f"has the task {task} .*only detectors of plain boxes"):
        yolo2dpu.build("train", data="photos", model=exports.ultralytics("start.onnx", task=task))


def test_a_one_to_one_head_comes_out_as_one_whose_boxes_are_suppressed(monkeypatch):
    write_set("photos", 12)
    write_archive(Path("start.npz"), attention_model(one_to_one=True), with_names=True)
    monkeypatch.setattr("yolo2dpu.pipeline.tasks.train._NOTHING_LEARNT", 0)  # a seeded model learns little in an epoch
    out = yolo2dpu.build("train", data="photos", model="start.npz", epochs=1)
    assert [head.one_to_one for head in load_float(out / "trained").heads] == [False]
    assert "trained as one-to-many" in " ".join(stored("trained/training.json")["notes"])


def test_too_large_an_attention_is_refused_before_it_is_trained():
    write_set("photos", 12)
    write_archive(Path("start.npz"), attention_model(), with_names=True)
    with pytest.raises(UserError, match="size=440 or less"):
        yolo2dpu.build("train", data="photos", model="start.npz", size=448)
