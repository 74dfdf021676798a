"""The ctypes structures and request codes against <linux/videodev2.h>, and the stand-in against another reader."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support import ROOT, arm_python, program, run
from support.board import COMPILER, PYTHON
from support.camera import PATIENCE, Cameras, Mode, build_driver, yuyv_mode

# Prints each fact of v4l2.py as a C expression and its value.
FACTS = """
import ctypes, json, runpy, sys
facts = {}
def add_members(struct, prefix, start, layout):
    for name, kind in layout._fields_:
        offset = start + getattr(layout, name).offset
        is_named = not name.startswith("_")
        if is_named:
            facts["offsetof({}, {})".format(struct, prefix + name)] = offset
            facts["sizeof((({} *)0)->{})".format(struct, prefix + name)] = ctypes.sizeof(kind)
        if hasattr(kind, "_fields_"):
            add_members(struct, prefix + name + "." if is_named else prefix, offset, kind)
for name, value in runpy.run_path(sys.argv[1]).items():
    if isinstance(value, int) and not name.startswith("_"):
        facts[name if name.startswith("VIDIOC") else "V4L2_" + name] = value
    elif hasattr(value, "_fields_") and not name.startswith("_"):
        struct = " ".join(value.__doc__.split()[:2]).strip(":,")
        facts["sizeof({})".format(struct)] = ctypes.sizeof(value)
        add_members(struct, "", 0, value)
print(json.dumps(facts))
"""


def facts_of(python):
    return json.loads(run([python, "-c", FACTS, ROOT / "board/sources/v4l2.py"]).stdout)


def complaints(compiler, facts):
    """What a C compiler says against some facts, given its own videodev2.h."""
    lines = ["#include <stddef.h>", "#include <sys/time.h>", "#include <linux/videodev2.h>"]
    lines += [f'_Static_assert({fact} == {value}ull, "{fact} is not {value}");' for fact, value in facts.items()]
    # The board's time_t is a long, and newer toolchains' is not by default.
    command = [program(compiler), "-U_TIME_BITS", "-fsyntax-only", "-x", "c", "-"]
    return subprocess.run(command, input="\n".join(lines), capture_output=True, text=True).stderr


def test_the_layouts_are_the_headers_on_32_bit_arm():
    facts = facts_of(arm_python())
    assert facts["sizeof(struct v4l2_buffer)"] == 68
    assert facts["offsetof(struct v4l2_buffer, timestamp.tv_usec)"] == 24
    assert facts["VIDIOC_DQBUF"] == 0xC0445611
    assert complaints("arm-linux-gnueabihf-gcc", facts) == ""


def test_the_layouts_are_the_headers_where_the_boards_python_runs():
    assert complaints(COMPILER, facts_of(PYTHON)) == ""


def test_a_workstations_layouts_are_not_those_of_32_bit_arm():
    assert "VIDIOC_DQBUF is not" in complaints("arm-linux-gnueabihf-gcc", facts_of(sys.executable))


def test_opencvs_own_reader_gets_the_stand_ins_pictures(tmp_path):
    cameras = Cameras("root", build_driver(tmp_path, "cc"))
    orange = np.full((48, 64, 3), (30, 120, 240), np.uint8)
    node = cameras.plug(0, [yuyv_mode([orange])])
    script = "import cv2, sys; print(cv2.VideoCapture(sys.argv[1], cv2.CAP_V4L2).read()[1].tolist())"
    printed = run([sys.executable, "-c", script, node.path], env=os.environ | cameras.env).stdout
    assert np.array(json.loads(printed)) == pytest.approx(orange, abs=2)


def vivid_nodes():
    """The capture nodes of the kernel's virtual camera, which `sudo modprobe vivid` loads."""
    names = sorted(Path("/sys/class/video4linux").glob("video*/name"))
    return [f"/dev/{name.parent.name}" for name in names if re.match(r"vivid-\d+-vid-cap", name.read_text())]


CAPTURE = """
import itertools, json, sys, time
from board.sources.opening import open_source
frames = itertools.islice(open_source("camera", (640, 360)).frames(()), 3)
print(json.dumps([[frame.number, time.monotonic() - frame.time, frame.image.shape] for frame in frames]))
"""


def check_capture(python, env):
    """Check that a Python gets three frames of YUYV in order, with times on its own clock."""
    done = run([python, "-B", "-c", CAPTURE], env=os.environ | env | {"PYTHONPATH": str(ROOT)})
    numbers, ages, shapes = zip(*json.loads(done.stdout), strict=True)
    assert "YUYV, 640x360" in done.stderr
    assert numbers[0] < numbers[1] < numbers[2]
    assert all(0 <= age < PATIENCE for age in ages)
    assert shapes == ([360, 640, 3],) * 3


@pytest.mark.parametrize("device", ["vivid" if vivid_nodes() and COMPILER == "cc" else "stand-in"])
def test_frames_come_from_vivid_if_it_is_loaded_and_else_from_the_stand_in(device, cameras):
    if device == "vivid":
        (cameras.root / "dev/video0").symlink_to(vivid_nodes()[0])  # so that no real camera is opened
        check_capture(PYTHON, {"YOLO2DPU_SYSTEM_ROOT": str(cameras.root)})
    else:
        cameras.plug(0, [Mode(size=(640, 360))])
        check_capture(PYTHON, cameras.env)


def test_frames_come_from_the_stand_in_on_32_bit_arm(tmp_path):
    cameras = Cameras("root", build_driver(tmp_path, "arm-linux-gnueabihf-gcc"))
    cameras.plug(0, [Mode(size=(640, 360))])
    check_capture(arm_python(), cameras.env)
