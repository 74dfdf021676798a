"""Messages and progress. Users' text is printed as it is, never as markup."""

import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:  # rich is imported on first use, which an idle run never comes to
    from rich.progress import Progress

T = TypeVar("T")

_LOG_INTERVAL = 10.0  # seconds between progress lines when there is no terminal to draw on
_QUIET_START = 0.3  # seconds; quicker work shows nothing
_TERMINAL = threading.Lock()  # it has room for one bar, and tasks that run beside that one log lines


def say(text: str, end: str = "\n") -> None:
    try:
        print(text + end, end="", flush=True)  # in one write, since two tasks may run at a time
    except BrokenPipeError:  # its reader, such as `head`, has seen enough. The work goes on
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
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
    """Progress and the time left: a bar on a terminal, and a line now and then in a log."""

    def __init__(self, description: str, total: float = 0) -> None:
        self.total = total
        self._description, self._done, self._skipped = description, 0.0, 0.0
        self._started = self._logged = time.monotonic()
        self._bar: Progress | None = None

    def __enter__(self) -> "Meter":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def skip(self, amount: float) -> None:
        """Work of an earlier run, which says nothing about the pace."""
        self._done = self._skipped = amount

    # `total`, `update`, `reset` and `close` are also what pooch asks of a progress bar.
    def update(self, amount: float) -> None:
        self._done += amount
        now = time.monotonic()
        if not 0 < self._done < self.total or now - self._started < _QUIET_START:
            return
        if self._bar or (sys.stderr.isatty() and _TERMINAL.acquire(blocking=False)):
            self._bar = self._bar or _started_bar(self._description, self.total)
            self._bar.update(self._bar.task_ids[0], completed=self._done)
        elif now - self._logged > _LOG_INTERVAL:
            left = (now - self._started) * (self.total - self._done) / max(self._done - self._skipped, 1e-9)
            print(
                f"  {self._description}: {self._done / self.total:.0%}, {left:.0f} s left", file=sys.stderr, flush=True
            )
            self._logged = now

    def reset(self) -> None:
        self._done = 0

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None
            _TERMINAL.release()


def _started_bar(description: str, total: float) -> "Progress":
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress, TimeRemainingColumn

    columns = *Progress.get_default_columns()[:3], TimeRemainingColumn()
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
    return track(items, description, [1] * len(items))
