"""Building the C library where it runs, and doing without it, under the board's Python and on ARM."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

import yolo2dpu
from support import arm_python, program, run
from support.board import COMPILER, PYTHON
from yolo2dpu.board.model.preprocessing import Preprocessor
from yolo2dpu.board.native.building import NoLibrary
from yolo2dpu.board.native.checking import load_library

IN_C = "The C library does the CPU's work"
STATUS = """
from yolo2dpu.board.native.checking import library_status
from yolo2dpu.board.package import Package
print(library_status(Package(".")))
"""
BOXES = """
import cv2, json, numpy
from yolo2dpu.board import Detector
with Detector() as detector:
    pictures = cv2.imread("../bgr.png"), numpy.load("../yuyv.npy")
    pictures += (cv2.imencode(".jpg", pictures[0])[1].tobytes(), open("../bgr.png", "rb").read())
    print(json.dumps([detector.detect(picture).as_json() for picture in pictures]))
"""


@pytest.fixture
def printed_by(board):
    """A function that runs a program in ./package, the demo's with nothing built, and gives what it prints."""
    shutil.copytree(board.package, "package", ignore=shutil.ignore_patterns("__pycache__"))

    def printed(source, python=PYTHON, **env):
        return run([python, "-c", source], cwd="package", env=board.env | {"CC": COMPILER} | env).stdout

    return printed


def write_compiler(script):
    """Write a shell script that stands for a compiler, and return its path."""
    path = Path("my compiler").resolve()
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return f"'{path}'"


def test_the_library_is_built_once(printed_by):
    compiler = write_compiler(f'echo built >>../builds; exec {COMPILER} "$@"')
    assert IN_C in printed_by(STATUS, CC=compiler)
    assert IN_C in printed_by(STATUS, CC=compiler)
    assert Path("builds").read_text() == "built\n" * 2  # the main library and the JPEG decoder


def test_a_changed_source_is_built_again(printed_by):
    printed_by(STATUS)
    with open("package/yolo2dpu/board/native/decoding.c", "a") as source:
        source.write("#error changed\n")
    assert "#error changed" in printed_by(STATUS)


@pytest.mark.parametrize("length", [0, 5000])
def test_a_kept_library_that_is_damaged_is_built_again(printed_by, length):
    printed_by(STATUS)
    (kept,) = Path("package/yolo2dpu/board/native/__pycache__").glob("main-*.so")
    kept.write_bytes(kept.read_bytes()[:length])
    assert IN_C in printed_by(STATUS)


def test_without_libjpegs_headers_only_the_jpeg_decoder_is_missing(printed_by):
    Path("jpeglib.h").write_text("#error no such header\n")
    status = printed_by(STATUS, CC=f"{COMPILER} -I..")
    assert IN_C in status
    assert "OpenCV decodes Motion JPEG" in status


def test_a_package_that_cannot_keep_the_library_still_uses_it(printed_by):
    Path("package/yolo2dpu/board/native/__pycache__").touch()  # which stops root too
    assert IN_C in printed_by(STATUS)


@pytest.mark.parametrize(
    ("compiler", "cause"),
    [
        ("absent-cc", "there is no C compiler `absent-cc`: install gcc"),
        ("false", "`false` failed, saying: nothing"),
        ("'cc", "CC has a quotation mark that is not closed"),
        (f"{COMPILER} -Dyolo2dpu_scan=other", "does not load"),
        (f"{COMPILER} -include ../wrong.h", "differs from the Python in its input from BGR"),
    ],
)
def test_without_a_right_library_the_status_says_why(printed_by, compiler, cause):
    Path("wrong.h").write_text("#include <math.h>\n#define lrintf(weight) 0\n")
    status = printed_by(STATUS, CC=compiler)
    assert status.startswith("The Python does the CPU's work")
    assert cause in status


def test_an_input_whose_position_is_out_of_the_librarys_range_is_left_to_the_python():
    with pytest.raises(NoLibrary, match="position 8"):
        load_library(Preprocessor(8, 8, 3, "letterbox", 128), 8)


def test_on_arm_the_neon_library_is_built_and_passes_its_check(printed_by):
    status = printed_by(STATUS, python=arm_python(), CC=str(Path(arm_python()).with_name("cc")))
    assert status == IN_C + ", and gives the Python's results.\n"
    (built,) = Path("package/yolo2dpu/board/native/__pycache__").glob("main-armv7l-*.so")
    assert "vtrn.8" in run([program("arm-linux-gnueabihf-objdump"), "-d", built]).stdout


@pytest.mark.parametrize("compiler", [COMPILER, "false"])
def test_the_c_and_the_python_find_the_same_objects_in_bgr_in_yuyv_and_in_bytes(printed_by, scenes, demo, compiler):
    shutil.copy(scenes / "0000.png", "bgr.png")
    np.save("yuyv.npy", cv2.cvtColor(cv2.imread("bgr.png"), cv2.COLOR_BGR2YUV_YUYV))
    expected = sorted(yolo2dpu.load(demo["out"]).detect("bgr.png"), key=lambda found: found.box)
    for found in json.loads(printed_by(BOXES, CC=compiler)):
        found.sort(key=lambda each: each["box"])
        assert [each["label"] for each in found] == [each.label for each in expected] != []
        np.testing.assert_allclose([each["box"] for each in found], [each.box for each in expected], atol=4)


@pytest.mark.parametrize(
    "view", [np.s_[::-1], np.s_[:, ::-1], np.s_[..., ::-1], np.s_[3:20, 5:30], np.s_[::2, ::3], np.s_[:1, :1]]
)
def test_a_view_of_an_array_gives_the_input_of_its_copy(view):
    preprocessor = Preprocessor(40, 24, 3, "letterbox", 114)
    library = load_library(preprocessor, 6)
    picture = np.random.default_rng(0).integers(0, 256, (33, 47, 3), np.uint8)[view]
    from_view, from_copy = np.zeros((2, *preprocessor.shape), np.int8)
    library.preprocess(preprocessor, picture, 6, from_view)
    library.preprocess(preprocessor, picture.copy(), 6, from_copy)
    np.testing.assert_array_equal(from_view, from_copy)
