"""What release 1.0 left on a user's disk still opens. make_1_0.sh made the archive."""

import json
import tarfile
from pathlib import Path

import pytest

import yolo2dpu
from support import ROOT, command, contents, run
from support.board import PYTHON, stand_in_board
from yolo2dpu.pipeline.artifacts.schemas.compilation import Compilation
from yolo2dpu.pipeline.artifacts.schemas.detections import Detected
from yolo2dpu.pipeline.artifacts.schemas.evaluation import Evaluation
from yolo2dpu.pipeline.artifacts.schemas.fit import Fit
from yolo2dpu.pipeline.artifacts.schemas.inspection import Inspection
from yolo2dpu.pipeline.artifacts.schemas.quantization import Quantization
from yolo2dpu.pipeline.settings import load_settings


@pytest.fixture(autouse=True)
def _their_folder(tmp_path):
    for archive, folder in (
        (Path(__file__).with_name("1.0.tar.gz"), tmp_path),
        (tmp_path / "out/package.tar.gz", tmp_path / "out"),
    ):
        with tarfile.open(archive) as files:
            files.extractall(folder, filter="data")


@pytest.mark.parametrize("schema", [Compilation, Evaluation, Fit, Inspection, Quantization])
def test_its_json_files_are_read(schema):
    assert isinstance(schema.read(Path("out")), schema)


def test_the_output_folder_gives_the_boxes_that_it_gave_then(capsys):
    then = Detected.read(Path("out")).images[0]
    for quantized, expected in (True, then.int8), (False, then.float):
        network = yolo2dpu.load("out", quantized=quantized, score=0.3, nms=0.45)
        found = network.detect(f"photos/{then.image}").as_json()
        assert network.classes == ("cat", "dog")
        assert len(found) == len(expected) > 3
        for new, old in zip(found, expected, strict=True):
            assert new["label"] == old["label"]
            assert [new["score"], *new["box"]] == pytest.approx([old["score"], *old["box"]], abs=0.02)
    assert "warning" not in capsys.readouterr().err


def test_its_settings_files_are_read():
    assert load_settings({}).size == (32, 24)
    assert load_settings({"settings": "out/fit.toml"}).size == (32, 32)


def test_status_says_that_an_earlier_release_made_it():
    assert "an earlier release made it" in run(command("yolo2dpu", "status")).stdout


def test_the_demo_does_not_replace_it():
    Path("empty.toml").touch()
    assert "would replace" in run(command("yolo2dpu", "settings=empty.toml"), ok=False).stderr


def test_its_command_line_rebuilds_it_in_place():
    then = contents(Path("out"))
    run(command("yolo2dpu", "-a", "package", "detect", "evaluate", "calib_count=128"))
    now = contents(Path("out"))
    # Only the two files whose paths make_1_0.sh edited are not recognised as ours.
    assert [name for name in now if name.endswith(".orig")] == ["dataset.json.orig", "validation.json.orig"]
    for name in set(now) & set(then):
        if name.endswith(".json"):
            assert json.loads(then[name]).keys() <= json.loads(now[name]).keys(), name


def test_its_package_runs_under_todays_runtime(tmp_path):
    program = """
import sys, types
sys.modules["yolo2dpu"] = types.ModuleType("yolo2dpu")
sys.modules["yolo2dpu"].__path__ = [sys.argv.pop(1)]
from yolo2dpu.board import BoardError, Detection, Detector
with Detector(package="package", score=0.3, nms=0.45, bitstream=None) as detector:
    (boxes,) = detector.stream([sys.argv[1]])
    assert boxes == detector.detect(sys.argv[1]) and detector.restarts == 0 and detector.classes == ("cat", "dog")
    print([round(found.score, 5) for found in boxes], boxes[0]._fields)
sys.stdout.flush()
from yolo2dpu.board.commands.cli import main
sys.exit(main(["selftest", "--package", "package"]))
"""
    then = Detected.read(Path("out")).images[0]
    with stand_in_board(Path("out"), tmp_path) as board:
        printed = run([PYTHON, "-B", "-c", program, ROOT, f"photos/{then.image}"], env=board.env).stdout
    assert f"{[box['score'] for box in then.int8]} ('label', 'class_index', 'score', 'box')" in printed
    assert "Self-test passed" in printed
