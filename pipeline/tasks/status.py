"""Say what in the output folder is current, what is stale and why, and with which settings it was made."""

from typing import Any

from yolo2dpu.common.console import print_table, say
from yolo2dpu.common.errors import UserError
from yolo2dpu.dodo import TASKS
from yolo2dpu.pipeline.artifacts.trainings import Trainings
from yolo2dpu.pipeline.engine.failures import plain_errors
from yolo2dpu.pipeline.engine.held import as_fit_was_asked
from yolo2dpu.pipeline.engine.stamps import Stamps
from yolo2dpu.pipeline.engine.task import Work
from yolo2dpu.pipeline.settings import NOT_ABOUT_RESULTS, Settings, as_typed, restored


def _show(settings: Settings) -> None:
    """Print the state of each task that has files here, the settings that made them, and the kept trainings."""
    stamps = Stamps(settings.out)
    made = [name for name in TASKS if stamps.load(name).ours]
    if not made:
        say(f"Nothing has been made in {settings.out}.")
        return
    reasons = _reasons(made, settings, stamps)
    typed = as_typed(settings, settings.as_plain(NOT_ABOUT_RESULTS))
    say(f"{settings.out}, compared with {typed or 'the defaults'}:")
    rows = ([name, "stale" if reason else "current", reason or ""] for name, reason in reasons.items())
    print_table(["task", "state", "why"], rows, text_columns=3)

    tasks_by_settings: dict[str, list[str]] = {}
    for name in made:
        tasks_by_settings.setdefault(_in_words(stamps.load(name).given, settings), []).append(name)
    for words, names in tasks_by_settings.items():
        say(f"Made with {words}: {', '.join(names)}.")

    for training in reversed(Trainings(settings.out, stamps).all()):
        if training.is_finished or training.has_checkpoints:
            state = "finished" if training.is_finished else "interrupted"
            words = _in_words(training.record.given, settings)
            say(f"{training.folder}: {training.record.task}, {state}, with {words}.")


def _reasons(names: list[str], settings: Settings, stamps: Stamps) -> dict[str, str | None]:
    """Why each of these tasks is stale, or None. One that needs a stale task is stale, so they must be in order."""
    reasons: dict[str, str | None] = {}
    for name in names:
        task = TASKS[name]
        try:
            with plain_errors():
                stale_needs = (f"{need} is stale" for need in task.needed_tasks(settings) if reasons.get(need))
                its_settings = as_fit_was_asked(settings) if name == "fit" else settings
                reasons[name] = stamps.why_stale(task, its_settings) or next(stale_needs, None)
        except UserError as error:
            reasons[name] = str(error)
    return reasons


def _in_words(given: dict[str, Any] | None, settings: Settings) -> str:
    """The settings that a stamp or a training recorded, as they would be typed, naming the demo if it was that."""
    if given is None:
        return "settings that were not recorded"
    words = as_typed(restored(given, settings.out), given)
    if "model" in given or "data" in given:
        return words
    return f"the built-in demo and {words}" if words else "the built-in demo"


WORK = Work(
    example="out=out",
    also_takes=("out",),
    show=_show,
)
