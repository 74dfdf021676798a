"""The demo, pruned, cut down to two classes and fine-tuned, all the way to the board."""

import json

import pytest

import yolo2dpu
from support import run
from support.board import stand_in_board
from support.models import pictures, read
from yolo2dpu.calibration.sensitivity.head_error import HoldoutError
from yolo2dpu.pipeline.artifacts.loaders import load_float


@pytest.fixture(scope="module")
def out(tmp_path_factory, quick_pruning):
    settings = {"prune": 0.2, "classes": "triangle,disc", "finetune": 4, "size": "160x128"}
    folder = tmp_path_factory.mktemp("pruned") / "out"
    return yolo2dpu.build("package", "report", calib_count=12, val_count=16, out=folder, **settings)


@pytest.fixture(scope="module")
def evaluation(out):
    return json.loads((out / "evaluation.json").read_text())


def test_only_the_kept_classes_are_evaluated(evaluation):
    assert set(evaluation["int8"]["per_class"]) == {"disc", "triangle"}


def test_most_of_the_accuracy_is_kept(evaluation):
    assert evaluation["int8"]["ap50"] > evaluation["float"]["ap50"] - 0.15


def test_the_report_tells_of_the_fine_tuning(out):
    report = (out / "report.html").read_text()
    assert "int8, fine-tuned" in report
    assert "4 steps of fine-tuning" in report


def test_the_darknet_files_hold_the_pruned_model(out):
    as_darknet = read(out / "pruned/pruned.cfg", names=out / "pruned/pruned.names")
    assert HoldoutError(load_float(out / "pruned"), pictures(2, (128, 160, 3)))(as_darknet.graph) < 1e-6


def test_the_package_passes_the_boards_self_test(out, tmp_path):
    with stand_in_board(out, tmp_path) as board:
        assert "bit for bit" in run(board.command("selftest"), env=board.env).stdout


def test_the_board_finds_a_kept_class(out, tmp_path):
    with stand_in_board(out, tmp_path) as board:
        assert "triangle" in run(board.command("detect", out / "validation"), env=board.env).stdout
