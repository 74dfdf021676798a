"""An evaluation's figures, for a program or a notebook."""

from os import PathLike
from pathlib import Path
from typing import NamedTuple

from yolo2dpu.pipeline.artifacts.schemas import Evaluation


class Figures(NamedTuple):
    """The accuracy of one form of a model, in fractions. The figures that need labels are None without them."""

    ap: float | None
    ap50: float | None
    agreement: float | None  # with the float model
    best_score: float | None  # the threshold with the highest F1
    precision: float | None  # at that threshold
    recall: float | None
    per_class: dict[str, float]  # AP


def figures(out: str | PathLike[str] = "out") -> dict[str, Figures]:
    """Read the figures that `evaluate` stored: under "float" and "int8", and any other form that it scored."""
    results = Evaluation.read(Path(out)).results
    return {
        form: Figures(each.ap, each.ap50, each.agreement, each.best_score, each.precision, each.recall, each.per_class)
        for form, each in results.items()
    }
