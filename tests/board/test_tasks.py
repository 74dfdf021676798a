"""Keypoints, masks and rotated boxes under the board's Python, numpy and OpenCV, with and without the C library."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from support import ROOT, program, run
from support.board import PYTHON
from support.task_heads import SCALE, decoded, random_outputs, task_model

SIZE = 320, 200
# Prints the JSON of each case without the C and with it, after overwriting the outputs, drawing and pickling.
PROGRAM = f"""
import json, pickle
import numpy as np
from yolo2dpu.board.model.decoder import Decoder
from yolo2dpu.board.model.drawing import annotated
from yolo2dpu.board.native.checking import load_library
for model, values in pickle.load(open("cases", "rb")):
    for loops in None, load_library(model.preprocessor, 7):
        outputs = [np.int8(each) for each in values]
        found = Decoder(model, 0.8, loops=loops).decode(outputs, [{SCALE}] * len(outputs), {SIZE})
        outputs[-1][:] = 0
        assert annotated(np.zeros((200, 320, 3), np.uint8), found).any()
        assert pickle.loads(pickle.dumps(found)) == found
        print(json.dumps(found.as_json()))
"""


@pytest.fixture
def _runtime():
    """A copy of board/ in the current folder, laid out as in a package."""
    shutil.copytree(ROOT / "board", "yolo2dpu/board", ignore=shutil.ignore_patterns("__pycache__"))
    Path("yolo2dpu/__init__.py").touch()


@pytest.mark.usefixtures("_runtime")
def test_the_board_gives_the_workstations_results():
    program("cc")
    models = [task_model(task) for task in ("pose", "segment", "obb")]
    cases = [(model, [output.tolist() for output in random_outputs(model)]) for model in models]
    Path("cases").write_bytes(pickle.dumps(cases, protocol=3))
    printed = [json.loads(line) for line in run([PYTHON, "-c", PROGRAM]).stdout.splitlines()]
    expected = [decoded(model, list(map(np.int8, values)), SIZE).as_json() for model, values in cases]
    assert printed[0::2] == expected
    assert printed[1::2] == expected
