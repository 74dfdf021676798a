"""One command: its settings, the tasks that it asks for, and the output folder, held from first use."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from yolo2dpu.common._console import say, warn
from yolo2dpu.common._errors import UserError
from yolo2dpu.common._files import read_json, read_names
from yolo2dpu.common._machine import release_all_unused_memory
from yolo2dpu.pipeline._failures import plain_errors
from yolo2dpu.pipeline._settings import Settings
from yolo2dpu.pipeline._sources import DEMO
from yolo2dpu.pipeline._stored import Quantization
from yolo2dpu.pipeline._task import Task
from yolo2dpu.pipeline._tasks import TASKS
from yolo2dpu.pipeline._trouble import agreement_line, troubles
from yolo2dpu.pipeline._workspace import Workspace


def plan(settings: Settings, goals: Sequence[str]) -> list[Task]:
    """The tasks that `goals` need, in running order."""
    planned: dict[str, Task] = {}
    for task in (TASKS[goal] for goal in goals):
        planned |= {earlier.name: earlier for earlier in plan(settings, [*task.after, *task.needed_tasks(settings)])}
        planned[task.name] = task
    return list(planned.values())


class Session:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.workspace = settings, Workspace(settings)
        self.goals: Sequence[str] = ()  # none unless tasks are being run
        self.error: BaseException | None = None  # the first
        self._tolerated: str | None = None
        self._found_current: set[str] = set()

    def begin(self, goals: Sequence[str]) -> None:
        """Bad settings are refused before any work, and before the folder exists."""
        self.goals = goals
        try:
            with plain_errors():
                planned = [task for task in plan(self.settings, goals) if task.run]
                for task in planned:
                    task.check(self.settings)
                if planned:
                    self.workspace.open()
                if any(task.is_demos(self.settings) for task in planned):
                    self._refuse_to_replace_a_real_model()
        except UserError as error:
            self.error = error

    def _refuse_to_replace_a_real_model(self) -> None:
        stamps = [stamp for name in ("freeze", "compile", "train") if (stamp := self.workspace.stamps.load(name)).ours]
        models = [
            f"{name}={stamp.given[name]}"
            for stamp in stamps
            for name in ("data", "model")
            if name in (stamp.given or {}) and stamp.given
        ]
        if stamps and stamps[0].given is None:  # an earlier release kept no settings, so the classes must tell
            with suppress(UserError, KeyError):
                classes = set(read_json(self.settings.out / "model.json", Quantization.NEWEST)["classes"])
                models += [] if classes and classes <= set(read_names(DEMO.with_suffix(".names"))) else ["a model"]
        if models:
            raise UserError(
                f"{self.settings.out} holds the results of {models[0]}, which the demo's would replace. "
                "Give its settings again (`status` shows them), or give the demo another out=."
            )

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
        say(f".  {task.name}")
        release_all_unused_memory()
        try:
            with plain_errors():
                self.workspace.build(task, self._tolerated, afresh=task.name in self._found_current)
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
            behind = [each.name for each in plan(self.settings, [task.name])]
            if task.name in ("package", "deploy") and "quantize" in behind:
                say(agreement_line(self.settings))
            for trouble in troubles(self.settings, self.workspace.stamps, behind):
                warn(trouble)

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
