"""The stages as doit tasks. doit orders them; whether one is current is the workspace's to say."""

import os
import signal
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from doit.exceptions import InvalidCommand, TaskFailed
from doit.reporter import ZeroReporter

from yolo2dpu.common._console import say
from yolo2dpu.common._errors import UserError
from yolo2dpu.common._machine import reuse_freed_memory
from yolo2dpu.pipeline._run import DEFAULT_TASK, Run
from yolo2dpu.pipeline._settings import load_settings
from yolo2dpu.pipeline._stage import Stage
from yolo2dpu.pipeline._tasks import STAGES


def split_arguments(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    pairs = [word for word in arguments if "=" in word and not word.startswith("-")]
    return [word for word in arguments if word not in pairs], dict(word.split("=", 1) for word in pairs)


def doit_namespace(arguments: Sequence[str]) -> dict[str, Any]:
    """What a dodo.py defines: `DOIT_CONFIG` and a `task_` function."""
    reuse_freed_memory()
    signal.signal(signal.SIGINT, _stop)
    signal.signal(signal.SIGTERM, _stop)

    def task_all() -> Iterator[dict[str, Any]]:
        words, overrides = split_arguments(arguments)
        try:
            settings = load_settings(overrides)
        except UserError as error:
            raise InvalidCommand(str(error)) from None
        run = Run(settings, [word for word in words if word in STAGES] or [DEFAULT_TASK])
        for stage in STAGES.values():
            task = _Task(run, stage)
            yield {
                "basename": stage.name,
                "doc": stage.summary,
                "task_dep": [*stage.after, *stage.needs(settings)],
                "uptodate": [task.is_current],
                "actions": [task.build],
                "io": {"capture": False},
                "meta": {"run": run},
            }

    # doit keeps its state only at a clean exit, so it is given none to keep.
    config = {"default_tasks": [DEFAULT_TASK], "backend": "sqlite3", "dep_file": ":memory:", "reporter": _Reporter}
    return {"DOIT_CONFIG": config, "task_all": task_all}


class _Task:
    def __init__(self, run: Run, stage: Stage) -> None:
        self._run, self._stage = run, stage
        self._refusal: UserError | None = None

    def is_current(self) -> bool:
        try:
            return self._run.is_current(self._stage)
        except UserError as error:
            self._refusal = error  # doit lets only an action fail
            return False

    def build(self) -> TaskFailed | None:
        try:
            if self._refusal:
                raise self._refusal
            self._run.build(self._stage)
            self._run.show(self._stage)
        except UserError as error:
            return TaskFailed(str(error))
        return None


class _Reporter(ZeroReporter):  # type: ignore[misc]
    def initialize(self, tasks: dict[str, Any], selected_tasks: object) -> None:
        self._run: Run = tasks[DEFAULT_TASK].meta["run"]

    def skip_uptodate(self, task: Any) -> None:
        say(f"-- {task.name} (up to date)")
        self._run.show(STAGES[task.name])

    def add_failure(self, task: Any, failure: Any) -> None:
        print(f"error: {failure.get_msg().strip()}", file=sys.stderr)

    def complete_run(self) -> None:
        self._run.workspace.close()


def _stop(number: int, _: object) -> None:
    """Every file is whole or absent at all times, so there is nothing to unwind, and no thread to wait for."""
    show_cursor = b"\x1b[?25h" if os.isatty(2) else b""
    os.write(2, show_cursor + b"\nStopped. The same command carries on from here.\n")
    os._exit(128 + number)
