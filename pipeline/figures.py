"""An evaluation's figures, for a program or a notebook."""

from os import PathLike
from pathlib import Path
from typing import NamedTuple

from yolo2dpu.pipeline.artifacts.schemas import Evaluation


class Figures(NamedTuple):
    """As fractions. Those that need labels are None without them."""

    ap: float | None
    ap50: float | None
    agreement: float | None  # with the float model
    best_score: float | None  # the threshold with the highest F1
    precision: float | None  # at that threshold
    recall: float | None
    per_class: dict[str, float]  # AP


def figures(out: str | PathLike[str] = "out") -> dict[str, Figures]:
    """What `evaluate` found, under "float" and "int8", and under any other form of the model that it scored."""
    results = Evaluation.read(Path(out)).results
    return {name: Figures(*(getattr(result, field) for field in Figures._fields)) for name, result in results.items()}
