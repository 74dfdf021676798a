"""Why are there no boxes? Telling a float model that finds nothing from one that quantization broke."""

import numpy as np

from yolo2dpu.pipeline._evaluation.found import Found
from yolo2dpu.pipeline._evaluation.scoring import Yardstick
from yolo2dpu.pipeline._stored import Result, Verdict

_BROKEN_AGREEMENT = 0.4
_POOR_AP50 = 0.05
_WRONG_SIZE = 1.4  # a factor, on either side


def diagnose(results: dict[str, Result], float_boxes: Found, images: int, labels: Yardstick | None) -> Verdict:
    reference, int8 = results["float"], results["int8"]
    if not reference.boxes:
        return Verdict(
            culprit="float model",
            text=f"The float model itself finds nothing: its best score on {images} images is "
            f"{reference.top_score:.3f}. Quantization is not the cause. Check that the weights are trained and "
            "belong to the cfg (class count and anchors), that size= is near the size it was trained at, and "
            "that the images show its classes.",
        )
    if labels and (mismatch := _label_mismatch(reference, float_boxes, labels)):
        return Verdict(culprit="float model", text=f"{mismatch} This is so in float, so quantization is not the cause.")
    if "pruned" in results and (results["pruned"].agreement or 0) < _BROKEN_AGREEMENT:
        return Verdict(
            culprit="pruning", text="Pruning broke the model, before any rounding. Lower prune=, or add finetune=."
        )
    if (int8.agreement or 0) < _BROKEN_AGREEMENT * ((results["pruned"].agreement or 0) if "pruned" in results else 1):
        return Verdict(
            culprit="quantization",
            text=f"Quantization broke the model: float finds {reference.boxes} boxes and int8 {int8.boxes}, and they "
            f"agree {int8.agreement:.0%}. Calibrate on more images, like those it will see, with refine=yes. "
            "The report's layer table shows where the signal is lost.",
        )
    return Verdict(
        culprit="nothing",
        text=f"Float finds {reference.boxes} boxes and int8 {int8.boxes}, and they agree {int8.agreement:.0%}.",
    )


def _label_mismatch(reference: Result, found: Found, labels: Yardstick) -> str:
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
            return "The boxes are in the right places but of the wrong class. Check the order of the names in names=."
    if (reference.ap50 or 0) < _POOR_AP50:
        return "The model's boxes match almost no label. Check the cfg's anchors and class count, size= and labels=."
    return ""
