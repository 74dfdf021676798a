"""From a command line to a pipeline, in a process that is ours to set up."""

import os
import signal
from collections.abc import Sequence

from doit.exceptions import InvalidCommand

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.machine import collect_garbage_rarely, reuse_freed_memory
from yolo2dpu.pipeline.engine.failures import plain_errors
from yolo2dpu.pipeline.engine.fit_first import prepared_pipeline
from yolo2dpu.pipeline.engine.runner import Pipeline
from yolo2dpu.pipeline.engine.task import Tasks

_STDERR = 2
_SHOW_CURSOR = b"\x1b[?25h"  # a progress bar hides it
_KILLED_BY_SIGNAL = 128  # a shell's exit status, before the signal's number is added


def split_arguments(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Separate a command line into doit's words (commands, options and tasks) and the name=value settings."""
    words = []
    settings = {}
    for argument in arguments:
        if "=" in argument and not argument.startswith("-"):
            name, value = argument.split("=", 1)
            settings[name] = value
        else:
            words.append(argument)
    return words, settings


def pipeline_for(tasks: Tasks, arguments: Sequence[str]) -> Pipeline:
    """Set up the process, and make the pipeline for a command line. A mistake in it raises doit's `InvalidCommand`."""
    words, overrides = split_arguments(arguments)
    if any(word.removeprefix("-P").removeprefix("--parallel-type=") == "process" for word in words):
        raise InvalidCommand("these tasks run side by side as threads. Remove -P process.")
    _set_up_process(words)
    try:
        with plain_errors():
            return prepared_pipeline(tasks, overrides, words)
    except UserError as error:
        raise InvalidCommand(str(error)) from None


def _set_up_process(words: Sequence[str]) -> None:
    """Tune memory, and install the signal handlers, for the command of these words. This changes the whole process."""
    reuse_freed_memory()
    collect_garbage_rarely()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, _stop)
    if "list" in words or "info" in words:  # doit prints these itself, and there is no work to lose
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)


def _stop(number: int, _: object) -> None:
    """End the process at once on a signal. Every file is whole or absent at all times, so nothing needs unwinding."""
    show_cursor = _SHOW_CURSOR if os.isatty(_STDERR) else b""
    os.write(_STDERR, show_cursor + b"\nStopped. The same command carries on from here.\n")
    os._exit(_KILLED_BY_SIGNAL + number)
