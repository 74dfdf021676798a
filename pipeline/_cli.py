"""The `yolo2dpu` command: doit over the same tasks, from any folder."""

import sys
import textwrap
from difflib import get_close_matches
from importlib.metadata import version

from doit.exceptions import InvalidCommand

from yolo2dpu.common._errors import UserError
from yolo2dpu.pipeline._doit import Pipeline, split_arguments
from yolo2dpu.pipeline._settings import Settings, as_text
from yolo2dpu.pipeline._tasks import TASKS


def _column(name: str, text: str) -> str:
    return textwrap.fill(text, 100, initial_indent=f"  {name:14}", subsequent_indent=" " * 16)


_DOIT_COMMANDS = {
    "list": "the tasks; with -s, whether each is up to date",
    "info": "TASK: its files, and why it would run",
    "clean": "[TASK...]: remove the files that they wrote, and none of yours",
    "forget": "[TASK...]: have them run again next time",
}


def _help() -> str:
    lines = [
        "usage: yolo2dpu [-a] [-n 2] TASK... [name=value]...",
        "",
        "Tasks run what they need first. -a reruns even what is up to date, and -n 2 runs two at a time.",
        *(_column(name, task.summary) for name, task in TASKS.items()),
        "",
        "doit's own commands:",
        *(_column(name, text) for name, text in _DOIT_COMMANDS.items()),
        "",
        "Settings come from yolo2dpu.toml in the working folder (or settings=FILE), then from name=value.",
    ]
    for name, field in Settings.model_fields.items():
        default = "" if field.default in (None, ()) else f" (default {as_text(field.default)})"
        lines.append(_column(name, f"{field.description}{default}"))
    return "\n".join([*lines, "", "Also: help, --version."])


def main() -> int:
    arguments = sys.argv[1:]
    words, _ = split_arguments(arguments)
    for stream in sys.stdout, sys.stderr:  # a file name need not be valid in the terminal's encoding
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if {"help", "-h", "--help"} & set(words):
        print(_help())
    elif "--version" in words:
        print(f"yolo2dpu {version('yolo2dpu')}")
    else:
        try:
            command = _doit_command(words)
            pipeline = Pipeline.for_command_line(arguments)
        except (UserError, InvalidCommand) as error:
            print(f"error: {error}", file=sys.stderr)
            return 2
        return pipeline.main(command)
    return 0


def _doit_command(words: list[str]) -> list[str]:
    """doit wants its command first, then its options, and the tasks last."""
    commands = [word for word in words if word in (*_DOIT_COMMANDS, "run")][:1]
    options, tasks = list[str](), list[str]()
    for before, word in zip(["", *words], words, strict=False):
        if word.startswith("--") and word[2:].split("=")[0] in Settings.model_fields:
            raise UserError(f"settings have no dashes. Write {word[2:].split('=')[0]}=VALUE.")
        if word in TASKS:
            tasks.append(word)
        elif word.startswith("-") or (before.startswith("-") and (word.isdecimal() or word in ("thread", "process"))):
            options.append(word)
        elif word not in commands:
            nearest = get_close_matches(word, [*TASKS, *_DOIT_COMMANDS], n=1)
            hint = f"Did you mean {nearest[0]}?" if nearest else "`help` lists them."
            raise UserError(f"there is no task {word}. {hint}")
    return [*(commands or ["run"]), *options, *tasks]
