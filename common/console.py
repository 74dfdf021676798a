"""Messages and progress. Users' text is printed as it is, never as markup."""

import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

from yolo2dpu.common.deadline import check_time

if TYPE_CHECKING:  # rich is imported on first use, which an idle run never comes to
    from rich.progress import Progress

T = TypeVar("T")

_LOG_INTERVAL = 10.0  # seconds between progress lines when there is no terminal to draw on
_QUIET_START = 0.3  # seconds; quicker work shows nothing
# Held by the one `Meter` that draws a bar. Those of tasks that run beside it print lines.
_TERMINAL = threading.Lock()
_GATHERED: ContextVar[list[str] | None] = ContextVar("gathered warnings", default=None)


def say(text: str, end: str = "\n") -> None:
    """Print to standard output at once. If nothing reads that any more, later output is discarded."""
    try:
        print(text + end, end="", flush=True)  # in one write, since two tasks may run at a time
    except BrokenPipeError:  # its reader, such as `head`, has seen enough. The work goes on
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def warn(text: str) -> None:
    """Print a warning to standard error, unless `gathered_warnings` takes it."""
    gathered = _GATHERED.get()
    if gathered is None:
        print(f"warning: {text}", file=sys.stderr, flush=True)
    else:
        gathered.append(text)


@contextmanager
def gathered_warnings() -> Iterator[list[str]]:
    """Put this thread's warnings into a list in place of printing them, so that they can be stored with a result."""
    gathered: list[str] = []
    token = _GATHERED.set(gathered)
    try:
        yield gathered
    finally:
        _GATHERED.reset(token)


def as_points(fraction: float | None) -> str:
    """Write a fraction such as an AP in percentage points, and None as nothing."""
    return "" if fraction is None else f"{100 * fraction:.2f}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
    """Print rows under a header. The first `text_columns` columns are aligned left, and the rest right."""
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(title, justify="left" if index < text_columns else "right", no_wrap=True)
    for row in rows:
        table.add_row(*map(str, row))
    console = Console(markup=False, highlight=False, emoji=False, width=200)
    with console.capture() as captured:
        console.print(table)
    say(captured.get(), end="")


class Meter:
    """Shows progress and the time left: a bar on a terminal, and a line now and then in a log.

    Its `total`, `update`, `reset` and `close` are also what pooch asks of a progress bar.
    """

    def __init__(self, description: str, total: float = 0) -> None:
        self.total = total
        self._description = description
        self._done = 0.0
        self._skipped = 0.0
        self._started = self._logged = time.monotonic()
        self._bar: Progress | None = None

    def __enter__(self) -> "Meter":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def skip(self, amount: float) -> None:
        """Start with `amount` done by an earlier run, which does not count towards the pace."""
        self._done = self._skipped = amount

    def update(self, amount: float) -> None:
        """Count `amount` more of the total as done, and show the progress if it is time to."""
        self._done += amount
        if self._done < self.total:  # finished work is never thrown away
            check_time()
        now = time.monotonic()
        if not 0 < self._done < self.total or now - self._started < _QUIET_START:
            return
        if self._bar is None and sys.stderr.isatty() and _TERMINAL.acquire(blocking=False):
            self._bar = _started_bar(self._description, self.total)
        if self._bar is not None:
            self._bar.update(self._bar.task_ids[0], completed=self._done)
        elif now - self._logged > _LOG_INTERVAL:
            self._log(now)

    def _log(self, now: float) -> None:
        """Print a line with the share that is done and the seconds left, at the pace of this run so far."""
        done_in_this_run = max(self._done - self._skipped, 1e-9)
        left = (now - self._started) * (self.total - self._done) / done_in_this_run
        print(f"  {self._description}: {self._done / self.total:.0%}, {left:.0f} s left", file=sys.stderr, flush=True)
        self._logged = now

    def reset(self) -> None:
        """Count from zero again, as when a download restarts."""
        self._done = 0

    def close(self) -> None:
        """Remove the bar, if there is one, so that another meter may draw."""
        if self._bar:
            self._bar.stop()
            self._bar = None
            _TERMINAL.release()


def _started_bar(description: str, total: float) -> "Progress":
    """Start to draw a progress bar on standard error. It vanishes when it is stopped."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress, TimeRemainingColumn

    columns = *Progress.get_default_columns()[:3], TimeRemainingColumn()  # after the text, the bar and the percentage
    bar = Progress(*columns, console=Console(stderr=True), transient=True, speed_estimate_period=3600)
    bar.add_task(escape(description), total=total)
    bar.start()
    return bar


def track(items: Iterable[T], description: str, costs: Sequence[float]) -> Iterator[T]:
    """Yield `items`, showing progress. `costs` has each item's relative cost."""
    with Meter(description, sum(costs)) as meter:
        for item, cost in zip(items, costs, strict=True):
            yield item
            meter.update(cost)


def track_each(items: Sequence[T], description: str) -> Iterator[T]:
    """Yield `items`, showing progress as if each cost the same."""
    return track(items, description, [1] * len(items))
