"""Why are there no boxes? Telling a float model that finds nothing from one that quantization broke."""

from collections.abc import Sequence

import numpy as np

from yolo2dpu.pipeline.artifacts.schemas import Result, Verdict
from yolo2dpu.pipeline.evaluation.found import Found
from yolo2dpu.pipeline.evaluation.quality_warnings import BROKEN_AGREEMENT
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator

_LARGE_LOSS = 0.1  # of the float AP
POOR_AP50 = 0.05
_WRONG_SIZE = 1.4  # a factor, on either side


def diagnose(
    results: dict[str, Result], float_boxes: Found, images: int, labels: CocoEvaluator | None, findings: Sequence[str]
) -> Verdict:
    """`findings` are those of the second looks."""
    reference, int8 = results["float"], results["int8"]
    if findings:
        return Verdict(culprit="float model", text=" ".join(findings))
    if not reference.boxes:
        return Verdict(
            culprit="float model",
            text=f"The float model itself finds nothing: its best score on {images} images is "
            f"{reference.top_score:.3f}. Quantization is not the cause. Check that the weights are trained and "
            "belong to the cfg (class count and anchors), that size= is near the size it was trained at, and "
            "that the images show its classes.",
        )
    if labels and (mismatch := label_mismatch(reference.ap50 or 0, float_boxes, labels)):
        return Verdict(culprit="float model", text=f"{mismatch} This is so in float, so quantization is not the cause.")
    if "curves" in results and (results["curves"].agreement or 0) < BROKEN_AGREEMENT:
        text = "Replacing the activations broke the model, before any rounding. Train it with a leaky ReLU of 0.1."
        return Verdict(culprit="activations", text=text)
    if "pruned" in results and (results["pruned"].agreement or 0) < BROKEN_AGREEMENT:
        return Verdict(
            culprit="pruning", text="Pruning broke the model, before any rounding. Lower prune=, or add finetune=."
        )
    unrounded = results.get("pruned") or results.get("curves") or reference
    if (int8.agreement or 0) < BROKEN_AGREEMENT * (unrounded.agreement or 1):
        return Verdict(
            culprit="quantization",
            text=f"Quantization broke the model: float finds {reference.boxes} boxes and int8 {int8.boxes}, and they "
            f"agree {int8.agreement:.0%}. Calibrate on more images, like those it will see, with refine=yes. "
            "The report's layer table shows where the signal is lost.",
        )
    loss = (unrounded.ap or 0) - (int8.ap or 0)
    if int8.loss_interval and int8.loss_interval[0] > 0 and loss > max(_LARGE_LOSS * (reference.ap or 0), 0.01):
        return Verdict(
            culprit="quantization",
            text=f"Quantization costs {100 * loss:.1f} of {100 * (reference.ap or 0):.1f} AP. Calibrate on 100 or more "
            "images, like those it will see, with refine=yes.",
        )
    cost = f" AP is {100 * (reference.ap or 0):.1f} in float and {100 * (int8.ap or 0):.1f} in int8." if labels else ""
    return Verdict(
        culprit="nothing",
        text=f"Float finds {reference.boxes} boxes and int8 {int8.boxes}, and they agree {int8.agreement:.0%}.{cost}",
    )


def label_mismatch(ap50: float, found: Found, labels: CocoEvaluator) -> str:
    """Pair each confident box with the true one that has the nearest centre, and see what differs."""
    ratios, right_class, truth, sure = [], [], labels.truth, found.confident[:5000]
    for image, corners, label in zip(sure.images, sure.corners, sure.classes, strict=True):
        there, centre = truth.images == image, (corners[:2] + corners[2:]) / 2
        sides = np.maximum(truth.sides[there], 1e-3)
        distances = np.abs((truth.origins[there] + sides / 2 - centre) / sides).max(axis=1)
        if there.any() and distances.min() < 0.25:
            ratios.append(np.sqrt((corners[2:] - corners[:2]).prod() / sides[distances.argmin()].prod()) + 1e-6)
            right_class.append(truth.categories[there][distances.argmin()] == labels.category_of[label])
    if len(ratios) >= 10:
        if np.mean(np.abs(np.log(ratios)) > np.log(_WRONG_SIZE)) > 0.4:
            return (
                "The boxes are in the right places but of the wrong size, "
                f"typically {np.median(ratios):.2f} times the true one. Check the cfg's anchors= and mask=."
            )
        if np.mean(right_class) < 0.4:
            return (
                "The boxes are in the right places but of the wrong class. "
                "Check the order of the names in names=, and that the labels count from 0."
            )
    if ap50 < POOR_AP50:
        return "The model's boxes match almost no label. Check the cfg's anchors and class count, size= and labels=."
    return ""
