"""What in the output folder is current, what is stale and why, and with which settings it was made."""

from typing import Any

from yolo2dpu.common.console import print_table, say
from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.artifacts.trainings import Trainings
from yolo2dpu.pipeline.engine.failures import plain_errors
from yolo2dpu.pipeline.engine.stamps import Stamps
from yolo2dpu.pipeline.engine.task import Task
from yolo2dpu.pipeline.settings import NOT_ABOUT_RESULTS, Settings, as_typed, restored


def _show(settings: Settings) -> None:
    from yolo2dpu.pipeline.tasks import TASKS

    stamps = Stamps(settings.out)
    made = {name: stamp.given for name, task in TASKS.items() if not task.always and (stamp := stamps.load(name)).ours}
    if not made:
        say(f"Nothing has been made in {settings.out}.")
        return
    reasons: dict[str, str | None] = {}
    for name in made:
        try:
            with plain_errors():
                behind = (f"{need} is stale" for need in TASKS[name].needed_tasks(settings) if reasons.get(need))
                reasons[name] = stamps.why_stale(TASKS[name], settings) or next(behind, None)
        except UserError as error:
            reasons[name] = str(error)
    say(f"{settings.out}, judged by {as_typed(settings, settings.as_plain(NOT_ABOUT_RESULTS)) or 'the defaults'}:")
    rows = ([name, "stale" if reason else "current", reason or ""] for name, reason in reasons.items())
    print_table(["task", "state", "why"], rows, text_columns=3)
    commands: dict[str, list[str]] = {}
    for name, given in made.items():
        commands.setdefault(_typed(given, settings), []).append(name)
    for words, names in commands.items():
        say(f"Made with {words}: {', '.join(names)}.")
    for training in reversed(Trainings(settings.out, stamps).all()):
        if training.record.files or training.has_checkpoints:
            state = "finished" if training.record.files else "interrupted"
            say(f"{training.folder}: {training.record.task}, {state}, with {_typed(training.record.given, settings)}.")


def _typed(given: dict[str, Any] | None, settings: Settings) -> str:
    if given is None:
        return "settings that were not recorded"
    words = as_typed(restored(given, settings.out), given)
    return words if given.keys() & {"model", "data"} else f"the built-in demo{words and ' and '}{words}"


TASK = Task("status", "say what is current, what is stale and why, and how the folder was made", None, show=_show)
