"""The verdict at the top of the report: the evaluation's, with what is known of the model's speed."""

from typing import NamedTuple

from yolo2dpu.pipeline.artifacts.schemas.evaluation import Evaluation, Tone


class Summary(NamedTuple):
    """A verdict in words."""

    tone: Tone  # the CSS class that colours it
    headline: str
    sentences: list[str]


def summarize(evaluation: Evaluation, speed: str, will_compile: bool) -> Summary:
    """Say whether an evaluated model is ready for the board. `speed` is a sentence on its frame rate."""
    verdict = evaluation.verdict
    assert verdict, "only a board's results alone have none, and those get no report"
    if verdict.tone == "bad":
        return Summary("bad", verdict.headline, verdict.sentences)
    if not will_compile:
        return Summary("bad", "This cannot go to the board yet.", [speed, verdict.headline, *verdict.sentences])
    evidence, *next_step = verdict.sentences
    return Summary(verdict.tone, verdict.headline, [evidence, speed, *next_step])
