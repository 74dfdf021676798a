"""The DPU core's limit of 8 hours, on a stand-in board whose uptime the tests set."""

from pathlib import Path

import pytest

from support import run
from support.board import PYTHON, fake_pynq_image

ALWAYS_HANGS = {"STANDIN_FAULT_EVERY": "1"}


def booted(hours_ago):
    """The environment of a board that has been up for so long."""
    Path("proc").mkdir(exist_ok=True)
    Path("proc/uptime").write_text(f"{hours_ago * 3600:.2f} 12.00\n")
    return {"YOLO2DPU_SYSTEM_ROOT": str(Path.cwd())}


@pytest.mark.parametrize(("hours", "status"), [(2.5, "note"), (8.5, "WARN")])
def test_doctor_states_the_limit_and_the_designs_age(board, hours, status):
    printed = board.run("doctor", ok=False, env=booted(hours)).stdout
    (line,) = [line for line in printed.splitlines() if "limit of 8 hours" in line]
    assert line.startswith(status)
    assert f"the board booted {hours} hours ago" in line


def test_a_run_that_stops_past_the_limit_names_it_first(board, scenes):
    stderr = board.run("detect", scenes / "0000.png", ok=False, env=booted(8.1) | ALWAYS_HANGS).stderr
    assert stderr.startswith("error: Xilinx's DPU core states a limit of 8 hours")
    assert "booted 8.1 hours ago. Reboot" in stderr
    assert "DPU timeout" in stderr


def test_a_run_that_stops_before_the_limit_does_not_name_it(board, scenes):
    assert "hours" not in board.run("detect", scenes / "0000.png", ok=False, env=booted(7.9) | ALWAYS_HANGS).stderr


def test_a_fault_of_setup_is_not_blamed_on_the_limit(board, scenes):
    env = booted(9) | {"STANDIN_REFUSE": "fail to open DPU device"}
    assert "hours" not in board.run("detect", scenes / "0000.png", ok=False, env=env).stderr


def test_a_run_that_goes_on_past_the_limit_is_warned_once(board, scenes):
    stderr = board.run("detect", scenes, "--frames=3", env=booted(8)).stderr
    assert stderr.count("limit of 8 hours") == 1


AGEING_PROGRAM = """
import sys
sys.path.insert(0, sys.argv[1])
from yolo2dpu.board import BoardError, Detector
with Detector(bitstream="my.bit") as detector:
    with open("proc/uptime", "w") as file:
        print(float(sys.argv[3]) * 3600, file=file)
    try:
        detector.detect(sys.argv[2])
    except BoardError as error:
        print(error)
"""


@pytest.mark.parametrize(("hours", "start"), [(107, "The DPU keeps timing out"), (109, "Xilinx's DPU core states")])
def test_a_design_that_the_run_loaded_ages_from_then(board, scenes, tmp_path, hours, start):
    Path("my.bit").touch()
    env = board.env | fake_pynq_image(tmp_path) | booted(100) | ALWAYS_HANGS
    printed = run([PYTHON, "-B", "-c", AGEING_PROGRAM, board.package, scenes / "0000.png", str(hours)], env=env).stdout
    assert printed.startswith(start)
    assert ("this run loaded it 9.0 hours ago" in printed) == (hours == 109)
