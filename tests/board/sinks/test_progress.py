from types import SimpleNamespace

import pytest

from support.board import blank_frame, cats
from yolo2dpu.board.flow import Unreadable
from yolo2dpu.board.sinks import progress


@pytest.mark.parametrize(
    ("total", "line"), [(10, "2 frames of 10, 32 s left, 0.2 a second\n"), (None, "2 frames, 0.2 a second\n")]
)
def test_the_rate_is_printed_every_few_seconds(total, line, monkeypatch, capsys):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    sink = progress.ProgressSink(total)
    for _ in range(3):
        clock.now += 4
        sink.write(blank_frame(), cats())
    assert capsys.readouterr().err == line


def test_an_unreadable_frame_is_a_warning(capsys):
    progress.ProgressSink(1).write_unreadable(Unreadable("a.png", "a.png is corrupt"))
    assert capsys.readouterr().err == "warning: a.png is corrupt. It is passed over.\n"
