"""The demo's package with tiles, under the board's Python, held against the workstation's boxes."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from support import run
from support.board import PYTHON, StandInBoard
from support.camera import Cameras, Mode, as_yuyv, build_driver, yuyv_mode
from yolo2dpu import UserError
from yolo2dpu.board import BoardError
from yolo2dpu.board.model.suppression import overlaps
from yolo2dpu.board.model.tiling import Tiling, stored_tiling
from yolo2dpu.board.package import Package
from yolo2dpu.pipeline.artifacts.loaders import load_quantized
from yolo2dpu.pipeline.deployment.packaging import write_package
from yolo2dpu.pipeline.inference import Network

TILING = Tiling(3, 1)


def with_tiling(package, folder, stored):
    """Copy a package into a folder, with those members added to its model."""
    shutil.copytree(package, folder)
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["model"] |= stored
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


@pytest.fixture(scope="module")
def tiled(board, tmp_path_factory):
    folder = with_tiling(board.package, tmp_path_factory.mktemp("tiled") / "package", stored_tiling(TILING))
    return StandInBoard(folder, board.env)


@pytest.fixture(scope="module")
def wide(scenes):
    """Three of the demo's scenes side by side."""
    return np.hstack([cv2.imread(str(scenes / f"000{number}.png")) for number in range(3)])


@pytest.fixture(scope="module")
def network(demo):
    return Network(replace(load_quantized(demo["out"]), tiling=TILING))


def boxes_of(printed):
    """Each frame's boxes, from JSON lines."""
    return [json.loads(line)["detections"] for line in printed.splitlines()]


def test_wide_and_upright_pictures_get_the_workstations_boxes_though_the_dpu_crashes(tiled, wide, network):
    pictures = [wide, wide.transpose(1, 0, 2)] * 3  # more frames than slots
    Path("pictures").mkdir()
    for number, picture in enumerate(pictures):
        cv2.imwrite(f"pictures/{number}.png", picture)
    printed = tiled.run("detect", "pictures", "--json=-", env={"STANDIN_FAULT_EVERY": "-8"}).stdout
    expected = [network.detect(picture).as_json() for picture in pictures[:2]]
    assert all(len(boxes) > 3 for boxes in expected)
    assert boxes_of(printed) == expected * 3


def test_a_detector_with_room_for_one_frame_streams_the_same_boxes_without_the_c(tiled, wide, network):
    np.save("wide.npy", wide)
    program = f"""
import sys; sys.path.insert(0, {str(tiled.package)!r})
import json, numpy
from yolo2dpu.board import Detector, inference
inference._TILES_BYTES = 0
wide = numpy.load("wide.npy")
with Detector() as detector:
    print(json.dumps([found.as_json() for found in detector.stream([wide, 0 * wide[:1, :2], wide])]))
"""
    printed = run([PYTHON, "-c", program], env=tiled.env | {"CC": "false"}).stdout
    expected = network.detect(wide).as_json()
    between = network.detect(0 * wide[:1, :2]).as_json()
    assert between != expected
    assert json.loads(printed) == [expected, between, expected]


def test_a_camera_is_asked_for_more_pixels_and_its_yuyv_is_cut_up(board, scenes, demo, tmp_path):
    tiling = Tiling(5, 4)
    package = with_tiling(board.package, tmp_path / "package", stored_tiling(tiling))
    picture = np.zeros((720, 1280, 3), np.uint8)  # most tiles are alike, and so are emulated once
    picture[:192, 130:386] = cv2.imread(str(scenes / "0000.png"))
    cameras = Cameras(tmp_path, build_driver(tmp_path))
    cameras.plug(0, [Mode(size=(640, 480)), yuyv_mode([picture])])
    done = StandInBoard(package, board.env | cameras.env).run("detect", "camera", "--frames=1", "--json=-")
    assert "YUYV, 1280x720, " in done.stderr
    (found,) = boxes_of(done.stdout)
    expected = Network(replace(load_quantized(demo["out"]), tiling=tiling), score=0.6).detect(as_yuyv(picture))
    assert len(expected) > 1
    assert overlaps(expected.corners, np.array([each["box"] for each in found])).max(axis=1).min() > 0.8


def test_bench_times_all_of_a_frames_tiles(tiled):
    printed = tiled.run("bench", "--frames=1", "--json=bench.json", env={"STANDIN_MILLISECONDS": "10"}).stdout
    times = json.loads(Path("bench.json").read_text())
    assert "3x1 tiles" in printed
    assert times["dpu_ms"] >= 30
    assert times["conditions"]["cpu_work"]["tiling"] == [3, 1, 0.2]


def test_tiles_that_the_boards_memory_cannot_hold_are_not_packaged(demo):
    model = replace(load_quantized(demo["out"]).resized(1280, 1280), tiling=Tiling(8, 8))
    with pytest.raises(UserError, match="Use fewer tiles="):
        write_package(Path("package"), model, None, demo["out"], {}, None)


@pytest.mark.parametrize("tiling", [{"columns": 0, "rows": 2}, {"columns": 2}, "3x2"])
def test_an_unsound_tiling_is_a_damaged_manifest(board, tiling):
    manifest = json.loads((board.package / "manifest.json").read_text())
    manifest["model"]["tiling"] = tiling
    Path("manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(BoardError, match="is damaged"):
        Package(".")
