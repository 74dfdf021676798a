"""The check before packaging: does the unrounded model find what the labels of its calibration set show?"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets import coco
from yolo2dpu.datasets.choosing import choose_validation, demo_scenes
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.datasets.labels.base import match_classes
from yolo2dpu.datasets.labels.layout import find_layout
from yolo2dpu.datasets.labels.locating import locate_labels
from yolo2dpu.datasets.sampling import shuffled
from yolo2dpu.datasets.scenes import VALIDATION
from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.artifacts.loaders import calibration_set
from yolo2dpu.pipeline.engine.task import Job
from yolo2dpu.pipeline.evaluation.detecting import detect_all
from yolo2dpu.pipeline.evaluation.diagnosis import POOR_AP50, label_mismatch
from yolo2dpu.pipeline.evaluation.preprocessing_checks import preprocessing_checks
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator
from yolo2dpu.pipeline.sources import is_demo

_PICTURES = 32
_CANDIDATES = 128  # some show only background, or other classes


class Measured(NamedTuple):
    ap50: float
    pictures: int
    source: str
    cause: str | None  # if it is too poor to be packaged


def measure(job: Job, model: Model, names: Sequence[str]) -> Measured | None:
    """Score the model, if there are labels of its classes. `names` are for labels that number their classes."""
    try:
        sample = _with_boxes_of(model.classes, _labelled_set(job, names))
        labels = CocoEvaluator.from_labels(sample, model.classes)
    except UserError:  # calibration needs no labels, so those that lie there may be of anything
        return None
    found = detect_all({"float": model}, sample.photos, job.checkpoints)["float"]
    ap50 = labels.score(found).ap50
    cause = None
    if ap50 < POOR_AP50:
        findings = preprocessing_checks(model, found, sample, labels, job.checkpoints, None)
        cause = " ".join(findings) or label_mismatch(ap50, found, labels)
    return Measured(ap50, len(sample.entries), sample.source, cause)


def _labelled_set(job: Job, names: Sequence[str]) -> ImageSet:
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
    return ImageSet("", [], {}, [])


def _with_boxes_of(classes: Sequence[str], sample: ImageSet) -> ImageSet:
    labels = list(sample.categories.values())
    known = {label for label, index in zip(labels, match_classes(labels, classes), strict=True) if index is not None}
    entries = [entry for entry in sample.entries if any(box.label in known for box in entry.boxes)]
    return replace(sample, entries=shuffled(entries, 0)[:_PICTURES])
