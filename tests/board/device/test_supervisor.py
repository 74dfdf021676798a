"""The supervisor under the board's Python: its two tasks, and a library that keeps failing."""

import os
import subprocess
import time

import pytest

from support import run
from support.board import PYTHON


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"STANDIN_FAULT_EVERY": "1"}, "keeps timing out"),
        ({"STANDIN_FAULT_EVERY": "-1"}, "signal 11"),
        ({"STANDIN_REFUSE": "fail to open DPU device"}, "There is no DPU"),
        ({"STANDIN_REFUSE": "DPU configuration mismatch"}, "another DPU"),
        ({"STANDIN_REFUSE": "DPU driver version mismatch with N2Cube. DPU driver version: 2.2.0"}, "too old"),
        ({"STANDIN_REFUSE": "No version info in DPU Driver version file"}, "install.sh"),
        ({"STANDIN_REFUSE": "Fail to map memory for DPU Kernel yolo: Address: 0x0, Size: 9"}, "cma=256M"),
        ({"STANDIN_REFUSE": "DPU configuration mismatch for kernel yolo.\nPlease update DNNC to"}, "DNNDK releases"),
        ({"YOLO2DPU_LIBN2CUBE": "absent/libn2cube.so"}, "Install DNNDK"),
    ],
)
def test_lasting_failures_name_their_fix(board, scenes, env, message):
    assert message in board.run("detect", scenes / "0000.png", ok=False, env=env).stderr


def test_the_next_input_is_copied_and_queued_while_the_dpu_still_runs(board, tmp_path):
    # The stand-in reads its answer from a named pipe, so the first run lasts until this test ends it.
    os.mkfifo(tmp_path / "answer")
    log = tmp_path / "log"
    log.touch()
    program = f"""
import sys; sys.path.insert(0, {str(board.package)!r})
from yolo2dpu.board.device.supervisor import Supervisor
from yolo2dpu.board.package import Package
dpu = Supervisor(Package({str(board.package)!r}))
dpu.submit(2)
dpu.submit(0)
print(dpu.wait()[0], dpu.wait()[0])
"""
    env = board.env | {"STANDIN_ANSWER": str(tmp_path / "answer"), "STANDIN_LOG": str(log)}
    del env["STANDIN_SOCKET"]
    with subprocess.Popen([PYTHON, "-c", program], env=env, stdout=subprocess.PIPE, text=True) as process:
        while log.read_text().count("arrives") < 2 and process.poll() is None:
            time.sleep(0.01)
        before_any_answer = log.read_text().split()
        with subprocess.Popen(["sh", "-c", 'exec cat /dev/zero 1<>"$0"', tmp_path / "answer"]) as zeros:
            printed, _ = process.communicate()
            zeros.kill()
    assert before_any_answer == ["arrives", "arrives"]
    assert printed == "2 0\n"


def test_runs_that_have_not_begun_are_not_waited_for_on_closing(board, tmp_path):
    program = f"""
import sys; sys.path.insert(0, {str(board.package)!r})
from yolo2dpu.board.device.supervisor import Supervisor
from yolo2dpu.board.package import Package
dpu = Supervisor(Package({str(board.package)!r}))
for slot in range(4):
    dpu.submit(slot)
dpu.close()
"""
    log = tmp_path / "log"
    log.touch()
    run([PYTHON, "-c", program], env=board.env | {"STANDIN_LOG": str(log), "STANDIN_MILLISECONDS": "1000"})
    assert log.read_text().count("arrives") <= 2
