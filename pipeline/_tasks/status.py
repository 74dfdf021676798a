"""What in the output folder is current, what is stale and why, and with which settings it was made."""

import shlex
from typing import Any

from yolo2dpu.common._console import print_table, say
from yolo2dpu.common._errors import UserError
from yolo2dpu.pipeline._failures import plain_errors
from yolo2dpu.pipeline._settings import Settings, as_text
from yolo2dpu.pipeline._stamps import Stamps
from yolo2dpu.pipeline._task import Task


def _show(settings: Settings) -> None:
    from yolo2dpu.pipeline._tasks import TASKS

    stamps, has_own = Stamps(settings.out), bool(settings.model_fields_set - {"out"})
    made = {name: stamp.given for name, task in TASKS.items() if not task.always and (stamp := stamps.load(name)).ours}
    if not made:
        say(f"Nothing has been made in {settings.out}.")
        return
    reasons: dict[str, str | None] = {}
    for name, given in made.items():
        try:
            with plain_errors():
                wanted = settings if has_own else _restored(given, settings)
                behind = (f"{need} is stale" for need in TASKS[name].needed_tasks(wanted) if reasons.get(need))
                reasons[name] = stamps.why_stale(TASKS[name], wanted) or next(behind, None)
        except UserError as error:
            reasons[name] = str(error)
    say(f"{settings.out}, judged by {'the settings given now' if has_own else 'the settings that it was made with'}:")
    rows = ([name, "stale" if reason else "current", reason or ""] for name, reason in reasons.items())
    print_table(["task", "state", "why"], rows, text_columns=3)
    commands: dict[str, list[str]] = {}
    for name, given in made.items():
        commands.setdefault(_typed(given, settings), []).append(name)
    for words, names in commands.items():
        say(f"Made with {words}: {', '.join(names)}.")


def _restored(given: dict[str, Any] | None, settings: Settings) -> Settings:
    known = {name: value for name, value in (given or {}).items() if name in Settings.model_fields}
    return Settings(**known, out=settings.out)


def _typed(given: dict[str, Any] | None, settings: Settings) -> str:
    if given is None:
        return "settings that were not recorded"
    restored = _restored(given, settings)
    words = shlex.join(f"{name}={as_text(value)}" for name, value in restored if name in given)
    return words if given.keys() & {"model", "data"} else f"the built-in demo{words and ' and '}{words}"


TASK = Task("status", "say what is current, what is stale and why, and how the folder was made", None, show=_show)
