"""One command's run: which stages it takes, and their checks, lock and errors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from yolo2dpu.common._console import say
from yolo2dpu.common._errors import UserError
from yolo2dpu.pipeline._failures import plain_errors
from yolo2dpu.pipeline._settings import Settings, load_settings
from yolo2dpu.pipeline._stage import Stage
from yolo2dpu.pipeline._tasks import STAGES
from yolo2dpu.pipeline._workspace import Workspace

DEFAULT_TASK = "quantize"


def plan(settings: Settings, goals: Sequence[str]) -> list[Stage]:
    """The stages that `goals` need, in running order."""
    planned: dict[str, Stage] = {}
    for stage in (STAGES[goal] for goal in goals):
        planned |= {earlier.name: earlier for earlier in plan(settings, [*stage.after, *stage.needs(settings)])}
        planned[stage.name] = stage
    return list(planned.values())


class Run:
    """One command: its settings, the tasks asked for, and the output folder, held from first use."""

    def __init__(self, settings: Settings, goals: Sequence[str]) -> None:
        self.settings, self.goals = settings, goals
        self.workspace = Workspace(settings)
        self._begun = False
        self._failure: str | None = None

    def is_current(self, stage: Stage) -> bool:
        with plain_errors():
            if not self._begun:
                self._begun = True
                for planned in plan(self.settings, self.goals):
                    planned.check(self.settings)
                self.workspace.open()
            return self.workspace.is_current(stage)

    def build(self, stage: Stage) -> None:
        say(f".  {stage.name}")
        try:
            with plain_errors():
                self.workspace.build(stage, self._failure)
        except UserError as error:
            if stage.name in self.goals or not all(STAGES[goal].tolerant(self.settings) for goal in self.goals):
                raise
            self._failure = str(error)

    def show(self, stage: Stage) -> None:
        if stage.name in self.goals:
            stage.show(self.settings)


def build(*tasks: str, **settings: Any) -> Path:
    """Run tasks from Python as the command line would, and return the output folder.

    build("quantize", model="my.cfg", calib="photos")
    """
    for name in tasks:
        if name not in STAGES:
            raise UserError(f"there is no task {name}. There are {', '.join(STAGES)}.")
    run = Run(load_settings(settings), tasks or [DEFAULT_TASK])
    try:
        for stage in plan(run.settings, run.goals):
            if not run.is_current(stage):
                run.build(stage)
            run.show(stage)
    finally:
        run.workspace.close()
    return run.settings.out
