"""Time limits on work that shows its progress."""

import math

import pytest

from yolo2dpu.common.console import track_each
from yolo2dpu.common.deadline import OutOfTime, seconds_left, time_limit


def test_work_stops_at_its_first_step_after_the_limit():
    done = []
    with pytest.raises(OutOfTime), time_limit(0):
        done.extend(track_each("abc", "working"))
    assert done == ["a"]


def test_the_last_step_is_not_thrown_away():
    with time_limit(0):
        assert list(track_each("a", "working")) == ["a"]


def test_an_inner_limit_cannot_extend_an_outer_one():
    with time_limit(0), time_limit(3600):
        assert seconds_left() <= 0
    assert seconds_left() == math.inf
