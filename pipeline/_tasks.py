"""The stages as doit tasks. doit orders them; whether one is current is the workspace's to say."""

import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from doit.exceptions import InvalidCommand, TaskFailed
from doit.reporter import ZeroReporter

from yolo2dpu.common._console import say
from yolo2dpu.common._errors import UserError
from yolo2dpu.common._machine import reuse_freed_memory
from yolo2dpu.pipeline._run import DEFAULT_TASK, Run
from yolo2dpu.pipeline._settings import load_settings
from yolo2dpu.pipeline._stage import Stage
from yolo2dpu.pipeline._stages import STAGES


def split_arguments(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    pairs = [word for word in arguments if "=" in word and not word.startswith("-")]
    return [word for word in arguments if word not in pairs], dict(word.split("=", 1) for word in pairs)


def doit_namespace(arguments: Sequence[str]) -> Mapping[str, Any]:
    """What a dodo.py defines: `DOIT_CONFIG` and a `task_` function."""
    words, overrides = split_arguments(arguments)
    reuse_freed_memory()
    signal.signal(signal.SIGINT, _stop)
    signal.signal(signal.SIGTERM, _stop)
    failures: list[UserError] = []

    def task_all() -> Iterator[dict[str, Any]]:
        nonlocal run
        try:
            run = Run(load_settings(overrides), [word for word in words if word in STAGES] or [DEFAULT_TASK])
            needs = {name: [*stage.after, *stage.needs(run.settings)] for name, stage in STAGES.items()}
        except UserError as error:
            raise InvalidCommand(str(error)) from None
        for name, stage in STAGES.items():
            yield {"basename": name, "doc": stage.summary, "task_dep": needs[name], "actions": [(act, [stage])], "io": {"capture": False}, "uptodate": [(is_current, [stage])]}

    def is_current(stage: Stage) -> bool:
        try:
            return run.is_current(stage)
        except UserError as error:
            failures.append(error)  # doit lets only an action fail
            return False

    def act(stage: Stage) -> TaskFailed | None:
        try:
            if not failures:
                run.build(stage)
                run.show(stage)
        except UserError as error:
            failures.append(error)
        return TaskFailed(str(failures[0])) if failures else None

    class Reporter(ZeroReporter):  # type: ignore[misc]
        def skip_uptodate(self, task: Any) -> None:
            say(f"-- {task.name} (up to date)")
            run.show(STAGES[task.name])

        def add_failure(self, task: Any, failure: Any) -> None:
            print(f"error: {failure.get_msg().strip()}", file=sys.stderr)

        def complete_run(self) -> None:
            run.workspace.close()

    run: Run
    config = {"default_tasks": [DEFAULT_TASK], "backend": "sqlite3", "dep_file": ":memory:", "reporter": Reporter, "verbosity": 2}
    return {"DOIT_CONFIG": config, "task_all": task_all}


def _stop(number: int, _: object) -> None:
    """Every file is whole or absent at all times, so there is nothing to unwind, and no thread to wait for."""
    os.write(2, (b"\x1b[?25h" if os.isatty(2) else b"") + b"\nStopped. The same command carries on from here.\n")
    os._exit(128 + number)


