"""Our tasks as doit's. doit orders them, runs them and has its usual commands; the stamps are its memory."""

import os
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import doit.task
from doit.cmd_base import ModuleTaskLoader
from doit.dependency import FileChangedChecker
from doit.doit_cmd import DoitMain
from doit.exceptions import TaskFailed
from doit.reporter import ZeroReporter

from yolo2dpu.board.addresses import without_secrets
from yolo2dpu.common.console import say
from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.engine.remembered import Request
from yolo2dpu.pipeline.engine.session import Session
from yolo2dpu.pipeline.engine.task import Task, Tasks


class DoitTask(doit.task.Task):  # type: ignore[misc]
    """One of our tasks in doit's form. The session runs it, cleans it, and says whether it is current."""

    def __init__(self, session: Session, task: Task) -> None:
        self._session = session
        self._task = task
        super().__init__(
            name=task.name,
            doc=task.summary,
            task_dep=task.earlier_tasks(session.settings),
            file_dep=session.files_read(task),
            targets=[session.settings.out / name for name in task.work.makes],
            uptodate=[_IsCurrent(session, task)],
            actions=[self._act],
            io={"capture": False},
        )

    def _act(self) -> TaskFailed | None:
        """Run the task, and give doit a user's mistake as a failure that has no traceback."""
        try:
            self._session.run(self._task)
        except UserError as error:
            return TaskFailed(str(error))
        return None

    def clean(self, outstream: object, dryrun: bool) -> None:
        """Remove the task's files, for `doit clean`."""
        self._session.workspace.clean(self._task, dryrun)


class Pipeline:
    """One command, ready for doit: its session, doit's configuration, and the tasks in doit's form."""

    def __init__(
        self, tasks: Tasks, request: Request, words: Sequence[str], quiet: bool = False, done: Collection[str] = ()
    ) -> None:
        """`words` and `done` are as for a `Session`. With `quiet`, the caller reports the session's error."""
        self.session = Session(tasks, request, words, done)
        names_no_task = not any(word in tasks for word in words)
        self.config = {
            "default_tasks": ["quantize"],
            "backend": "yolo2dpu",  # backend.py, which doit finds through an entry point
            "dep_file": self.session,  # which doit passes to the backend
            # doit takes a class here, and gives it no arguments.
            "check_file_uptodate": type("Checksums", (_Checksums,), {"session": self.session}),
            "reporter": _Reporter(self.session, quiet),
            "par_type": "thread",  # the work is in numpy and TensorFlow, which neither hold the GIL nor survive a fork
            "sort": "definition",
            "cleanall": names_no_task,
            "forget_all": names_no_task,
        }

    def doit_tasks(self) -> Iterator[DoitTask]:
        """Yield every task in doit's form, in the order of the list."""
        for task in self.session.tasks.values():
            yield DoitTask(self.session, task)

    def main(self, words: Sequence[str]) -> int:
        """Run a doit command, and return its exit status. No doit.cfg or pyproject.toml that lies here has a say."""
        loader = ModuleTaskLoader({"DOIT_CONFIG": self.config, "task_all": self.doit_tasks})
        try:
            status = DoitMain(loader, config_filenames=()).run(list(words))
        finally:
            self.session.end()
        if not status and self.session.error:  # in showing a task that doit had no need to run
            return 1
        return int(status or 0)


class _IsCurrent:
    """doit's `uptodate` test for one task, answered from its stamp."""

    def __init__(self, session: Session, task: Task) -> None:
        self._session = session
        self._task = task
        self._reason = ""

    def __call__(self) -> bool:
        self._reason = self._session.why_stale(self._task) or ""
        return not self._reason

    def __str__(self) -> str:
        """Why the task was last found stale, which `doit info` prints."""
        return self._reason


class _Checksums(FileChangedChecker):  # type: ignore[misc]
    """doit's test for a changed file, which goes by content and not by name or date."""

    session: Session

    def check_modified(self, file_path: str, _: os.stat_result, known: Sequence[str]) -> bool:
        """Whether the file's checksum is none of those that the task was made from."""
        return self.session.workspace.stamps.checksum(Path(file_path)) not in known

    def get_state(self, *_: object) -> None:
        """Give doit nothing to store about a file, since the stamp has its checksum already."""


class _Reporter(ZeroReporter):  # type: ignore[misc]
    """Passes the events of doit's run on to the session, and prints them in our words."""

    def __init__(self, session: Session, quiet: bool) -> None:
        self._session = session
        self._quiet = quiet
        self._printed_errors: set[str] = set()

    def initialize(self, _: Mapping[str, Any], selected_tasks: Sequence[str]) -> None:
        """Begin the session, before doit looks at any task."""
        self._session.begin(selected_tasks)

    def skip_uptodate(self, task: DoitTask) -> None:
        """Say that a task is current, and show its result if it was asked for."""
        if not self._quiet and task.name not in self._session.done:
            say(f"-- {task.name} (up to date)")
        try:
            self._session.skip(self._session.tasks[task.name])
        except UserError as error:
            self.add_failure(task, TaskFailed(str(error)))

    def add_failure(self, _: DoitTask, failure: Any) -> None:
        """Print a failure's message, once however many tasks it stops."""
        message = without_secrets(failure.get_msg().strip())
        caller_reports_it = self._quiet and self._session.error is not None
        if not caller_reports_it and message not in self._printed_errors:
            self._printed_errors.add(message)
            print(f"error: {message}", file=sys.stderr)

    def complete_run(self) -> None:
        """End the session, after the last task."""
        self._session.end()
