"""A command that has `fit` among other tasks: with data=, the search runs first, and the others take its choice."""

from collections.abc import Mapping, Sequence
from typing import Any

from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.engine.held import ENDING, FitOutcome
from yolo2dpu.pipeline.engine.remembered import request_for
from yolo2dpu.pipeline.engine.runner import Pipeline
from yolo2dpu.pipeline.engine.task import Tasks

_RERUN_OPTIONS = "-a", "--always-execute"


def prepared_pipeline(
    tasks: Tasks, overrides: Mapping[str, Any], words: Sequence[str], quiet: bool = False
) -> Pipeline:
    """The pipeline for a command's name=value pairs and words, after running any search that its other tasks wait for.

    doit is given every task's needs before it runs any, and those depend on what the search chooses.
    """
    request = request_for(overrides, is_for_fit="fit" in words)
    others = [word for word in words if word in tasks and word != "fit"]
    if not ("fit" in words and others and request.settings.data and _runs_tasks(tasks, words)):
        return Pipeline(tasks, request, words, quiet)

    search_words = [*(word for word in words if word in _RERUN_OPTIONS), "fit"]
    search = Pipeline(tasks, request, search_words, quiet=True)
    if search.main(["run", *search_words]):
        raise search.session.error or UserError("doit could not run fit. Its own message is above.")
    if not FitOutcome.read(request.settings.out).choice:
        raise UserError(f"fit chose nothing, so {', '.join(others)} did not run. Give a lower fps=.")
    # These two were meant for the search, and would otherwise overrule it.
    for_others = {name: "" if name in ENDING else value for name, value in overrides.items()}
    other_words = [word for word in words if word not in _RERUN_OPTIONS]  # -a must not repeat the chosen training
    return Pipeline(tasks, request_for(for_others), other_words, quiet, done=["fit"])


def _runs_tasks(tasks: Tasks, words: Sequence[str]) -> bool:
    """Whether the words are only tasks and options of a run, and no other command of doit's, such as `clean`."""
    return all(word in (*tasks, "run", "thread") or word.startswith("-") or word.isdecimal() for word in words)
