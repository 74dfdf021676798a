"""`run.py bench`, on the stand-in for the DPU's library."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from yolo2dpu.board.commands.bench import yuyv_of
from yolo2dpu.pipeline.artifacts.schemas.compilation import Compilation
from yolo2dpu.pipeline.artifacts.schemas.inspection import Inspection
from yolo2dpu.pipeline.rates import BoardRates
from yolo2dpu.pipeline.settings import load_settings

STAGES = "capture", "preprocess", "transfer", "dpu", "postprocess"


def bench(board, *arguments, **environment):
    """Run `bench` on three frames, and return what it printed and its bench.json."""
    printed = board.run("bench", "--frames", 3, "--json", "bench.json", *arguments, env=environment).stdout
    return printed, json.loads(Path("bench.json").read_text())


def test_bench_reports_the_dpus_own_time(board):
    _, times = bench(board, STANDIN_MILLISECONDS="30")
    assert times["dpu_ms"] >= 30
    assert 0 < times["fps"] < 1000 / 30
    assert times["preprocess_ms"] > 0


def test_it_prints_each_stage_and_the_limit_that_it_stores(board):
    printed, times = bench(board)
    assert [stage for stage in STAGES if f"{stage:12} {times[stage + '_ms']:8.2f} ms" not in printed] == []
    assert f"frames a second, overlapped, limited by {times['limit']}\n" in printed
    assert f"Motion JPEG takes {times['jpeg_ms']:.2f} ms" in printed
    assert "640x480 YUYV" in printed


def test_its_file_replaces_the_estimates_of_the_same_model(board, demo):
    _, times = bench(board, "--camera-size", "320x240", STANDIN_MILLISECONDS="5")
    rates = BoardRates(load_settings({"bench": "bench.json"}))
    stages = rates.stages(Inspection.read(demo["out"]).cpu_work, Compilation.read(demo["out"]).cycles)
    assert rates.frame_of() == (320, 240)
    assert stages == pytest.approx([times[f"{stage}_ms"] for stage in STAGES])


def test_without_a_compiler_it_says_that_the_python_works(board):
    printed, times = bench(board, CC="no-such-compiler")
    assert "The Python does the CPU's work" in printed
    assert times["conditions"]["native"] is False


def test_a_picture_of_an_odd_width_is_timed_at_the_next_even_one(board):
    cv2.imwrite("odd.png", np.zeros((31, 45, 3), np.uint8))
    _, times = bench(board, "odd.png")
    assert times["conditions"]["frame"] == [46, 31]


@pytest.mark.parametrize(("size", "message"), [("0x480", "has no pixels"), ("60000x60000", "the board's limit")])
def test_an_impossible_frame_size_is_refused(board, size, message):
    assert message in board.run("bench", "--camera-size", size, ok=False).stderr


def test_its_yuyv_is_what_opencv_reads_back():
    pairs = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    image = pairs.repeat(2, axis=1)
    back = cv2.cvtColor(yuyv_of(image), cv2.COLOR_YUV2BGR_YUYV)
    assert np.abs(back.astype(int) - image).max() <= 2
