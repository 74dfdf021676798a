"""What a task is made of."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from yolo2dpu.pipeline._settings import Settings

if TYPE_CHECKING:
    from yolo2dpu.common._checkpoints import Checkpoints


@dataclass(frozen=True)
class Job:
    settings: Settings
    target: Path  # an empty folder, whose content moves into `out` when the job ends well
    scratch: Path  # outlives a killed job, for as long as its inputs stay the same
    failure: str | None  # of a task that it needs, if it is `tolerant`

    @property
    def out(self) -> Path:
        return self.settings.out

    @property
    def checkpoints(self) -> "Checkpoints":
        from yolo2dpu.common._checkpoints import Checkpoints

        return Checkpoints(self.scratch)

    def path(self, name: str) -> Path:
        (self.target / name).parent.mkdir(parents=True, exist_ok=True)
        return self.target / name


@dataclass(frozen=True)
class Stage:
    """Nothing but `run` may import anything heavy: the rest is called just to learn that all is up to date."""

    name: str
    summary: str
    run: Callable[[Job], None]
    needs: Callable[[Settings], Sequence[str]] = lambda _: ()  # the tasks whose files it reads
    settings: Sequence[str] = ()  # those that change its result
    inputs: Callable[[Settings], Iterable[Path | str]] = lambda _: ()  # files that it reads, and other facts
    chosen: Callable[[Settings], Iterable[Path]] = lambda _: ()  # files that its last run picked from many
    check: Callable[[Settings], object] = lambda _: None  # refuses bad settings before any task starts
    show: Callable[[Settings], None] = lambda _: None  # prints the result, when it is the task asked for
    after: Sequence[str] = ()  # tasks that run first, although it reads nothing of theirs
    tolerant: Callable[[Settings], bool] = lambda _: False  # has something to do even if what it needs fails
    always: bool = False  # its effect is outside `out`, so it is never up to date
