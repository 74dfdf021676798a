"""Our tasks as doit's. doit orders them, runs them and has its usual commands; the stamps are its memory."""

import os
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

import doit.task
from doit.cmd_base import ModuleTaskLoader
from doit.dependency import FileChangedChecker
from doit.doit_cmd import DoitMain
from doit.exceptions import InvalidCommand, TaskFailed
from doit.reporter import ZeroReporter

from yolo2dpu.common.console import say
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.machine import collect_garbage_rarely, reuse_freed_memory
from yolo2dpu.pipeline.engine.failures import plain_errors
from yolo2dpu.pipeline.engine.remembered import Request, request_for
from yolo2dpu.pipeline.engine.session import Session
from yolo2dpu.pipeline.engine.task import Task
from yolo2dpu.pipeline.tasks import TASKS


class DoitTask(doit.task.Task):  # type: ignore[misc]
    """A doit task whose files the workspace cleans."""

    def __init__(self, session: Session, **attributes: Any) -> None:
        super().__init__(**attributes)
        self._session = session

    def clean(self, outstream: object, dryrun: bool) -> None:
        self._session.workspace.clean(self.name, dryrun)


def split_arguments(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    pairs = [word for word in arguments if "=" in word and not word.startswith("-")]
    return [word for word in arguments if word not in pairs], dict(word.split("=", 1) for word in pairs)


class Pipeline:
    """`config` is a DOIT_CONFIG, and `task` makes what a `task_` function returns."""

    def __init__(self, request: Request, words: Sequence[str], quiet: bool = False) -> None:
        self.session = session = Session(request, words)
        everything = not set(words) & set(TASKS)
        self.config = {
            "default_tasks": ["quantize"],
            "backend": "yolo2dpu",  # backend.py, which doit finds through an entry point
            "dep_file": session,
            "check_file_uptodate": type("Checksums", (_Checksums,), {"session": session}),
            "reporter": _Reporter(session, quiet),
            "par_type": "thread",  # the work is in numpy and TensorFlow, which neither hold the GIL nor survive a fork
            "sort": "definition",
            "cleanall": everything,
            "forget_all": everything,
        }

    @classmethod
    def for_command_line(cls, arguments: Sequence[str]) -> "Pipeline":
        words, overrides = split_arguments(arguments)
        if any(word.removeprefix("-P").removeprefix("--parallel-type=") == "process" for word in words):
            raise InvalidCommand("these tasks run side by side as threads. Remove -P process.")
        reuse_freed_memory()
        collect_garbage_rarely()
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, _stop)
        if {"list", "info"} & set(words):  # doit prints these itself, and there is no work to lose
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        try:
            with plain_errors():
                return cls(request_for(overrides), words)
        except UserError as error:
            raise InvalidCommand(str(error)) from None

    def task(self, name: str) -> DoitTask:
        task, session = self.session.tasks[name], self.session

        return DoitTask(
            session,
            name=name,
            doc=task.summary,
            task_dep=[*task.after, *task.needed_tasks(session.settings)],
            file_dep=session.files_read(task),
            targets=[session.settings.out / each for each in task.makes],
            uptodate=[_IsCurrent(session, task)],
            actions=[partial(_act, session, task)],
            io={"capture": False},
        )

    def main(self, words: Sequence[str]) -> int:
        """Run a doit command. No doit.cfg or pyproject.toml of the folder that we happen to be in has a say."""
        creators: dict[str, Callable[[], DoitTask]] = {f"task_{name}": self._creator(name) for name in TASKS}
        try:
            return int(DoitMain(ModuleTaskLoader({"DOIT_CONFIG": self.config, **creators}), ()).run(list(words)) or 0)
        finally:
            self.session.end()

    def _creator(self, name: str) -> Callable[[], DoitTask]:
        return lambda: self.task(name)


def build(*tasks: str, **settings: Any) -> Path:
    """Run tasks from Python as the command line would, and return the output folder.

    build("quantize", model="my.cfg", calib="photos")
    """
    for name in tasks:
        if name not in TASKS:
            hint = "".join(f" Did you mean {nearest}?" for nearest in get_close_matches(name, TASKS, n=1))
            raise UserError(f"there is no task {name}.{hint} There are {', '.join(TASKS)}.")
    with plain_errors():
        pipeline = Pipeline(request_for(settings), tasks, quiet=True)
    if pipeline.main(["run", *tasks]):
        raise pipeline.session.error or UserError("doit could not run the tasks. Its own message is above.")
    return pipeline.session.settings.out


def _act(session: Session, task: Task) -> TaskFailed | None:
    try:
        session.run(task)
    except UserError as error:
        return TaskFailed(str(error))
    return None


class _IsCurrent:
    def __init__(self, session: Session, task: Task) -> None:
        self._ask, self._reason = partial(session.why_stale, task), ""

    def __call__(self) -> bool:
        self._reason = self._ask() or ""
        return not self._reason

    def __str__(self) -> str:
        """`doit info` prints it."""
        return self._reason


class _Checksums(FileChangedChecker):  # type: ignore[misc]
    """A file is unchanged if its content is among those that the task was made from, whatever its name or date."""

    session: Session

    def check_modified(self, file_path: str, _: os.stat_result, known: Sequence[str]) -> bool:
        return self.session.workspace.stamps.checksum(Path(file_path)) not in known

    def get_state(self, *_: object) -> None:
        return None  # the stamp has it already


class _Reporter(ZeroReporter):  # type: ignore[misc]
    def __init__(self, session: Session, quiet: bool) -> None:
        self._session, self._quiet, self._said = session, quiet, set[str]()

    def initialize(self, _: Mapping[str, Any], selected_tasks: Sequence[str]) -> None:
        self._session.begin(selected_tasks)

    def skip_uptodate(self, task: Any) -> None:
        if not self._quiet:
            say(f"-- {task.name} (up to date)")
        self._session.show(TASKS[task.name])

    def add_failure(self, _: Any, failure: Any) -> None:
        message = failure.get_msg().strip()
        if not (self._quiet and self._session.error) and message not in self._said:
            self._said.add(message)
            print(f"error: {message}", file=sys.stderr)

    def complete_run(self) -> None:
        self._session.end()


def _stop(number: int, _: object) -> None:
    """Every file is whole or absent at all times, so there is nothing to unwind, and no thread to wait for."""
    show_cursor = b"\x1b[?25h" if os.isatty(2) else b""
    os.write(2, show_cursor + b"\nStopped. The same command carries on from here.\n")
    os._exit(128 + number)
