"""Progress, where there is no terminal to draw on."""

from types import SimpleNamespace

import pytest

from yolo2dpu.common import console


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(console, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_quick_work_prints_nothing(clock, capsys):
    with console.Meter("work", 100) as meter:
        clock.now = 1
        meter.update(50)
    assert capsys.readouterr().err == ""


def test_the_time_left_ignores_the_work_of_an_earlier_run(clock, capsys):
    with console.Meter("work", 100) as meter:
        meter.skip(50)
        clock.now = 20
        meter.update(10)
    assert capsys.readouterr().err == "  work: 60%, 80 s left\n"
