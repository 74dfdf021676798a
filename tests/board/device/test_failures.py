import pytest

from yolo2dpu.board import BoardError
from yolo2dpu.board.device.failures import DpuFailure, explain_exit


@pytest.mark.parametrize(
    "log", ["fail to open DPU device", "DPU memory space used out", "Invalid Node name\nFail to load DPU kernel"]
)
def test_a_fault_of_the_boards_setup_is_not_blamed_on_the_program(log):
    assert type(explain_exit(255, log)) is BoardError


@pytest.mark.parametrize("log", ["DPU timeout while execute DPU Task", "Fail to load DPU kernel", "anything else", ""])
def test_any_other_fault_may_be_the_programs(log):
    assert type(explain_exit(255, log)) is DpuFailure


def test_of_a_traceback_only_the_error_is_quoted():
    error = explain_exit(1, "Traceback (most recent call last):\n  File worker.py\nOSError: no such thing\n")
    assert str(error) == "Run `doctor`. (libn2cube exited, saying: OSError: no such thing)"
