"""Why are there no boxes? Telling a float model that finds nothing from one that quantization broke."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from yolo2dpu.board._decoder import DEFAULT_SCORE
from yolo2dpu.pipeline._evaluation.scoring import Yardstick

_BROKEN_AGREEMENT = 0.4
_POOR_AP50 = 0.05
_WRONG_SIZE = 1.4  # a factor, on either side


@dataclass(frozen=True)
class Verdict:
    culprit: Literal["nothing", "float model", "pruning", "quantization"]
    text: str


def diagnose(results: dict[str, Any], float_boxes: np.ndarray, images: int, labels: Yardstick | None) -> Verdict:
    reference, int8 = results["float"], results["int8"]
    if not reference["boxes"]:
        return Verdict(
            "float model",
            f"The float model itself finds nothing: its best score on {images} images is "
            f"{reference['top_score']:.3f}. Quantization is not the cause. Check that the weights are trained and "
            "belong to the cfg (class count and anchors), that size= is near the size it was trained at, and "
            "that the images show its classes.",
        )
    if labels and (mismatch := _label_mismatch(reference, float_boxes, labels)):
        return Verdict("float model", f"{mismatch} This is so in float, so quantization is not the cause.")
    if "pruned" in results and results["pruned"]["agreement"] < _BROKEN_AGREEMENT:
        return Verdict("pruning", "Pruning broke the model, before any rounding. Lower prune=, or add finetune=.")
    if int8["agreement"] < _BROKEN_AGREEMENT * results.get("pruned", {}).get("agreement", 1):
        return Verdict(
            "quantization",
            f"Quantization broke the model: float finds {reference['boxes']} boxes and int8 {int8['boxes']}, and they "
            f"agree {int8['agreement']:.0%}. Calibrate on more images, like those it will see, with refine=yes. "
            "The report's layer table shows where the signal is lost.",
        )
    return Verdict(
        "nothing",
        f"Float finds {reference['boxes']} boxes and int8 {int8['boxes']}, and they agree {int8['agreement']:.0%}.",
    )


def _label_mismatch(reference: dict[str, Any], found: np.ndarray, labels: Yardstick) -> str:
    """Pair each confident box with the true one that has the nearest centre, and see what differs."""
    ratios, right_class = [], []
    for image, left, top, right, bottom, _, label in found[found[:, 5] >= DEFAULT_SCORE][:5000].tolist():
        truth = labels.boxes[labels.boxes[:, 0] == image]
        sides = np.maximum(truth[:, 3:5], 1e-3)
        distances = np.abs((truth[:, 1:3] + sides / 2 - [(left + right) / 2, (top + bottom) / 2]) / sides).max(axis=1)
        if len(truth) and distances.min() < 0.25:
            ratios.append(np.sqrt((right - left) * (bottom - top) / sides[distances.argmin()].prod()) + 1e-6)
            right_class.append(truth[distances.argmin(), 5] == labels.category_of[int(label)])
    if len(ratios) >= 10:
        if np.mean(np.abs(np.log(ratios)) > np.log(_WRONG_SIZE)) > 0.4:
            return (
                "The boxes are in the right places but of the wrong size, "
                f"typically {np.median(ratios):.2f} times the true one. Check the cfg's anchors= and mask=."
            )
        if np.mean(right_class) < 0.4:
            return "The boxes are in the right places but of the wrong class. Check the order of the names in names=."
    if reference["ap50"] < _POOR_AP50:
        return "The model's boxes match almost no label. Check the cfg's anchors and class count, size= and labels=."
    return ""
