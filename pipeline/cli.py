"""The `yolo2dpu` command: doit over the same tasks, from any folder."""

import sys
from difflib import get_close_matches
from importlib.metadata import version

from doit.exceptions import InvalidCommand

from yolo2dpu.common.console import say
from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.engine.runner import Pipeline, split_arguments
from yolo2dpu.pipeline.help import DOIT_COMMANDS, general_help, task_help
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.tasks import TASKS


def main() -> int:
    arguments = sys.argv[1:]
    words, _ = split_arguments(arguments)
    for stream in sys.stdout, sys.stderr:  # a file name need not be valid in the terminal's encoding
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    asked = [word for word in words if word not in ("help", "-h", "--help")]
    if "--version" in words:
        print(f"yolo2dpu {version('yolo2dpu')}")
        return 0
    try:
        command = _doit_command(asked)
        if asked != words:
            say("\n\n".join(task_help(word) for word in asked if word in TASKS) or general_help())
            return 0
        pipeline = Pipeline.for_command_line(arguments)
    except (UserError, InvalidCommand) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    status = pipeline.main(command)
    say("", end="")  # flushes what doit itself printed
    return status


def _doit_command(words: list[str]) -> list[str]:
    """doit wants its command first, then its options, and the tasks last."""
    commands = [word for word in words if word in (*DOIT_COMMANDS, "run")][:1]
    options, tasks = list[str](), list[str]()
    for before, word in zip(["", *words], words, strict=False):
        if word.startswith("--") and word[2:].split("=")[0] in Settings.model_fields:
            raise UserError(f"settings have no dashes. Write {word[2:].split('=')[0]}=VALUE.")
        if word in TASKS:
            tasks.append(word)
        elif word.startswith("-") or (before.startswith("-") and (word.isdecimal() or word in ("thread", "process"))):
            options.append(word)
        elif word not in commands:
            nearest = get_close_matches(word, [*TASKS, *DOIT_COMMANDS], n=1)
            hint = f"Did you mean {nearest[0]}?" if nearest else "`help` lists them."
            raise UserError(f"there is no task {word}. {hint}")
    return [*(commands or ["run"]), *options, *tasks]
