"""The verdict at the top of the report: what the figures come to, in plain words."""

from typing import Literal, NamedTuple

from yolo2dpu.pipeline.artifacts.schemas.evaluation import SHAPE_TITLES, Evaluation, Result, Scores

_WEAK_RECALL = 0.25
_STRONG_F1 = 0.8
_CLOSE_AGREEMENT = 0.75
_CLEAR_LOSS = 0.05  # of the float AP


class Summary(NamedTuple):
    """A verdict in words."""

    tone: Literal["good", "mixed", "bad"]  # the CSS class that colours it
    headline: str
    sentences: list[str]


def summarize(evaluation: Evaluation, speed: str, will_compile: bool) -> Summary:
    """Say whether an evaluated model is ready for the board. `speed` is a sentence on its frame rate."""
    verdict = evaluation.verdict
    if verdict and verdict.culprit != "nothing":
        return Summary("bad", f"Do not deploy this yet: the fault lies with the {verdict.culprit}.", [verdict.text])
    if not will_compile:
        return Summary("bad", "This cannot go to the board yet.", [speed])
    by_boxes = _by_boxes(evaluation, speed)
    shapes = evaluation.shapes
    if not evaluation.shape_kind:
        return by_boxes
    return _with_shapes(by_boxes, SHAPE_TITLES[evaluation.shape_kind], shapes["float"], shapes["int8"])


def _with_shapes(by_boxes: Summary, title: str, in_float: Scores, int8: Scores) -> Summary:
    """A verdict with a first sentence on the keypoints, masks or rotated boxes. They may make a good one mixed."""
    if in_float.ap is not None and int8.ap is not None:
        sentence = f"Its {title} score {100 * int8.ap:.1f} AP, against {100 * in_float.ap:.1f} in float."
        is_worse = _is_clearly_worse(in_float, int8)
    elif int8.agreement is not None:
        sentence = f"Its {title} agree {int8.agreement:.0%} with the float model's."
        is_worse = int8.agreement < _CLOSE_AGREEMENT
    else:
        sentence = f"The float model's {title} are all empty."
        is_worse = False
    sentences = [sentence, *by_boxes.sentences]
    if is_worse and by_boxes.tone == "good":
        return Summary("mixed", f"It works, but its {title} clearly differ from the float model's.", sentences)
    return by_boxes._replace(sentences=sentences)


def _is_clearly_worse(in_float: Scores, int8: Scores) -> bool:
    """Whether int8 loses more AP than chance would explain, and more than a little."""
    return int8.has_significant_loss and (int8.loss or 0) > _CLEAR_LOSS * (in_float.ap or 0)


def _by_boxes(evaluation: Evaluation, speed: str) -> Summary:
    """The verdict on a sound model's boxes, ending with the sentence `speed`."""
    float_ap = evaluation.results["float"].ap
    int8 = evaluation.results["int8"]
    if float_ap is None or int8.ap is None or int8.precision is None or int8.recall is None:
        return _without_labels(int8, speed)

    caveat = "" if int8.has_significant_loss else ", which on these pictures is no measurable loss"
    subject = "Its upright boxes score" if evaluation.shape_kind else "It scores"
    sentences = [
        f"With score={int8.best_score:g}, the best threshold here, it finds {int8.recall:.0%} of the objects, "
        f"and {int8.precision:.0%} of its boxes are right.",
        f"{subject} {100 * int8.ap:.1f} AP, against {100 * float_ap:.1f} in float{caveat}.",
        speed,
    ]
    if evaluation.shape_kind == "keypoints":
        sentences.insert(1, "A pose model learns only the objects that have keypoints, and may miss the rest.")
    if int8.recall < _WEAK_RECALL:
        return Summary("mixed", "It runs, but it misses most objects. Train it on pictures like these.", sentences)
    if _is_clearly_worse(evaluation.results["float"], int8):
        return Summary("mixed", "It works, but it is clearly less accurate than the float model.", sentences)
    has_strong_f1 = 2 * int8.precision * int8.recall >= _STRONG_F1 * (int8.precision + int8.recall)
    if has_strong_f1:
        return Summary("good", "It works well, and is ready for the board.", sentences)
    return Summary("good", "It works about as well as in float, and is ready for the board.", sentences)


def _without_labels(int8: Result, speed: str) -> Summary:
    """The verdict on an int8 model by its agreement with the float one alone, ending with the sentence `speed`."""
    agreement = int8.agreement or 0
    sentences = [
        f"Its boxes agree {agreement:.0%} with the float model's.",
        "Whether they are right is not known, since no labels were read. Add val= a labelled set.",
        speed,
    ]
    if agreement >= _CLOSE_AGREEMENT:
        return Summary("good", "The int8 model is close to the float one.", sentences)
    return Summary("mixed", "The int8 model differs somewhat from the float one.", sentences)
