"""The `yolo2dpu` command: its mistakes, its output, and what it imports."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import yolo2dpu
from support import command, run


def cli(*tasks, **settings):
    return command("yolo2dpu", *tasks, *(f"{name}={value}" for name, value in settings.items()))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("help quantise", "Did you mean quantize"),
        ("quantise", "Did you mean quantize"),
        ("quantize metod=x", "Did you mean method"),
        ("quantize --size=416", "Write size=VALUE"),
        ("quantize size=big", "WIDTHxHEIGHT"),
        ("quantize refine=maybe", "refine=maybe"),
        ("quantize name=a;b", "letters, digits"),
        ("quantize model=yolov4", "not one of yolov3"),
        ("quantize model=yolov3", "Add calib=coco"),
        ("quantize calib=absent", "absent does not exist"),
        ("deploy host=-oProxyCommand=x", "is not an address"),
        ("deploy host=board boot=dtect", "would not run"),
        ("fit", "Add fps="),
        ("compile dnnc=absent", "is not a program"),
    ],
)
def test_mistakes_get_one_line_before_any_work(words, message):
    result = run(cli(*words.split()), ok=False)
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert not Path("out").exists()


def test_the_version_is_printed():
    assert re.fullmatch(r"yolo2dpu \d+\.\d+\.\d+\n", run(cli("--version")).stdout)


@pytest.mark.parametrize("words", [["status"], ["help"], ["list"], ["dataset", "calib=photos"]])
def test_a_reader_that_leaves_early_is_no_error(small, words):
    yolo2dpu.build("inspect", **small)
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run(command("yolo2dpu", *words), stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert result.stderr == ""
    assert result.returncode == (-signal.SIGPIPE if words == ["list"] else 0)


def test_an_up_to_date_run_imports_nothing_heavy(small):
    yolo2dpu.build("quantize", **small)
    result = run([sys.executable, "-X", "importtime", "-m", "yolo2dpu", *cli("quantize", **small)[1:]])
    assert "-- quantize (up to date)" in result.stdout
    assert ".  " not in result.stdout
    assert not re.search(r"\| +(tensorflow|numba|scipy|matplotlib|numpy|cv2|rich|jinja2)$", result.stderr, re.MULTILINE)


def test_plain_min_diffs_takes_a_darknet_model_to_an_elf_without_tensorflow(small):
    command = cli("quantize", "compile", **small | {"refine": "no"})[1:]
    imported = run([sys.executable, "-X", "importtime", "-m", "yolo2dpu", *command]).stderr
    assert re.search(r"\| +onnxruntime$", imported, re.MULTILINE)
    assert not re.search(r"\| +tensorflow$", imported, re.MULTILINE)
