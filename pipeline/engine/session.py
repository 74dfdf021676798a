"""One command: its settings, the tasks that it asks for, and the output folder, held from first use."""

from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from yolo2dpu.common.console import say, warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.machine import release_all_unused_memory
from yolo2dpu.pipeline.engine.failures import plain_errors
from yolo2dpu.pipeline.engine.plan import plan, tasks_for
from yolo2dpu.pipeline.engine.remembered import Request
from yolo2dpu.pipeline.engine.replacing import (
    refuse_an_untrained_model_over_a_trained_one,
    refuse_the_demo_over_a_real_model,
)
from yolo2dpu.pipeline.engine.task import Task
from yolo2dpu.pipeline.engine.workspace import Workspace
from yolo2dpu.pipeline.evaluation.quality_warnings import agreement_line, quality_warnings
from yolo2dpu.pipeline.settings import as_typed
from yolo2dpu.pipeline.sources import is_elf
from yolo2dpu.pipeline.tasks import TASKS
from yolo2dpu.pipeline.tasks.shared import board_alone


class Session:
    def __init__(self, request: Request, words: Sequence[str]) -> None:
        """`words` are the command's tasks and doit's options."""
        self.settings = request.settings
        self.workspace = Workspace(self.settings)
        self.tasks = tasks_for(request, set(words) & set(TASKS), self.workspace.stamps)
        self.goals: Sequence[str] = ()  # none unless tasks are being run
        self.error: BaseException | None = None  # the first
        self._request = request
        self._always = bool({"-a", "--always-execute"} & set(words))
        self._tolerated: str | None = None
        self._found_current: set[str] = set()
        self._has_remembered = False
        self._has_results = False

    def begin(self, goals: Sequence[str]) -> None:
        """Bad settings are refused before any work, and before the folder exists."""
        self.goals = goals
        planned = [task for task in plan(self.settings, goals, self.tasks) if task.run]
        if not planned:
            return
        if inherited := as_typed(self.settings, self._request.inherited):
            say(f"Going on with the settings of {self.settings.out}: {inherited}")
            say("  (name= with no value drops one, and model= returns to the demo.)")
        if self.tasks is not TASKS:
            say(f"{self.settings.out / 'package.tar.gz'} is sent as it is: what it was built from is not all here.")
        try:
            with plain_errors():
                for task in planned:
                    task.check(self.settings)
                self.workspace.open()
                self._refuse_to_lose_results(planned)
                only_looks = is_elf(self.settings) or board_alone(self.settings)
                if any(task.makes for task in planned) and not only_looks:
                    self._request.remember()
                    self._has_remembered = True
        except UserError as error:
            self.error = error

    def end(self) -> None:
        """Settings that led to nothing but an error are not remembered."""
        has_failed = isinstance(self.error, UserError) or self._tolerated
        with closing(self.workspace), suppress(OSError):  # the first error is the one to report
            if self._has_remembered and has_failed and not self._has_results:
                self._request.put_memory_back()
        self._has_remembered = False

    def _refuse_to_lose_results(self, planned: Sequence[Task]) -> None:
        for task in planned:
            if task.learns_from and not self._may_begin(task):
                self.workspace.trainings.refuse_other_settings(task, self.settings)
        if any(task.is_demos(self.settings) for task in planned):
            refuse_the_demo_over_a_real_model(self._request, self.workspace)
        if any(task.name in ("freeze", "compile") for task in planned):
            refuse_an_untrained_model_over_a_trained_one(self._request, self.workspace)

    def _may_begin(self, task: Task) -> bool:
        """A second training must be asked for by name. Fine-tuning is short, and follows every calibration."""
        return task.name != "train" or task.name in self.goals

    def why_stale(self, task: Task) -> str | None:
        if self.error or not task.run:
            return "it always runs"
        try:
            with plain_errors():
                reason = self.workspace.stamps.why_stale(task, self.settings)
        except UserError as error:  # running it will meet the same error, and report it
            return str(error)
        self._found_current |= set() if reason else {task.name}
        return reason

    def run(self, task: Task) -> None:
        if self.error:
            raise self.error
        try:
            with plain_errors():
                self._build(task)
                self.show(task, has_run=not self._tolerated)
        except BaseException as error:
            self.error = self.error or error
            raise

    def _build(self, task: Task) -> None:
        if not task.run:
            return
        release_all_unused_memory()
        try:
            with plain_errors():
                if task.learns_from:
                    again = self._always and task.name in self.goals
                    self.workspace.train(task, self._may_begin(task), again)
                else:
                    self.workspace.build(task, self._tolerated, afresh=task.name in self._found_current)
            self._has_results |= task.name not in ("data", "dataset", "validation") and not self._tolerated
        except UserError as error:
            if task.name in self.goals or not all(TASKS[goal].tolerant(self.settings) for goal in self.goals):
                raise
            self._tolerated = str(error)

    def show(self, task: Task, has_run: bool = False) -> None:
        if task.name in self.goals:
            task.show(self.settings)
        for note in task.notes(self.settings) if has_run or task.name in self.goals else ():
            warn(note)
        if task.name in self.goals:
            behind = [each.name for each in plan(self.settings, [task.name], self.tasks)]
            if task.name in ("package", "deploy") and "quantize" in behind:
                say(agreement_line(self.settings))
            for warning in quality_warnings(self.settings, self.workspace.stamps, behind):
                warn(warning)

    def files_read(self, task: Task) -> list[Path]:
        """As far as they can be named without reading anything."""
        out, files = self.settings.out, []
        with suppress(UserError):  # its `check` will say what is wrong
            # doit would take a file inside `out` for a reason to run the task that once wrote it.
            files += [
                path
                for path in task.reads(self.settings).values()
                if path and out.resolve() not in path.resolve().parents
            ]
            for name, _, file in (need.partition(":") for need in task.needs(self.settings)):
                made = [file] if file else [each for each in TASKS[name].makes if not each.endswith("/")]
                files += [] if task.tolerant(self.settings) else [out / each for each in made]
        return files
