"""Finding the step at which a model lost its accuracy, if it did: in float already, or in one of ours."""

from collections.abc import Mapping, Sequence

import numpy as np

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.datasets.boxes import xywh_of
from yolo2dpu.pipeline.artifacts.schemas.evaluation import SHAPE_TITLES, Result, Scores, Verdict
from yolo2dpu.pipeline.evaluation.quality_warnings import BROKEN_AGREEMENT
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator, confident
from yolo2dpu.pipeline.evaluation.shape_scoring import shape_kind_of

POOR_AP50 = 0.05
_LARGE_LOSS = 0.1  # of the float AP
_SMALLEST_LARGE_LOSS = 0.01  # in AP
# For comparing found boxes with the true ones at the same places.
_MOST_BOXES = 5000
_SAME_PLACE = 0.25  # between two centres, in sides of the true box
_FEWEST_PAIRS = 10
_WRONG_SIZE = 1.4  # a factor, on either side
_MANY_WRONG_SIZES = 0.4  # of the pairs
_FEW_RIGHT_CLASSES = 0.4


def diagnose(
    results: dict[str, Result],
    float_boxes: Detections,
    images: int,
    evaluator: CocoEvaluator | None,
    findings: Sequence[str],
    has_anchors: bool,
) -> Verdict:
    """Name the first step whose model is broken, with the likely fix, or say that none is.

    `results` are by form, with at least "float" and "int8". `evaluator` has the labels, if there are any, and
    `findings` are those of `preprocessing_checks`. Only a model that `has_anchors` gets advice on them.
    """
    if fault := " ".join(findings) or _float_fault(results["float"], float_boxes, images, evaluator, has_anchors):
        return Verdict(culprit="float model", text=fault)
    kind = shape_kind_of(float_boxes)
    title = SHAPE_TITLES[kind] if kind else ""
    shapes = {form: result.shapes for form, result in results.items() if result.shapes}
    if fault := _float_shapes_fault(shapes.get("float"), title):
        return Verdict(culprit="float model", text=fault)
    if _is_broken(results.get("curves")) or _is_broken(shapes.get("curves")):
        text = "Replacing the activations broke the model, before any rounding. Train it with a leaky ReLU of 0.1."
        return Verdict(culprit="activations", text=text)
    if _is_broken(results.get("pruned")) or _is_broken(shapes.get("pruned")):
        text = "Pruning broke the model, before any rounding. Lower prune=, or add finetune=."
        return Verdict(culprit="pruning", text=text)
    counts = f"finds {results['float'].boxes} boxes and int8 {results['int8'].boxes}"
    if fault := _quantization_fault(results, f"float {counts}, and they", "AP"):
        return Verdict(culprit="quantization", text=fault)
    if shapes and (fault := _quantization_fault(shapes, f"the {title} of float and int8", f"AP by {title}")):
        return Verdict(culprit="quantization", text=fault)
    text = _figures(results, f"Float {counts}, and they", "The AP of upright boxes" if kind == "rotated" else "AP")
    if shapes and shapes["int8"].agreement is not None:
        text += " " + _figures(shapes, f"Their {title}", f"AP by {title}")
    return Verdict(culprit="nothing", text=text)


def _figures(results: Mapping[str, Scores], subject: str, ap_title: str) -> str:
    """A sentence that `subject` agree so far, and with labels another on the AP of float and int8."""
    int8 = results["int8"]
    text = f"{subject} agree {int8.agreement:.0%}."
    if int8.ap is not None:
        text += f" {ap_title} is {100 * (results['float'].ap or 0):.1f} in float and {100 * int8.ap:.1f} in int8."
    return text


def _is_broken(result: Scores | None) -> bool:
    """Whether a form of the model was scored, and hardly agrees with the float one."""
    return result is not None and result.agreement is not None and result.agreement < BROKEN_AGREEMENT


def _float_shapes_fault(scores: Scores | None, title: str) -> str:
    """What is wrong with the shapes of a float model whose boxes are right. It is empty if nothing is."""
    if scores is None or scores.ap50 is None or scores.ap50 >= POOR_AP50:
        return ""
    order = ", with the keypoints in the same order" if title == SHAPE_TITLES["keypoints"] else ""
    return (
        f"The model's boxes match the labels, but its {title} match almost none. Check that it was trained on labels "
        f"like these{order}. This is so in float, so quantization is not the cause."
    )


def _float_fault(
    result: Result, found: Detections, images: int, evaluator: CocoEvaluator | None, has_anchors: bool
) -> str:
    """What is wrong with the float model, whose result and boxes these are. It is empty if nothing is."""
    if not result.boxes:
        with_anchors = " with these anchors and this class count" if has_anchors else ""
        return (
            f"The float model itself finds nothing: its best score on {images} images is "
            f"{result.top_score:.3f}. Quantization is not the cause. Check that the weights were trained"
            f"{with_anchors}, that size= is near the size it was trained at, and that the images show its classes."
        )
    mismatch = label_mismatch(result.ap50 or 0, found, evaluator, has_anchors) if evaluator else ""
    return f"{mismatch} This is so in float, so quantization is not the cause." if mismatch else ""


def _quantization_fault(results: Mapping[str, Scores], subject: str, ap_title: str) -> str:
    """What rounding to int8 cost, against the last float form, if that is much. Otherwise it is empty.

    For the sentence, `subject` is what agrees, and `ap_title` the name of its AP.
    """
    reference = results["float"]
    unrounded = results.get("pruned") or results.get("curves") or reference
    int8 = results["int8"]
    if int8.agreement is not None and int8.agreement < BROKEN_AGREEMENT * (unrounded.agreement or 1):
        return (
            f"Quantization broke the model: {subject} agree {int8.agreement:.0%}. "
            "Calibrate on more images, like those it will see, with refine=yes. "
            "The report's layer table shows where the signal is lost."
        )
    float_ap = reference.ap or 0
    loss = (unrounded.ap or 0) - (int8.ap or 0)
    if int8.has_significant_loss and loss > max(_LARGE_LOSS * float_ap, _SMALLEST_LARGE_LOSS):
        return (
            f"Quantization costs {100 * loss:.1f} of {100 * float_ap:.1f} {ap_title}. Calibrate on 100 or more "
            "images, like those it will see, with refine=yes."
        )
    return ""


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
