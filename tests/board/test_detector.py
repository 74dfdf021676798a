"""`Detector` in a user's own program, under the board's Python."""

from pathlib import Path

import pytest

from support import run
from support.board import PYTHON


@pytest.fixture
def printed_by(board, scenes):
    """A function that runs a program which has `image`, `Detector` and `BoardError`, and returns what it prints."""
    start = f"""
import sys; sys.path.insert(0, {str(board.package)!r})
import cv2
from yolo2dpu.board import BoardError, Detector
image = cv2.imread({str(scenes / "0000.png")!r})
"""
    return lambda program, **env: run([PYTHON, "-c", start + program], env=board.env | env).stdout


def test_pynq_loads_the_bitstream_first(printed_by):
    Path("pynq.py").write_text("def Overlay(path):\n    print('loaded', path)\n")
    Path("my.bit").touch()
    program = """
with Detector(bitstream="my.bit") as detector:
    print(detector.detect(image)[0].label)
"""
    loaded, label = printed_by(program, YOLO2DPU_SYSTEM_ROOT=str(Path.cwd())).splitlines()
    assert loaded == f"loaded {Path('my.bit').resolve()}"
    assert label in ("disc", "box", "triangle")


def test_a_crash_costs_a_restart_and_changes_no_box(printed_by):
    program = """
with Detector() as detector:
    first, second, third = [detector.detect(image) for _ in range(3)]
    print(len(first) > 0, first == second == third, detector.restarts)
"""
    assert printed_by(program, STANDIN_FAULT_EVERY="-3") == "True True 1\n"


def test_a_black_picture_in_grey_has_no_boxes(printed_by):
    program = """
with Detector() as detector:
    print(detector.detect(image[:, :, 0] * 0) == [])
"""
    assert printed_by(program) == "True\n"


def test_detect_in_the_middle_of_a_stream_is_right_and_ends_the_stream(printed_by):
    program = """
with Detector() as detector:
    first = detector.detect(image)
    stream = detector.stream([image * 0] * 3)
    next(stream)
    print(detector.detect(image) == first)
    try:
        next(stream)
    except BoardError as error:
        print(error)
"""
    is_right, refusal = printed_by(program, STANDIN_FAULT_EVERY="-3").splitlines()  # the unfinished frame crashes
    assert is_right == "True"
    assert "in the middle of a stream" in refusal


def test_an_interrupt_during_a_restart_leaves_a_detector_that_works(printed_by):
    program = """
from yolo2dpu.board.device.supervisor import Supervisor
with Detector() as detector:
    first = detector.detect(image)
    spawn = Supervisor._spawn
    def interrupted(self):
        Supervisor._spawn = spawn
        spawn(self)
        raise KeyboardInterrupt
    Supervisor._spawn = interrupted
    try:
        detector.detect(image)
    except KeyboardInterrupt:
        print(detector.detect(image) == first)
"""
    assert printed_by(program, STANDIN_FAULT_EVERY="2") == "True\n"
