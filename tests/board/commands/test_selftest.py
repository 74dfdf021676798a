from pathlib import Path

from support import run


def test_the_simulators_outputs_pass(board):
    assert "bit for bit" in board.run("selftest").stdout


def test_one_wrong_bit_fails(board):
    answer = bytearray(b"".join(path.read_bytes() for path in sorted(board.package.glob("selftest/output*.bin"))))
    answer[-1] ^= 1
    Path("answer").write_bytes(answer)
    env = board.env | {"STANDIN_ANSWER": str(Path("answer").absolute())}
    del env["STANDIN_SOCKET"]
    printed = run(board.command("selftest"), ok=False, env=env).stdout
    assert printed.count("all equal") == 2
    assert "1 differ, by up to 1" in printed


def test_a_fault_of_the_second_task_alone_fails_the_selftest(board):
    # The first run lasts long enough that the other task gets the second.
    result = board.run("selftest", ok=False, env={"STANDIN_SPOIL_TASK": "2", "STANDIN_MILLISECONDS": "1000"})
    assert "1 differ, by up to 1" in result.stdout
