"""Finding what is wrong with a float model, or with the labels that it is scored by."""

import numpy as np

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS
from yolo2dpu.datasets.boxes import xywh_of
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.artifacts.schemas.evaluation import Verdict
from yolo2dpu.pipeline.evaluation.judging import POOR_AP50
from yolo2dpu.pipeline.evaluation.preprocessing_checks import preprocessing_checks
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator, confident
from yolo2dpu.pipeline.settings import Settings

# For comparing found boxes with the true ones at the same places.
_MOST_BOXES = 5000
_SAME_PLACE = 0.25  # between two centres, in sides of the true box
_FEWEST_PAIRS = 10
_WRONG_SIZE = 1.4  # a factor, on either side
_MANY_WRONG_SIZES = 0.4  # of the pairs
_FEW_RIGHT_CLASSES = 0.4


def diagnose(
    model: Model, found: Detections, sample: ImageSet, evaluator: CocoEvaluator | None, settings: Settings
) -> list[Verdict]:
    """What speaks against a float model that has `found` these boxes on a sample. `evaluator` has any labels."""
    fault = ""
    if evaluator and not sample.is_generated:
        fault = " ".join(preprocessing_checks(model, found, sample, evaluator, NO_CHECKPOINTS, settings.scheduler))
    if not fault and not confident(found):
        fault = f"The float model itself finds nothing on {len(sample.entries)} images."
    if not fault and evaluator:
        fault = label_mismatch(evaluator.score(found).ap50, found, evaluator, model.heads[0].coding.has_anchors)
    headline = "Do not deploy this yet: the fault lies with the float model."
    return [Verdict(tone="bad", headline=headline, text=fault, culprit="float model")] if fault else []


def why_unusable(
    model: Model, found: Detections, sample: ImageSet, evaluator: CocoEvaluator, settings: Settings
) -> str | None:
    """The cause and the next step, if a float model's boxes match almost no label of a sample. Otherwise None."""
    if evaluator.score(found).ap50 >= POOR_AP50:
        return None
    return " ".join(diagnose(model, found, sample, evaluator, settings)[0].sentences)


def label_mismatch(ap50: float, found: Detections, evaluator: CocoEvaluator, has_anchors: bool) -> str:
    """Say how a model's boxes, which scored `ap50`, differ from the labels as a rule: in size, in class, or wholly.

    It is empty if they do not. Only a model that `has_anchors` gets advice on them.
    """
    size_ratios, is_right_class = _compare_at_same_places(confident(found)[:_MOST_BOXES], evaluator)
    if len(size_ratios) >= _FEWEST_PAIRS:
        if np.mean(np.abs(np.log(size_ratios)) > np.log(_WRONG_SIZE)) > _MANY_WRONG_SIZES:
            suspect = "the model's anchors and their masks" if has_anchors else "the labels' widths and heights"
            return (
                "The boxes are in the right places but of the wrong size, "
                f"typically {np.median(size_ratios):.2f} times the true one. Check {suspect}."
            )
        if np.mean(is_right_class) < _FEW_RIGHT_CLASSES:
            return (
                "The boxes are in the right places but of the wrong class. "
                "Check the order of the names in names=, and that the labels count from 0."
            )
    if ap50 < POOR_AP50:
        suspects = "its anchors and class count, size= and labels=" if has_anchors else "size= and labels="
        return f"The model's boxes match almost no label. Check {suspects}."
    return ""


def _compare_at_same_places(found: Detections, evaluator: CocoEvaluator) -> tuple[list[float], list[bool]]:
    """Pair each found box with the true one whose centre is nearest, if that is near.

    Returns, for each pair, the ratio of the found size to the true one, and whether their classes are the same.
    """
    truth = evaluator.truth
    true_xywh = xywh_of(truth)
    true_sizes = np.maximum(true_xywh[:, 2:], 1e-3)
    true_centres = true_xywh[:, :2] + true_sizes / 2
    centres = (found.corners[:, :2] + found.corners[:, 2:]) / 2
    size_ratios = []
    is_right_class = []
    for image, centre, size, class_index in zip(
        found.image_indices, centres, found.sizes, found.class_indices, strict=True
    ):
        rows = np.flatnonzero(truth.image_indices == image)
        distances = np.abs((true_centres[rows] - centre) / true_sizes[rows]).max(axis=1)
        if distances.min(initial=np.inf) < _SAME_PLACE:
            nearest = rows[distances.argmin()]
            size_ratios.append(np.sqrt(size.prod() / true_sizes[nearest].prod()) + 1e-6)  # so that it has a logarithm
            is_right_class.append(truth.class_indices[nearest] == evaluator.category_of[class_index])
    return size_ratios, is_right_class
