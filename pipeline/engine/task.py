"""What a task is made of."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from yolo2dpu.pipeline.settings import Settings

if TYPE_CHECKING:
    from yolo2dpu.common.checkpoints import Checkpoints


@dataclass(frozen=True)
class Job:
    settings: Settings
    target: Path  # an empty folder, whose content moves into `out` when the job ends well
    scratch: Path  # outlives a killed job, for as long as its inputs stay the same
    store: Path  # outlives a finished one too, and changes to the task's `keeps_across`
    failure: str | None  # of a task that it needs, if it is `tolerant`

    @property
    def out(self) -> Path:
        return self.settings.out

    @property
    def checkpoints(self) -> "Checkpoints":
        return _checkpoints(self.scratch)

    @property
    def kept(self) -> "Checkpoints":
        return _checkpoints(self.store)

    def path(self, name: str) -> Path:
        (self.target / name).parent.mkdir(parents=True, exist_ok=True)
        return self.target / name


def _checkpoints(folder: Path) -> "Checkpoints":
    from yolo2dpu.common.checkpoints import Checkpoints

    return Checkpoints(folder)


@dataclass(frozen=True)
class Task:
    """Nothing but `run` may import anything heavy: the rest is called just to learn that all is up to date.

    Between them, the fields from `needs` to `chosen` must name everything that changes its result.
    """

    name: str
    summary: str
    run: Callable[[Job], None] | None  # one that only shows something has none, and leaves the folder alone
    makes: Sequence[str] = ()  # the files and folders that it always writes, under `out`
    needs: Callable[[Settings], Sequence[str]] = lambda _: ()  # "task" for all of its files, or "task:file"
    settings: Sequence[str] = ()
    reads: Callable[[Settings], Mapping[str, Path | None]] = lambda _: {}  # the user's files, by what they are
    facts: Callable[[Settings], Iterable[Path | str]] = lambda _: ()  # all else, such as a folder's listing
    # Files that its last run picked from many, each with its checksum as it was read, if that is known.
    chosen: Callable[[Settings], Mapping[Path, str | None]] = lambda _: {}
    keeps_across: Sequence[str] = ()  # those of the above that what it keeps in `job.kept` does not depend on
    check: Callable[[Settings], object] = lambda _: None  # refuses bad settings before any task starts
    show: Callable[[Settings], None] = lambda _: None  # prints the result, when it is the task asked for
    notes: Callable[[Settings], Sequence[str]] = lambda _: ()  # warnings: after it has run, and when it is asked for
    after: Sequence[str] = ()  # tasks that run first, although it reads nothing of theirs
    tolerant: Callable[[Settings], bool] = lambda _: False  # has something to do even if what it needs fails
    is_demos: Callable[[Settings], bool] = lambda _: False  # what it would write is the built-in demo's
    # Set for a task that trains, whose result is kept in trainings/: digests of what it learns from, without paths.
    learns_from: Callable[[Settings], dict[str, str]] | None = None
    always: bool = False  # its effect is outside `out`, so it is never up to date

    def needed_tasks(self, settings: Settings) -> list[str]:
        return list(dict.fromkeys(need.partition(":")[0] for need in self.needs(settings)))
