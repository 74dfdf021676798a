"""The `yolo2dpu` command: doit over the same tasks, from any folder."""

import sys
import textwrap
from difflib import get_close_matches

from doit.cmd_base import ModuleTaskLoader
from doit.doit_cmd import DoitMain

from yolo2dpu.common._errors import UserError
from yolo2dpu.pipeline._doit import doit_namespace, split_arguments
from yolo2dpu.pipeline._settings import Settings, as_text, load_settings
from yolo2dpu.pipeline._tasks import STAGES
from yolo2dpu.pipeline._workspace import own_version


def _column(name: str, text: str) -> str:
    return textwrap.fill(text, 100, initial_indent=f"  {name:14}", subsequent_indent=" " * 16)


def _task_lines() -> list[str]:
    return [_column(name, stage.summary) for name, stage in STAGES.items()]


def _help() -> str:
    lines = [
        "usage: yolo2dpu [-a] TASK... [name=value]...",
        "",
        "Tasks run what they need first. -a reruns even what is up to date.",
    ]
    lines += [
        *_task_lines(),
        "",
        "Settings come from yolo2dpu.toml in the working folder (or settings=FILE), then from name=value.",
    ]
    for name, field in Settings.model_fields.items():
        default = "" if field.default in (None, ()) else f" (default {as_text(field.default)})"
        lines.append(_column(name, f"{field.description}{default}"))
    return "\n".join([*lines, "", "Also: list, help, --version."])


def main() -> int:
    arguments = sys.argv[1:]
    words, overrides = split_arguments(arguments)
    for stream in sys.stdout, sys.stderr:  # a file name need not be valid in the terminal's encoding
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if {"help", "-h", "--help"} & set(words):
        print(_help())
    elif "--version" in words:
        print(f"yolo2dpu {own_version()}")
    elif "list" in words:
        print("\n".join(_task_lines()))
    else:
        try:
            _check(words)
            load_settings(overrides)
        except UserError as error:
            print(f"error: {error}", file=sys.stderr)
            return 2
        # No doit.cfg or pyproject.toml of the folder that we happen to run in has a say.
        return int(
            DoitMain(ModuleTaskLoader(doit_namespace(arguments)), ()).run(
                ["run", *sorted(words, key=STAGES.__contains__)]
            )
        )
    return 0


def _check(words: list[str]) -> None:
    for word in words:
        if word.startswith("--") and word[2:].split("=")[0] in Settings.model_fields:
            raise UserError(f"settings have no dashes. Write {word[2:].split('=')[0]}=VALUE.")
        if word not in (*STAGES, "-a"):
            nearest = get_close_matches(word, STAGES, n=1)
            raise UserError(
                f"there is no task {word}. " + (f"Did you mean {nearest[0]}?" if nearest else "`help` lists them.")
            )
