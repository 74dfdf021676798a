"""A package holds nothing private, and is not built from what is known to be wrong."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

import yolo2dpu
from support import contents, run, sets
from support.board import ON_THE_EMULATOR, PYTHON
from yolo2dpu import UserError
from yolo2dpu.datasets.scenes import VALIDATION, scene
from yolo2dpu.network.formats.tensorflow.deploy import write_deploy
from yolo2dpu.pipeline.artifacts.loaders import load_quantized
from yolo2dpu.pipeline.sources import DEMO

NAMES = ["disc", "box", "triangle"]
QUICK = {"model": DEMO, "calib_count": 4, "refine": "no"}


def scenes(folder, order=None, first=0):
    """Save eight of the demo's scenes into a folder, with YOLO labels whose classes are in `order`, if it is given."""
    part = []
    for index in range(first, first + 8):
        pixels, rows = scene(VALIDATION, index)
        boxes = [(NAMES[int(kind)], x, y, right - x, bottom - y) for x, y, right, bottom, kind in rows]
        part.append((f"private{index}", pixels, boxes))
    sets.save(folder, part)
    if order:
        sets.yolo(folder, part, order)
    return folder


def readme():
    return Path("out/package/README.txt").read_text()


def test_it_has_no_picture_or_folder_of_the_users(tmp_path):
    settings = QUICK | {"names": DEMO.with_suffix(".names")}
    first = contents(yolo2dpu.build("package", **settings, calib=scenes(tmp_path / "mine")) / "package")
    assert "never measured" in readme()
    for word in str(tmp_path), str(DEMO.parent), "private0":
        assert not [name for name, content in first.items() if word.encode() in content]
    second = contents(yolo2dpu.build("package", **settings, calib=scenes("others", first=8)) / "package")
    assert first["selftest/picture.jpg"] == second["selftest/picture.jpg"]
    inputs = [np.frombuffer(each["selftest/input.bin"], np.int8) for each in (first, second)]  # at any two positions
    assert np.corrcoef(inputs)[0, 1] > 0.999


@pytest.fixture
def mislabelled():
    """Settings whose calibration images have labels with the classes in the wrong order."""
    return QUICK | {"names": DEMO.with_suffix(".names"), "calib": scenes("wrong", NAMES[1:] + NAMES[:1])}


def test_a_model_that_misses_the_labels_beside_its_pictures_is_reported_but_not_packaged(mislabelled):
    with pytest.raises(UserError, match=r"not fit to package.*AP50 of [0-4]\.\d.*force=yes"):
        yolo2dpu.build("package", **mislabelled)
    assert not Path("out/package").exists()
    assert (yolo2dpu.build("report", **mislabelled, val="wrong") / "report.html").exists()


def test_a_forced_package_is_marked_and_refused_again_until_the_labels_are_right(mislabelled):
    yolo2dpu.build("package", **mislabelled, val="wrong", force="yes")
    assert "KNOWN TO BE WRONG" in readme()
    with pytest.raises(UserError, match="not fit to package"):
        yolo2dpu.build("package")
    yolo2dpu.build("package", calib=scenes("right", NAMES))
    assert "WRONG" not in readme()
    assert "AP50" in readme()


@pytest.mark.parametrize(("change", "message"), [({}, "force=yes"), ({"size": 192}, "160")])
def test_the_elf_of_another_model_is_refused(demo, change, message):
    elf = shutil.copy(demo["out"] / "compile/dpu_yolo.elf", ".")
    settings = QUICK | {"calib": scenes("photos"), "elf": elf} | change
    with pytest.raises(UserError, match=rf"dpu_yolo\.elf.*{message}"):
        yolo2dpu.build("package", **settings)
    assert not Path("out/package").exists()


def test_anchors_in_grid_cells_stop_every_run_that_is_not_forced(demo):
    settings = {"model": demo["out"] / "frozen.pb", "anchors": "2,2,3,3,1,1,2,2,1,1,2,2"}
    yolo2dpu.build("freeze", **settings, force="yes")
    with pytest.raises(UserError, match="grid cells"):
        yolo2dpu.build("freeze")


def test_the_board_uses_the_packages_score_and_nms():
    cv2.imwrite("scene.png", scene(VALIDATION, 0)[0])

    def on_the_board(**thresholds):
        yolo2dpu.build("package", "detect", calib_count=4, refine="no", images="scene.png", **thresholds)
        Path("found.jsonl").unlink(missing_ok=True)
        run([PYTHON, "-B", "out/package/run.py", "detect", "scene.png", "--json=found.jsonl"], env=ON_THE_EMULATOR)
        found = json.loads(Path("found.jsonl").read_text())["detections"]
        assert found == json.loads(Path("out/detect/detections.json").read_text())["images"][0]["int8"]
        return len(found)

    assert on_the_board(score=0.01, nms=1) > on_the_board(score=0.01, nms=0.45) > on_the_board(score=0.999)


def test_a_deploy_model_that_was_calibrated_on_a_wider_range_is_not_packaged(demo):
    graph = load_quantized(demo["out"]).graph
    shifted = replace(graph.input, position=graph.input.position - 2)
    Path("deploy_model.pb").write_bytes(write_deploy(graph.replacing([shifted])))
    with pytest.raises(UserError, match=r"calibrated on another range.*force=yes"):
        yolo2dpu.build("package", model="deploy_model.pb", cfg=DEMO)
