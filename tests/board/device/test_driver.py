"""bitstream= and dpu.ko, under the board's Python, with fakes for pynq, insmod, rmmod and sudo."""

import os
import shutil
from pathlib import Path

import pytest

import yolo2dpu
from support import run
from support.board import PYTHON, fake_pynq_image, stand_in_board

IMAGE_FOLDERS = "home/xilinx", f"lib/modules/{os.uname().release}/extra"


@pytest.fixture(scope="module")
def board(demo, tmp_path_factory):
    out = shutil.copytree(demo["out"], tmp_path_factory.mktemp("design") / "out")
    for name in "my.bit", "my.hwh", "dpu.ko":
        (out.parent / name).write_text("DPU Driver version 3.0.0\nBuild Label: Aug 1 2019 2.1")
    yolo2dpu.build("package", **demo | {"out": out, "bitstream": out.parent / "my.bit"})
    with stand_in_board(out, out.parent) as board:
        yield board


@pytest.fixture
def env(tmp_path):
    return fake_pynq_image(tmp_path)


def steps():
    """The first word of each thing that the fakes have done."""
    return [line.split()[0] for line in Path("steps").read_text().splitlines()]


def pretend_a_driver_is_loaded(users):
    Path("sys/module/dpu").mkdir(parents=True)
    Path("sys/module/dpu/refcnt").write_text(f"{users}\n")


def write_design_with_a_broken_driver():
    Path("other").mkdir()
    Path("other/my.bit").touch()
    Path("other/dpu.ko").touch()


def test_the_packed_driver_goes_in_after_the_design(board, env):
    assert "ok    driver   version 3.0.0\n" in board.run("doctor", env=env).stdout
    assert steps() == ["overlay", "insmod"]
    assert f"insmod {board.package}/dpu.ko" in Path("steps").read_text()


def test_a_loaded_driver_goes_out_before_the_design(board, env):
    pretend_a_driver_is_loaded(users=0)
    board.run("selftest", env=env)
    assert steps() == ["rmmod", "overlay", "insmod"]


def test_a_dpu_that_is_in_use_is_left_alone(board, env):
    pretend_a_driver_is_loaded(users=1)
    assert "in use" in board.run("selftest", env=env).stderr
    assert not Path("steps").exists()


@pytest.mark.parametrize("folder", IMAGE_FOLDERS)
def test_if_no_driver_loads_the_designs_own_is_named(board, env, folder):
    write_design_with_a_broken_driver()
    Path(folder).mkdir(parents=True)
    Path(folder, "dpu.ko").touch()
    printed = board.run("doctor", "--bitstream", "other/my.bit", ok=False, env=env).stdout
    assert "other/dpu.ko does not load (Invalid module format)" in printed


@pytest.mark.parametrize("folder", IMAGE_FOLDERS)
def test_the_images_own_driver_is_tried_next_and_its_version_checked(board, env, folder):
    write_design_with_a_broken_driver()
    Path(folder).mkdir(parents=True)
    Path(folder, "dpu.ko").write_text("DPU Driver version 2.2.0\nBuild Label: Apr 3 2019 3.0")
    printed = board.run("doctor", "--bitstream", "other/my.bit", ok=False, env=env).stdout
    assert "dpu.ko is version 2.2.0, and libn2cube needs 3.0.0" in printed


def test_where_sudo_cannot_ask_for_its_password_the_status_says_that_root_is_needed(board, env):
    refused = board.run("selftest", ok=False, env=env | {"FAKE_USER": "xilinx", "FAKE_PASSWORD": "yes"})
    assert refused.returncode == 77
    assert "Only root can load" in refused.stderr
    assert not Path("steps").exists()


def test_a_user_who_is_not_root_loads_through_sudo(board, env):
    assert "Self-test passed" in board.run("selftest", env=env | {"FAKE_USER": "xilinx"}).stdout
    assert steps() == ["sudo", "overlay", "insmod"]


def test_a_users_own_program_replaces_a_loaded_driver_through_sudo(board, env):
    pretend_a_driver_is_loaded(users=0)
    program = f"import sys; sys.path.insert(0, {str(board.package)!r}); import yolo2dpu.board as b; b.Detector()"
    run([PYTHON, "-c", program], env=board.env | env | {"FAKE_USER": "xilinx"})
    assert steps() == ["sudo", "rmmod", "overlay", "insmod"]


def test_pynq_is_found_in_its_own_environment(board, env):
    """From PYNQ 2.7 on it lies there, and needs a variable that only a login shell sets."""
    venv = Path("usr/local/share/pynq-venv").absolute()
    (venv / "bin").mkdir(parents=True)
    (venv / "pynq.py").write_text("import os\nos.environ['XILINX_XRT']\n" + Path("python/pynq.py").read_text())
    Path("python/pynq.py").unlink()
    (venv / "bin/python3").write_text(f'#!/bin/sh\nPYTHONPATH=$PYTHONPATH:{venv} exec {PYTHON} "$@"\n')
    (venv / "bin/python3").chmod(0o755)
    assert "Self-test passed" in board.run("selftest", env=env).stdout
    assert steps() == ["overlay", "insmod"]
