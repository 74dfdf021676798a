"""One command, from the check of its settings to the release of its output folder."""

from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from pathlib import Path

from yolo2dpu.common.console import say, warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.machine import release_all_unused_memory
from yolo2dpu.pipeline.engine.failures import plain_errors
from yolo2dpu.pipeline.engine.plan import deploys_as_it_is, plan, with_deploy_alone
from yolo2dpu.pipeline.engine.remembered import Request
from yolo2dpu.pipeline.engine.replacing import (
    MODEL_READERS,
    refuse_an_untrained_model_over_a_trained_one,
    refuse_the_demo_over_a_real_model,
)
from yolo2dpu.pipeline.engine.task import Need, Task, Tasks
from yolo2dpu.pipeline.engine.workspace import Workspace
from yolo2dpu.pipeline.evaluation.quality_warnings import agreement_line, quality_warnings
from yolo2dpu.pipeline.model_inputs import scores_board_alone
from yolo2dpu.pipeline.settings import as_typed
from yolo2dpu.pipeline.sources import is_elf

_IMAGE_TASKS = "data", "dataset", "validation"  # that these succeed says nothing for the model's settings


class Session:
    """One command: its settings, the tasks that it asks for, and the output folder, which it locks on first use."""

    def __init__(self, tasks: Tasks, request: Request, words: Sequence[str], done: Collection[str] = ()) -> None:
        """`words` are the command's tasks and doit's options. `done` names those of them that have just been run."""
        self.settings = request.settings
        self.workspace = Workspace(tasks, self.settings)
        named = [word for word in words if word in tasks]
        self._deploys_as_it_is = deploys_as_it_is(tasks, request, named, self.workspace.stamps)
        self.tasks = with_deploy_alone(tasks) if self._deploys_as_it_is else tasks
        self.goals: Sequence[str] = ()  # the tasks that were asked for, once a run has begun
        self.error: BaseException | None = None  # the first
        self.done = done
        self._request = request
        self._reruns_all = "-a" in words or "--always-execute" in words
        self._tolerated_error: str | None = None  # of a task whose goals can do without it
        self._found_current: set[str] = set()
        self._has_remembered = False
        self._has_results = False

    def begin(self, goals: Sequence[str]) -> None:
        """Check the settings for all that `goals` need, and only then make and lock the output folder.

        A mistake is kept in `error`, and the first task that doit runs raises it.
        """
        goals = [goal for goal in goals if goal not in self.done]
        self.goals = goals
        planned = [task for task in plan(self.tasks, self.settings, goals) if task.work.run]
        if "status" in goals and not planned:
            self._say_what_is_held()
        if not planned:
            return
        if inherited := as_typed(self._request.own, self._request.inherited):
            say(f"Going on with the settings of {self.settings.out}: {inherited}")
            say("  (name= with no value drops one, and model= returns to the demo.)")
        if any(task.name == "train" for task in planned):
            self._say_what_is_held()
        if self._deploys_as_it_is:
            say(f"{self.settings.out / 'package.tar.gz'} is sent as it is: what it was built from is not all here.")
        else:
            for name in self._request.withheld:
                warn(f"{self.settings.out} is from another user or machine, so its {name}= is dropped. Give it again.")
        try:
            with plain_errors():
                for task in planned:
                    task.work.check(self.settings)
                    if task.name in goals:
                        task.work.check_shown(self.settings)
                self.workspace.open()
                self._refuse_to_lose_results(planned)
                builds_no_model = is_elf(self.settings) or scores_board_alone(self.settings)
                if any(task.work.makes for task in planned) and not builds_no_model:
                    self._request.remember()
                    self._has_remembered = True
        except UserError as error:
            self.error = error

    def _say_what_is_held(self) -> None:
        """Print which settings the output folder has added for its data=, if any."""
        for line in self._request.held.lines:
            say(line)

    def end(self) -> None:
        """Release the output folder, and have it forget settings that led to nothing but an error."""
        has_failed = isinstance(self.error, UserError) or bool(self._tolerated_error)
        with closing(self.workspace), suppress(OSError):  # the first error is the one to report
            if self._has_remembered and has_failed and not self._has_results:
                self._request.put_memory_back()
        self._has_remembered = False

    def _refuse_to_lose_results(self, planned: Sequence[Task]) -> None:
        """Refuse a plan that would train again unasked, or replace the folder's results with a lesser model's."""
        for task in planned:
            if task.work.learns_from and not self._may_train_another(task):
                self.workspace.trainings.refuse_other_settings(task, self.settings)
        if any(task.work.makes_demo(self.settings) for task in planned):
            refuse_the_demo_over_a_real_model(self._request, self.workspace)
        if any(task.name in MODEL_READERS for task in planned):
            refuse_an_untrained_model_over_a_trained_one(self._request, self.workspace)

    def _may_train_another(self, task: Task) -> bool:
        """Whether a task may begin a training beside those that the folder has.

        `train` must be asked for by name. Fine-tuning is short, and follows every calibration.
        """
        return task.name != "train" or task.name in self.goals

    def why_stale(self, task: Task) -> str | None:
        """The first reason for a task to run, in words, or None if it is current."""
        if task.name in self.done:
            return None
        if self.error or not task.work.run:
            return "it always runs"
        try:
            with plain_errors():
                reason = self.workspace.stamps.why_stale(task, self.settings)
        except UserError as error:  # running it will meet the same error, and report it
            return str(error)
        if not reason:
            self._found_current.add(task.name)
        return reason

    def run(self, task: Task) -> None:
        """Build a task's files and show its result. After any error, this and every later call raise."""
        if self.error:
            raise self.error
        try:
            with plain_errors():
                self._build(task)
                self.show(task, has_run=not self._tolerated_error)
        except BaseException as error:
            self.error = self.error or error
            raise

    def skip(self, task: Task) -> None:
        """Show the result of a task that is current. An error in that is kept, as one of `run` is."""
        try:
            with plain_errors():
                self.show(task)
        except UserError as error:
            self.error = self.error or error
            raise

    def _build(self, task: Task) -> None:
        """Have the workspace run a task. Its failure is only noted if every goal is tolerant of one."""
        if not task.work.run or task.name in self.done:
            return
        release_all_unused_memory()
        try:
            with plain_errors():
                if task.work.learns_from:
                    again = self._reruns_all and task.name in self.goals
                    self.workspace.train(task, self._may_train_another(task), again)
                else:
                    self.workspace.build(task, self._tolerated_error, afresh=task.name in self._found_current)
        except UserError as error:
            if task.name in self.goals or not all(self.tasks[goal].work.tolerant(self.settings) for goal in self.goals):
                raise
            self._tolerated_error = str(error)
        if task.name not in _IMAGE_TASKS and not self._tolerated_error:
            self._has_results = True

    def show(self, task: Task, has_run: bool = False) -> None:
        """Print a task's result and warnings if it was asked for. One that has only run prints just its notes."""
        is_goal = task.name in self.goals
        if is_goal:
            task.work.show(self.settings)
        if is_goal or has_run:
            for note in task.work.notes(self.settings):
                warn(note)
        if is_goal:
            self._show_quality(task)

    def _show_quality(self, task: Task) -> None:
        """Print what is known of the accuracy of the model that a task builds on."""
        builds_on = [each.name for each in plan(self.tasks, self.settings, [task.name])]
        if task.name in ("package", "deploy") and "quantize" in builds_on:
            say(agreement_line(self.settings))
        for warning in quality_warnings(self.settings, self.workspace.stamps, builds_on):
            warn(warning)

    def files_read(self, task: Task) -> list[Path]:
        """The files that a task reads, for doit's `file_dep`, as far as they can be named without reading any."""
        out = self.settings.out
        files = []
        with suppress(UserError):  # its `check` will say what is wrong
            for path in task.work.reads(self.settings).values():
                # doit would take a file inside `out` for a reason to run the task that once wrote it.
                if path and out.resolve() not in path.resolve().parents:
                    files.append(path)
            needs = [Need.parse(need) for need in task.needs(self.settings)]
            if needs and not task.work.tolerant(self.settings):
                files += [out / name for need in needs for name in self._names_in(need)]
        return files

    def _names_in(self, need: Need) -> list[str]:
        """The files of the output folder that a need stands for: its one file, or all that its task always makes."""
        if need.file:
            return [need.file]
        return [name for name in self.tasks[need.task].work.makes if not name.endswith("/")]
