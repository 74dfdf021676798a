"""From an evaluation's figures and the float model's diagnosis to one verdict.

Each rule yields a verdict of its own if it has something against the model. Green is what is left when none has, so
every lack of evidence is a rule too: no labels, too few of them, or an interval that allows a large loss.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from yolo2dpu.pipeline.artifacts.schemas.evaluation import SHAPE_TITLES, Culprit, Evaluation, Scores, Tone, Verdict
from yolo2dpu.pipeline.evaluation.quality_warnings import BROKEN_AGREEMENT
from yolo2dpu.pipeline.settings import Settings

POOR_AP50 = 0.05
_FEWEST_IMAGES = 20
_FEWEST_OBJECTS = 50
_CLOSE_AGREEMENT = 0.75
_CLOSE_AGREEMENT_WITH_LABELS = 0.6  # the AP then says more
# Losses, as shares of the float AP.
_CLEAR_LOSS = 0.05
_TOLERABLE_LOSS = 0.1  # the interval must end below this for green
_GRAVE_LOSS = 0.2
_WEAK_AP = 0.2
_WEAK_RECALL = 0.25
_LOOSE_BOXES = 0.45  # AP over AP50. Sound models have 0.5 to 0.9
_STRONG_F1 = 0.8
_ENOUGH_CALIBRATION = 100  # images
_STEPS: dict[str, Culprit] = {"curves": "activations", "pruned": "pruning", "int8": "quantization"}  # by what they make
_STEP_TITLES = {"activations": "Replacing the activations", "pruning": "Pruning", "quantization": "Quantization"}
MORE_LABELS = "evaluate on more labelled pictures, with val= and val_count=."


def judge(evaluation: Evaluation, findings: Sequence[Verdict], settings: Settings) -> Verdict:
    """The verdict on a model that was scored in float and int8. `findings` are those of `diagnose`.

    The first red objection stands alone, since it may explain the others. Amber ones are all told.
    """
    objections = [*findings, *_objections(evaluation, settings, is_suspect=bool(findings))]
    for each in objections:
        if each.tone == "bad":
            return each
    figures = _figures(evaluation)
    if not objections:
        return Verdict(
            tone="good", headline=_praise(evaluation), text=figures, culprit="nothing", cause=None, next_step=""
        )
    text = " ".join([*(each.text for each in objections), figures])
    next_step = " Also, ".join(dict.fromkeys(each.next_step for each in objections))
    return objections[0].model_copy(update={"text": text, "next_step": next_step})


def objection(
    headline: str, text: str, next_step: str, culprit: Culprit = "nothing", is_grave: bool = False
) -> Verdict:
    """An amber verdict, or a red one if it `is_grave`."""
    tone: Tone = "bad" if is_grave else "mixed"
    return Verdict(tone=tone, headline=headline, text=text, culprit=culprit, cause=None, next_step=next_step)


def _objections(evaluation: Evaluation, settings: Settings, is_suspect: bool) -> Iterator[Verdict]:
    """All that the figures have against a model, with the most telling first. It `is_suspect` if it has findings."""
    by_subject: dict[str, Mapping[str, Scores]] = {"boxes": evaluation.results}
    if evaluation.shape_kind:
        title = SHAPE_TITLES[evaluation.shape_kind]
        by_subject[title] = evaluation.shapes
        yield from _wrong_shapes(evaluation.shapes["float"], title)
    too_few = list(_too_few_labels(evaluation))
    yield from too_few
    for subject, results in by_subject.items():
        yield from _loss(results, subject, settings, bool(too_few), is_suspect)
    if not evaluation.labelled:
        text = "Whether its boxes are right is not known, since no labels were read."
        yield objection("Its accuracy is not known.", text, "add val= a labelled set, or val=coco.")
    elif not too_few:
        yield from _weakness(evaluation)
        yield from _uncertain_ap(evaluation)


def _wrong_shapes(in_float: Scores, title: str) -> Iterator[Verdict]:
    """Object to a float model whose keypoints, masks or rotated boxes match almost no label."""
    if in_float.ap50 is None or in_float.ap50 >= POOR_AP50:
        return
    order = ", with the keypoints in the same order" if title == SHAPE_TITLES["keypoints"] else ""
    yield objection(
        f"Do not deploy this yet: its {title} are wrong.",
        f"The model's {title} match almost no label. This is so in float, so quantization is not the cause.",
        f"check that it was trained on labels like these{order}.",
        "float model",
        is_grave=True,
    )


def _too_few_labels(evaluation: Evaluation) -> Iterator[Verdict]:
    """Object to a sample so small that not even its confidence intervals can be trusted."""
    objects = sum(evaluation.objects_by_class.values())
    if evaluation.labelled and (evaluation.images < _FEWEST_IMAGES or objects < _FEWEST_OBJECTS):
        text = (
            f"It has {objects} object(s) on {evaluation.images} picture(s), "
            f"and a verdict needs at least {_FEWEST_OBJECTS} on {_FEWEST_IMAGES}."
        )
        yield objection("The sample is too small to tell.", text, MORE_LABELS)


def _loss(
    results: Mapping[str, Scores], subject: str, settings: Settings, is_sample_small: bool, is_suspect: bool
) -> Iterator[Verdict]:
    """Object to what int8 loses from float, or may lose, in its boxes or shapes, which `subject` names.

    The agreement needs no labels, so a fault that lowers the float AP cannot hide a loss from it. Such a fault
    widens the interval too, so the loss of a model that `is_suspect` is taken as measured, not at the interval's end.
    """
    int8 = results["int8"]
    float_ap = results["float"].ap or 0
    agreement = 1 if int8.agreement is None else int8.agreement
    least, most = int8.loss_interval or (0, 0)
    is_measured = least > 0 and not is_sample_small
    is_broken = agreement < BROKEN_AGREEMENT
    loss = int8.loss or 0
    is_grave = is_broken or (is_measured and (loss if is_suspect else least) > _GRAVE_LOSS * float_ap)
    is_clear = is_measured and loss > _CLEAR_LOSS * float_ap
    is_apart = agreement < (_CLOSE_AGREEMENT if int8.ap is None else _CLOSE_AGREEMENT_WITH_LABELS)
    if is_grave or is_clear or is_apart:
        culprit = _costliest_step(results)
        text = f"The {subject} of float and int8 agree {agreement:.0%}"
        if is_measured:
            text += f", and int8 loses {100 * loss:.1f} of {100 * float_ap:.1f} AP by them"
        text += f". {_STEP_TITLES[culprit]} changes them most."
        headline = f"It works, but its {subject} clearly differ from the float model's."
        if is_grave:
            headline = f"Do not deploy this yet: the fault lies with the {culprit}."
        yield objection(headline, text, _against_loss(culprit, settings), culprit, is_grave)
    elif most > _TOLERABLE_LOSS * float_ap and not is_sample_small:
        text = f"By its {subject}, int8 may lose as much as {100 * most:.1f} of {100 * float_ap:.1f} AP."
        yield objection("The sample is too small to tell what int8 loses.", text, MORE_LABELS)


def _costliest_step(results: Mapping[str, Scores]) -> Culprit:
    """The step from float to int8 at which the agreement with the float model falls most."""
    forms = [form for form in _STEPS if form in results]
    agreements = [1, *(results[form].agreement or 0 for form in forms)]
    falls = [before - after for before, after in pairwise(agreements)]
    return _STEPS[forms[falls.index(max(falls))]]


def _against_loss(culprit: Culprit, settings: Settings) -> str:
    """What to try against a step's loss, of what the settings leave to try. It takes another build to know."""
    if culprit == "activations":
        trial = "a model that was trained with a leaky ReLU of 0.1"
    elif culprit == "pruning":
        trial = "a lower prune=" if settings.finetune else "a lower prune=, or finetune="
    elif not settings.refine:
        trial = "refine=yes"
    elif settings.calib_count < _ENOUGH_CALIBRATION:
        trial = f"calib_count={_ENOUGH_CALIBRATION} or more, of pictures like those it will see"
    else:
        trial = "widen=0.4, or calibration pictures more like those it will see"
    return f"try {trial}, and evaluate again to see whether that helps."


def _weakness(evaluation: Evaluation) -> Iterator[Verdict]:
    """Object to a model that is poor by any standard, whatever the cause."""
    int8 = evaluation.results["int8"]
    next_step = "train it on pictures like these, with data=, or on more of them."
    if (int8.ap or 0) < _WEAK_AP or (int8.recall or 0) < _WEAK_RECALL:
        text = f"Green needs {100 * _WEAK_AP:.0f} AP, and {_WEAK_RECALL:.0%} of the objects found."
        yield objection("It runs, but it is weak on these pictures.", text, next_step)
    elif (int8.ap or 0) < _LOOSE_BOXES * (int8.ap50 or 0):
        text = f"Its AP50 is {100 * (int8.ap50 or 0):.1f}, and its AP75 only {100 * (int8.ap75 or 0):.1f}."
        yield objection("It finds objects, but its boxes fit them loosely.", text, next_step)


def _uncertain_ap(evaluation: Evaluation) -> Iterator[Verdict]:
    """Object to a sample on which the AP is so uncertain that a grave loss would go unseen."""
    int8 = evaluation.results["int8"]
    least, most = int8.ap_interval or (0, 0)
    if most - least > _GRAVE_LOSS * (int8.ap or 0):
        text = f"On other pictures of this kind, its AP may be anything from {100 * least:.1f} to {100 * most:.1f}."
        yield objection("The sample is too small to tell how accurate it is.", text, MORE_LABELS)


def _praise(evaluation: Evaluation) -> str:
    """The headline of a green verdict."""
    precision = evaluation.results["int8"].precision or 0
    recall = evaluation.results["int8"].recall or 0
    if 2 * precision * recall >= _STRONG_F1 * (precision + recall):
        return "It works well, and int8 keeps its accuracy."
    return "It works about as well in int8 as in float."


def _figures(evaluation: Evaluation) -> str:
    """The int8 model's main figures, in sentences."""
    int8 = evaluation.results["int8"]
    sentences = []
    if evaluation.shape_kind:
        sentences.append(_against_float(evaluation.shapes, SHAPE_TITLES[evaluation.shape_kind]))
    sentences.append(_against_float(evaluation.results, "upright boxes" if evaluation.shape_kind else "boxes"))
    if int8.recall is not None:
        sentences.append(
            f"With score={int8.best_score:g}, the best threshold here, it finds {int8.recall:.0%} of the objects, "
            f"and {int8.precision:.0%} of its boxes are right."
        )
        if evaluation.shape_kind == "keypoints":
            sentences.append("A pose model learns only the objects that have keypoints, and may miss the rest.")
    return " ".join(sentences)


def _against_float(results: Mapping[str, Scores], subject: str) -> str:
    """A sentence that holds int8's boxes or shapes, which `subject` names, against the float model's."""
    int8 = results["int8"]
    if int8.ap is not None:
        return f"Its {subject} score {100 * int8.ap:.1f} AP, against {100 * (results['float'].ap or 0):.1f} in float."
    if int8.agreement is not None:
        return f"Its {subject} agree {int8.agreement:.0%} with the float model's."
    return f"The float model's {subject} are all empty."
