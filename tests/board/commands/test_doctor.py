import re
from pathlib import Path

import pytest

SOUND_SYSTEM = {
    "dev/dpu": "",
    "sys/module/dpu/parameters/version": "DPU Driver version 3.0.0\nBuild Label: Aug  1 2019 10:00:00\n",
    "proc/meminfo": "CmaTotal: 262144 kB\nCmaFree: 200000 kB",
}


def test_each_thing_that_is_missing_is_named_with_its_fix(board, tmp_path):
    printed = board.run("doctor", ok=False, env={"YOLO2DPU_SYSTEM_ROOT": str(tmp_path)}).stdout
    assert re.findall(r"FAIL +(\w+)", printed) == ["driver", "device", "memory"]
    assert "insmod" in printed
    assert "cma=256M" in printed


def test_a_sound_system_passes_every_check(board, tmp_path):
    for name, text in SOUND_SYSTEM.items():
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text(text)
    assert board.run("doctor", env={"YOLO2DPU_SYSTEM_ROOT": str(tmp_path)}).stdout.count("ok  ") == 7


@pytest.mark.parametrize("command", ["doctor", "selftest"])
@pytest.mark.parametrize(("env", "worker"), [({}, "The C library"), ({"CC": "absent"}, "The Python")])
def test_doctor_and_the_selftest_say_whether_the_c_is_in_use(board, command, env, worker):
    assert f"{worker} does the CPU's work" in board.run(command, ok=command == "selftest", env=env).stdout
