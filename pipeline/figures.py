"""An evaluation's figures, for a program or a notebook."""

from os import PathLike
from pathlib import Path
from typing import NamedTuple

from yolo2dpu.pipeline.artifacts.schemas.evaluation import Evaluation, Result, Scores


class ShapeFigures(NamedTuple):
    """The accuracy of keypoints, masks or rotated boxes, in fractions. AP is None unless the labels have them."""

    ap: float | None
    ap50: float | None
    agreement: float | None  # with the float model
    per_class: dict[str, float]  # AP


class Figures(NamedTuple):
    """The accuracy of one form of a model, in fractions. The figures that need labels are None without them.

    They are those of upright boxes, but for the last three, of which a model has at most one.
    """

    ap: float | None
    ap50: float | None
    agreement: float | None  # with the float model
    best_score: float | None  # the threshold with the highest F1
    precision: float | None  # at that threshold
    recall: float | None
    per_class: dict[str, float]  # AP
    keypoints: ShapeFigures | None = None
    masks: ShapeFigures | None = None
    rotated: ShapeFigures | None = None


def figures(out: str | PathLike[str] = "out") -> dict[str, Figures]:
    """Read the figures that `evaluate` stored: under "float" and "int8", and any other form that it scored."""
    return {form: _figures_of(result) for form, result in Evaluation.read(Path(out)).results.items()}


def _figures_of(result: Result) -> Figures:
    """The figures in one form's stored result."""
    return Figures(
        result.ap,
        result.ap50,
        result.agreement,
        result.best_score,
        result.precision,
        result.recall,
        result.per_class,
        keypoints=_shape_figures(result.keypoints),
        masks=_shape_figures(result.masks),
        rotated=_shape_figures(result.rotated),
    )


def _shape_figures(scores: Scores | None) -> ShapeFigures | None:
    """The figures in the stored scores of one kind of shape, if there are any."""
    return ShapeFigures(scores.ap, scores.ap50, scores.agreement, scores.per_class) if scores else None
