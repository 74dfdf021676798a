"""`deploy` over real ssh to a board whose DPU, an emulator, gets one form of instruction wrong."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import yolo2dpu
from support import faulty_dpu, run
from support.board import PYTHON, stand_in_board
from support.faulty_dpu import HANGS, SPOILS
from support.ssh import dropbear
from yolo2dpu import UserError
from yolo2dpu.board.package import Package


@pytest.fixture
def board(two_programs, tmp_path):
    """A board behind ssh. `set_fault` chooses its DPU's fault, `deploy` sends it the package, `run` runs run.py."""
    Path("out").mkdir()
    shutil.copy(two_programs / "package.tar.gz", "out")
    script = tmp_path / "dpu.sh"
    env = {"YOLO2DPU_EMULATOR": f"/bin/sh {script}"}
    link = tmp_path / "home/yolo2dpu-yolo"
    with dropbear(tmp_path, env) as server:
        yield SimpleNamespace(
            link=link,
            env=env,
            set_fault=lambda fault, form: script.write_text(f'exec {faulty_dpu.command(fault, form, "hangs")} "$@"'),
            deploy=lambda **settings: yolo2dpu.build("deploy", **server | settings),
            run=lambda *arguments: run([PYTHON, "-B", link / "run.py", *arguments], env=env).stdout,
        )


def test_after_a_hang_the_boot_service_finds_the_right_boxes_with_the_cautious_program(board, two_programs, capfd):
    board.set_fault(HANGS, "POOL max 5x5/1")
    board.deploy(boot=f"detect {two_programs.parent / 'photos/0.png'} --json -")
    assert "the fast program hangs on this board" in " ".join(capfd.readouterr().err.split())
    assert json.loads(Path("home/selftest-report.json").read_text())["failing_forms"] == ["POOL max 5x5/1"]
    found = json.loads(run([Path("etc/init.d/yolo2dpu-yolo").absolute(), "run"], env=board.env).stdout)["detections"]
    assert found
    assert found == json.loads((two_programs / "detect/detections.json").read_text())["images"][0]["int8"]
    assert Path("hangs").read_text().count("hang") == 6


def test_each_package_keeps_its_own_program_through_a_deploy_and_rollbacks(board):
    board.set_fault(SPOILS, "DPTWISE kernel 1x1")
    board.deploy()
    board.set_fault(SPOILS, "no form")
    board.deploy()
    in_use = [board.run("doctor")]
    for _ in range(2):
        board.run("rollback")
        in_use.append(board.run("doctor"))
    assert ["The cautious program is in use" in text for text in in_use] == [False, True, False]
    assert ["The fast program is in use" in text for text in in_use] == [True, False, True]


def test_a_form_that_both_programs_use_is_named_and_the_old_package_is_kept(board):
    board.set_fault(SPOILS, "no form")
    board.deploy()
    old = board.link.resolve()
    board.set_fault(SPOILS, "CONV kernel 3x3")
    with pytest.raises(UserError, match=r"(?s)Any that was there is kept.*The failing form is CONV kernel 3x3\."):
        board.deploy()
    assert board.link.resolve() == old
    assert Package(str(old)).program.name == "fast"


def test_a_package_that_hangs_before_any_selftest_says_to_run_it(two_programs, tmp_path):
    with stand_in_board(two_programs, tmp_path) as board:
        failed = board.run("detect", two_programs.parent / "photos/0.png", ok=False, env={"STANDIN_FAULT_EVERY": "1"})
    assert "Run `selftest`, which falls back" in failed.stderr
