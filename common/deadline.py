"""A time limit on long work. The work is stopped where it reports its progress, so it stays fit to resume."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_DEADLINE: ContextVar[float] = ContextVar("deadline", default=math.inf)


class OutOfTime(Exception):
    """Work was stopped because its time limit had passed."""


def now() -> float:
    """The clock that limits go by, in seconds from an arbitrary start."""
    return time.monotonic()


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Limit this thread's work in the block to `seconds`, or to what is left of an outer limit if that is less."""
    token = _DEADLINE.set(min(now() + seconds, _DEADLINE.get()))
    try:
        yield
    finally:
        _DEADLINE.reset(token)


def seconds_left() -> float:
    """The time until the innermost limit, which is negative once that has passed, and infinite without one."""
    return _DEADLINE.get() - now()


def check_time() -> None:
    """Raise `OutOfTime` if the limit has passed."""
    if seconds_left() <= 0:
        raise OutOfTime
