"""The check before packaging: does the unrounded model find what the labels of its calibration set show?"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets import coco
from yolo2dpu.datasets.choosing import choose_validation, demo_scenes
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.datasets.labels.class_matching import match_classes
from yolo2dpu.datasets.labels.layout import find_layout
from yolo2dpu.datasets.labels.locating import locate_labels
from yolo2dpu.datasets.sampling import shuffled
from yolo2dpu.datasets.scenes import VALIDATION
from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.artifacts.loaders import calibration_set
from yolo2dpu.pipeline.engine.task import Job
from yolo2dpu.pipeline.evaluation.detecting import detect_with
from yolo2dpu.pipeline.evaluation.diagnosis import diagnose
from yolo2dpu.pipeline.evaluation.judging import POOR_AP50
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator
from yolo2dpu.pipeline.sources import is_demo

_PICTURES = 32
_CANDIDATES = 128  # some show only background, or other classes
# The others may be true only of the pictures at hand, so they stop only a model that finds almost nothing.
_FAULTS_OF_THE_MODEL = "names", "anchors", "channel order", "pixels"


class Measured(NamedTuple):
    """A model's AP50 on a few labelled pictures."""

    ap50: float
    pictures: int
    source: str
    cause: str | None  # with the next step, if the model is not fit to be packaged


def measure(job: Job, model: Model, names: Sequence[str]) -> Measured | None:
    """Score a model on a few of the pictures that it is calibrated on. None if they have no labels of its classes.

    `names` are the class names for labels that number their classes and have no list.
    """
    try:
        labelled = _labelled_set(job, names)
        if labelled is None:
            return None
        sample = _with_boxes_of(model.classes, labelled)
        if not sample.entries:
            return None
        evaluator = CocoEvaluator.from_labels(sample, model.classes)
    except UserError:  # calibration needs no labels, so those that lie there may be of anything
        return None
    found = detect_with(model, sample.photos, job.checkpoints, with_masks=False)
    ap50 = evaluator.score(found).ap50
    settings = job.settings.model_copy(update={"val": None, "scheduler": None})  # these pictures are not those of val=
    grave = [
        each for each in diagnose(model, found, sample, evaluator, settings, job.checkpoints) if each.tone == "bad"
    ]
    is_unfit = bool(grave) and (ap50 < POOR_AP50 or grave[0].cause in _FAULTS_OF_THE_MODEL)
    cause = " ".join(grave[0].sentences) if is_unfit else None
    return Measured(ap50, len(sample.entries), sample.source, cause)


def _labelled_set(job: Job, names: Sequence[str]) -> ImageSet | None:
    """Pictures from the source of the calibration images, with their labels. None if that source has no labels."""
    settings = job.settings
    if settings.data:
        return ImageSet.read(job.out / "data/train.json")
    if settings.calib == "coco":
        folder = calibration_set(job.out).photos[0].path.parent
        found = choose_validation(str(folder), coco.annotations("train2017"), _CANDIDATES, names, job.scratch)
        return replace(found, source="coco")
    if settings.calib and locate_labels(find_layout(Path(settings.calib), "train"), None, "train"):
        return choose_validation(settings.calib, None, _CANDIDATES, names, job.scratch, settings.renaming, "train")
    if is_demo(settings) and not settings.calib:
        return demo_scenes(VALIDATION, 0, _PICTURES, job.scratch)
    return None


def _with_boxes_of(classes: Sequence[str], sample: ImageSet) -> ImageSet:
    """A few of a set's pictures, each of which has a box of one of these classes."""
    labels = list(sample.categories.values())
    known = {label for label, index in zip(labels, match_classes(labels, classes), strict=True) if index is not None}
    entries = [entry for entry in sample.entries if known.intersection(entry.boxes.classes)]
    return replace(sample, entries=shuffled(entries, 0)[:_PICTURES])
