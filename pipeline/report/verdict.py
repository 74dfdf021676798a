"""What the figures come to, in plain words."""

from typing import Literal, NamedTuple

from yolo2dpu.pipeline.artifacts.schemas import Evaluation

_WEAK_RECALL, _STRONG_F1 = 0.25, 0.8
_AGREES = 0.75
_CLEAR_LOSS = 0.05  # of the float AP


class Summary(NamedTuple):
    tone: Literal["good", "mixed", "bad"]
    headline: str
    sentences: list[str]


def summarize(evaluation: Evaluation, milliseconds: float) -> Summary:
    exact, rounded, verdict = evaluation.results["float"], evaluation.results["int8"], evaluation.verdict
    speed = f"The DPU should take about {milliseconds:.3g} ms a frame, by our estimate."
    if verdict and verdict.culprit != "nothing":
        return Summary("bad", f"Do not deploy this yet: the fault lies with the {verdict.culprit}.", [verdict.text])
    if exact.ap is None or rounded.ap is None or rounded.precision is None or rounded.recall is None:
        close = (rounded.agreement or 0) >= _AGREES
        agreement = f"Its boxes agree {rounded.agreement or 0:.0%} with the float model's."
        unknown = "Whether they are right is not known, since no labels were read. Add val= a labelled set."
        headline = f"The int8 model {'is close to' if close else 'differs somewhat from'} the float one."
        return Summary("good" if close else "mixed", headline, [agreement, unknown, speed])
    sentences = [
        f"With score={rounded.best_score:g}, the best threshold here, it finds {rounded.recall:.0%} of the objects, "
        f"and {rounded.precision:.0%} of its boxes are right."
    ]
    lost = rounded.loss_interval[0] > 0
    scores = f"{100 * rounded.ap:.1f} AP, against {100 * exact.ap:.1f} in float"
    sentences += [f"It scores {scores}{'' if lost else ', which on these pictures is no measurable loss'}.", speed]
    if rounded.recall < _WEAK_RECALL:
        return Summary("mixed", "It runs, but it misses most objects. Train it on pictures like these.", sentences)
    if lost and exact.ap - rounded.ap > _CLEAR_LOSS * exact.ap:
        return Summary("mixed", "It works, but it is clearly less accurate than the float model.", sentences)
    strong = 2 * rounded.precision * rounded.recall >= _STRONG_F1 * (rounded.precision + rounded.recall)
    headline = (
        "It works well, and is ready for the board."
        if strong
        else "It works about as well as in float, and is ready for the board."
    )
    return Summary("good", headline, sentences)
