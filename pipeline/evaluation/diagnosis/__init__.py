"""Finding what is wrong with a float model, or with the labels that it is scored by.

There is no reference to hold the model against, so each usual mistake is undone in turn. A cause is named only if
that gains more than chance would explain, and leaves a model that works.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS, Checkpoints
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.network.model import Model
from yolo2dpu.network.pixels import Pixels
from yolo2dpu.pipeline.artifacts.schemas.evaluation import Cause, Culprit, Verdict
from yolo2dpu.pipeline.evaluation.diagnosis.case import Case
from yolo2dpu.pipeline.evaluation.diagnosis.other_labels import other_labels
from yolo2dpu.pipeline.evaluation.diagnosis.other_names import other_names
from yolo2dpu.pipeline.evaluation.diagnosis.other_preprocessing import other_pixels, other_resizing
from yolo2dpu.pipeline.evaluation.diagnosis.other_sizes import other_anchors
from yolo2dpu.pipeline.evaluation.diagnosis.racing import race
from yolo2dpu.pipeline.evaluation.diagnosis.remedy import Remedy, Trial
from yolo2dpu.pipeline.evaluation.judging import MORE_LABELS, POOR_AP50, objection
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator, confident, misspelt_categories
from yolo2dpu.pipeline.model_inputs import READING_SETTINGS
from yolo2dpu.pipeline.settings import PIXEL_SETTINGS, Settings
from yolo2dpu.pipeline.sources import is_demo, model_source

_MOST_FAULTS = 3
_FEWEST_PICTURES = 4
_PICTURES_FOR_BOOTSTRAP = 8
# Gains, as shares of the mended model's pooled AP.
_OVERWHELMING_GAIN = 2 / 3  # which needs no bootstrap
_CHANCE_GAIN = 0.25  # over the root of the pictures. A bootstrap of few of them takes some smaller gains for certain
_STANDARD_ERRORS = 3  # about one chance in a hundred that any of ten idle changes has so many
_NEARLY_BEST = 0.8  # of the best gain. Among such trials the likeliest cause is named
_MENDED_AP50 = 0.2
# Shares of the AP that a fault costs.
_DOUBTFUL_COST = 0.08
_GRAVE_COST = 0.15
# A class is missed if it is on this many pictures and has hardly any AP.
_PICTURES_OF_MISSED = 5
_MISSED_AP = 0.03
_MANY_MISSED = 0.1  # of the classes
_NAMED_IN_TEXT = 5
_IN_FLOAT = "This is so in float, so quantization is not the cause."


def diagnose(
    model: Model,
    found: Detections,
    sample: ImageSet,
    labels: CocoEvaluator | None,
    settings: Settings,
    checkpoints: Checkpoints = NO_CHECKPOINTS,
) -> list[Verdict]:
    """What speaks against a float model that has `found` these boxes on a sample, the most telling first."""
    if labels is None:
        return list(_finding_nothing(model, found, len(sample.entries), settings))
    case = Case.drawn(model, sample.photos, found, labels)
    mending, unproved = ([], []) if _is_set_up_by_us(sample, settings) else _search(case, settings, checkpoints)
    findings = [_with_cause(mending)] if mending else []
    findings += _finding_nothing(model, found, len(sample.entries), settings)
    if case.score.ap50 < POOR_AP50:
        text = f"The model's boxes match almost no label, and no usual mistake was shown to be the cause. {_IN_FLOAT}"
        findings.append(_unexplained(text, model, settings))
    if not mending:
        findings += [*_missed_classes(case), *_unscored_objects(case), *_doubts(unproved)]
    return findings


def why_unusable(
    model: Model, found: Detections, sample: ImageSet, evaluator: CocoEvaluator, settings: Settings
) -> str | None:
    """The cause and the next step, if a float model's boxes match almost no label of a sample. Otherwise None."""
    if evaluator.score(found).ap50 >= POOR_AP50:
        return None
    grave = [each for each in diagnose(model, found, sample, evaluator, settings) if each.tone == "bad"]
    return " ".join(grave[0].sentences) if grave else None


def _is_set_up_by_us(sample: ImageSet, settings: Settings) -> bool:
    """Whether no usual mistake is possible: the model was trained here on this set, or is the demo as it comes."""
    if settings.data:
        return not settings.val
    is_changed = settings.as_plain().keys() & {"names", *READING_SETTINGS}
    return is_demo(settings) and sample.is_generated and not is_changed


def _search(case: Case, settings: Settings, checkpoints: Checkpoints) -> tuple[list[Trial], list[Trial]]:
    """The trials that together mend a case, each on top of the last, or else those that gained and are not proved."""
    mending: list[Trial] = []
    while len(mending) < _MOST_FAULTS:
        causes = [trial.remedy.cause for trial in mending]
        least_cost = _GRAVE_COST if mending else 0  # a further fault is named only if it is grave
        trials = _trials(case, settings, causes, least_cost, checkpoints.within(f"fault {len(mending)}"))
        proved = [trial for trial in trials if _is_proved(trial, least_cost)]
        if not proved:
            break
        most = max(trial.gain for trial in proved)
        rivals = [trial for trial in proved if trial.gain >= min(_NEARLY_BEST * most, most)]
        mending.append(_with_rival_names(rivals))
        case = rivals[0].after
    if mending and case.score.ap50 >= _MENDED_AP50:
        return mending, []
    if mending:
        return [], mending[:1]
    by_any_names = other_names(case, settings, least_margin=1)
    return [], [*trials, by_any_names] if by_any_names else trials


def _trials(
    case: Case, settings: Settings, mended: Sequence[Cause], least_cost: float, checkpoints: Checkpoints
) -> list[Trial]:
    """The worthwhile trials, with the likeliest cause first. The causes `mended` are not tried again.

    Those that need no run of the network are made first, so that the others can stop once they fall behind.
    """
    on_boxes = [trial for trial in other_labels(case) if trial.is_worthwhile]
    if "names" not in mended and (by_names := other_names(case, settings)):
        on_boxes.append(by_names)

    def ap_to_beat(pictures: int) -> float:
        """The pooled AP on the first pictures that shows a fault, and rivals the trials that were made."""
        rivals = [_NEARLY_BEST * trial.after.first(pictures).pooled.ap for trial in on_boxes]
        return max([case.first(pictures).pooled.ap / (1 - least_cost), *rivals])

    candidates = [(remedy, model) for remedy, model in _changed_models(case, settings) if remedy.cause not in mended]
    by_running = race(case, candidates, ap_to_beat, checkpoints, settings.scheduler)
    return [*(trial for trial in by_running if trial.is_worthwhile), *on_boxes]


def _changed_models(case: Case, settings: Settings) -> Iterator[tuple[Remedy, Model]]:
    """The model with each other preprocessing that a setting can give it, and with anchors that fit."""
    if settings.data:  # it has learnt those here
        return
    if _takes_pixel_settings(case.model, settings):
        yield from other_pixels(case.model, settings, is_poor=case.pooled.ap50 < POOR_AP50)
    yield from other_resizing(case.model, settings)
    yield from other_anchors(case, has_cfg=_has_own_cfg(settings))


def _is_proved(trial: Trial, least_cost: float) -> bool:
    """Whether a trial shows a fault that costs this share of the AP. Wrong names are a fault at any cost."""
    if trial.remedy.cause == "names":  # their votes have ruled out chance, in classes too rare for the pooled AP
        return trial.share_lost > 0
    pictures = len(trial.after.photos)
    if pictures < _FEWEST_PICTURES or trial.share_lost <= least_cost:
        return False
    if pictures < _PICTURES_FOR_BOOTSTRAP:
        return trial.gains_over(_OVERWHELMING_GAIN)
    return trial.gains_over(_CHANCE_GAIN / math.sqrt(pictures)) and trial.standard_errors >= _STANDARD_ERRORS


def _with_rival_names(rivals: Sequence[Trial]) -> Trial:
    """The first of some trials that gain alike. It says so if other names do as well, as for a red and a blue class."""
    first = rivals[0]
    if first.remedy.cause == "names" or rivals[-1].remedy.cause != "names":
        return first
    next_step = f"{first.remedy.next_step} Another order in names= does as well, so check how it was trained."
    return first._replace(remedy=first.remedy._replace(next_step=next_step))


def _with_cause(mending: Sequence[Trial]) -> Verdict:
    """The verdict on a model that these trials mend. It is red if any of their faults is grave."""
    cause = mending[0].remedy.cause
    culprit: Culprit = "labels" if cause == "labels" else "float model"
    names = [trial for trial in mending if trial.remedy.cause == "names"]
    is_grave = any(map(_is_grave, mending))
    subject = {"anchors": "size of its boxes", "pixels": "range of its pixels", "resize": "resizing"}.get(cause, cause)
    headline = f"Do not deploy this yet: the fault lies with the {subject}."
    if not is_grave:
        headline = f"It works, but it loses accuracy by the {subject}."
    sentences = []
    for index, trial in enumerate(mending):
        change = f"{trial.remedy.change} too" if index else trial.remedy.change
        sentences.append(f"{trial.remedy.fault} With {change}, the float model scores {trial.figures}.")
    next_step = " Also, ".join(trial.remedy.next_step for trial in mending)
    verdict = objection(headline, " ".join([*sentences, _IN_FLOAT]), next_step, culprit, is_grave)
    verdict.cause = cause
    if names:
        verdict.names = list(names[0].remedy.names)
    return verdict


def _is_grave(trial: Trial) -> bool:
    """Whether a fault costs much, or is a wrong name. The labels' own word for a class, as "vehicle", is not one."""
    if trial.remedy.cause != "names":
        return trial.share_lost >= _GRAVE_COST
    before = trial.before.labels
    misspelt = misspelt_categories(trial.before.model.classes, before.categories)
    pairs = zip(before.category_of, trial.after.labels.category_of, strict=True)
    return any(old is not None or new in misspelt for old, new in pairs if old != new)


def _finding_nothing(model: Model, found: Detections, images: int, settings: Settings) -> Iterator[Verdict]:
    """Object to a model that has no confident box."""
    if not confident(found):
        best = found.scores.max(initial=0)
        text = f"The float model itself finds nothing: its best score on {images} images is {best:.3f}. {_IN_FLOAT}"
        yield _unexplained(text, model, settings)


def _unexplained(text: str, model: Model, settings: Settings) -> Verdict:
    """A red verdict that names no cause, with what is left to check in a model of this format."""
    next_step = "check that the pictures show its classes, and that size= is near the size that it was trained at."
    if settings.data:
        next_step = "check the boxes in trained/augmented.jpg, and train for more minutes= or on more pictures."
    elif model.heads[0].coding.has_anchors and settings.anchors:
        next_step += " Check too that its weights were trained with these anchors= and masks=."
    elif _has_own_cfg(settings):
        next_step += " Check too that its weights were trained with this cfg's anchors and classes."
    headline = "Do not deploy this yet: the fault lies with the float model."
    return objection(headline, text, next_step, "float model", is_grave=True)


def _missed_classes(case: Case) -> Iterator[Verdict]:
    """Object if the classes that the model hardly ever finds are a large part of its score."""
    counts = case.labels.objects_by_class
    per_class = case.score.per_class
    pictures = dict(zip(case.labels.categories, case.pictures_by_category.tolist(), strict=True))
    missed = [name for name, ap in per_class.items() if ap < _MISSED_AP and pictures[name] >= _PICTURES_OF_MISSED]
    if len(missed) >= _MANY_MISSED * len(per_class):
        yield objection(
            "It runs, but it misses whole classes.",
            f"Even in float it hardly ever finds {len(missed)} of {len(per_class)} classes: {_listed(missed, counts)}.",
            "look at their labels, and train it on more pictures of them, with data=.",
        )


def _unscored_objects(case: Case) -> Iterator[Verdict]:
    """Object if the model and the labels each have a class that the other lacks, since those may be the same."""
    labels = case.labels
    unknown = [name for index, name in enumerate(labels.categories) if index not in labels.category_of]
    counts = Counter(labels.categories[index] for index in case.objects.class_indices.tolist())
    unknown = [name for name in unknown if counts[name]]
    if unknown and None in labels.category_of:
        yield objection(
            "Some labelled objects have no class in the model.",
            f"It has no class for {_listed(unknown, counts)}, and has classes that the labels lack.",
            "if two of those are one class, correct it with names= or rename=. If not, train it, with data=.",
        )


def _doubts(unproved: Sequence[Trial]) -> Iterator[Verdict]:
    """Object if some change gains much, although that is not proved. It is not named, since it may be chance."""
    large = [trial for trial in unproved if trial.share_lost >= _DOUBTFUL_COST]
    if large:
        best = max(large, key=lambda trial: trial.share_lost)
        text = f"With one of the usual mistakes undone, the float model scores {best.figures}, which proves nothing."
        yield objection("The sample is too small to tell whether it is set up rightly.", text, MORE_LABELS)


def _listed(classes: Sequence[str], counts: Mapping[str, int]) -> str:
    """The commonest of some classes, each with its count of objects."""
    commonest = sorted(classes, key=counts.__getitem__, reverse=True)[:_NAMED_IN_TEXT]
    return ", ".join(f"{name} ({counts[name]})" for name in commonest)


def _has_own_cfg(settings: Settings) -> bool:
    """Whether the model's anchors come from a cfg file of the user's."""
    return bool(settings.model) and not settings.anchors and isinstance(model_source(settings).cfg, Path)


def _takes_pixel_settings(model: Model, settings: Settings) -> bool:
    """Whether channel_order= and its like apply. A quantized model refuses them, as does our own that has had them."""
    file = model_source(settings).file
    are_given = any(getattr(settings, name) for name in PIXEL_SETTINGS)
    are_fixed = file is not None and file.is_ours and model.trained_on != Pixels() and not are_given
    return not (model.graph.quantized or are_fixed)
