"""The model of the board's frame rate."""

import subprocess
import sys

import pytest

from support.task_heads import task_model
from yolo2dpu.board import rates
from yolo2dpu.board.model.description import read_description
from yolo2dpu.board.model.preprocessing import RESIZES, Preprocessor
from yolo2dpu.board.model.tiling import Tiling
from yolo2dpu.board.rates import MJPEG, YUYV, Stages, Workload, estimate_stages, workload_of

YOLOV5N = Workload(
    416, 416, 3, False, output_bytes=904_995, objectness_values=10_647, class_values=0, task="detect", tiling=None
)


def description(head):
    stored = {"width": 64, "height": 32, "channels": 3, "classes": ["a", "b"], "heads": [head | {"scale_x_y": 1}]}
    return read_description(stored)


@pytest.mark.parametrize(
    ("stages", "fps", "limit"),
    [
        (Stages(capture=5, preprocess=10, transfer=10, dpu=25, postprocess=20), 40, rates.DPU),
        (Stages(capture=1, preprocess=1, transfer=1, dpu=10, postprocess=20), 50, rates.MAIN_THREAD),
        (Stages(capture=40, preprocess=30, transfer=10, dpu=45, postprocess=20), 20, rates.BOTH_CORES),
    ],
)
def test_the_busiest_part_sets_the_rate(stages, fps, limit):
    assert (stages.fps, stages.limit) == (fps, limit)


def test_a_head_with_anchors_has_its_objectness_scanned():
    model = description({"shape": [2, 4, 21], "anchors": [[8, 8], [9, 9], [10, 10]]})
    assert workload_of(model) == Workload(
        64, 32, 3, False, output_bytes=168, objectness_values=24, class_values=0, task="detect", tiling=None
    )


def test_a_head_without_objectness_has_its_classes_scanned():
    model = description({"shape": [2, 4, 66], "anchors": [[16, 16]], "kind": "distances"})
    assert workload_of(model) == Workload(
        64, 32, 3, False, output_bytes=528, objectness_values=0, class_values=16, task="detect", tiling=None
    )


@pytest.mark.parametrize("resize", RESIZES)
@pytest.mark.parametrize("frame", [(640, 480), (480, 640), (1280, 720), (160, 120)])
def test_the_resized_picture_is_the_one_that_preprocessing_makes(resize, frame):
    place = Preprocessor(416, 320, 3, resize, 128).placement(frame)
    workload = YOLOV5N._replace(height=320, is_stretched=resize == "stretch")
    assert workload.resized(frame) == pytest.approx((place.width, place.height), abs=0.5)


def test_each_tile_costs_what_a_frame_of_its_size_does_and_the_frame_is_captured_once():
    tiled = estimate_stages(YOLOV5N._replace(tiling=Tiling(3, 2)), 20, (1920, 1080))
    one = estimate_stages(YOLOV5N, 20, (740, 600))
    assert tiled.capture == estimate_stages(YOLOV5N, 20, (1920, 1080)).capture
    assert (tiled.preprocess, tiled.transfer, tiled.dpu) == pytest.approx((6 * one.preprocess, 6 * one.transfer, 120))
    assert 6 * one.postprocess < tiled.postprocess < 8 * one.postprocess


@pytest.mark.parametrize(
    ("tiling", "frame"),
    [
        (None, (640, 480)),
        (Tiling(2, 1), (640, 480)),
        (Tiling(3, 2), (1280, 720)),
        (Tiling(4, 3), (1920, 1080)),
        (Tiling(8, 8), (3840, 2160)),
    ],
)
def test_the_usual_frame_has_the_detail_that_the_tiles_can_use(tiling, frame):
    assert YOLOV5N._replace(tiling=tiling).usual_frame == frame


@pytest.mark.parametrize("pixel_format", [YUYV, MJPEG])
def test_the_python_alone_takes_longer_than_the_c(pixel_format):
    with_c = estimate_stages(YOLOV5N, 0, pixel_format=pixel_format)
    without_c = estimate_stages(YOLOV5N, 0, pixel_format=pixel_format, is_native=False)
    assert without_c.cpu > 1.5 * with_c.cpu


def test_a_large_motion_jpeg_frame_leaves_the_dpu_waiting_and_a_yuyv_one_does_not():
    assert estimate_stages(YOLOV5N, 24, (1280, 720), MJPEG).limit == rates.BOTH_CORES
    assert estimate_stages(YOLOV5N, 24, (1280, 720), YUYV).limit == rates.DPU


def test_importing_the_model_loads_no_numpy():
    code = "import sys, yolo2dpu.board.rates; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize("is_native", [True, False])
@pytest.mark.parametrize("task", ["pose", "segment", "obb"])
def test_keypoints_masks_and_angles_take_time_to_copy_and_to_decode(task, is_native):
    boxes = estimate_stages(workload_of(task_model("detect")), 0, is_native=is_native)
    more = estimate_stages(workload_of(task_model(task)), 0, is_native=is_native)
    assert more.transfer > boxes.transfer
    assert more.postprocess > boxes.postprocess
