"""The file of `evaluate`."""

from typing import Any, Literal

from pydantic import model_serializer, model_validator

from yolo2dpu.datasets.labels.base import ShapeKind
from yolo2dpu.pipeline.artifacts.schemas.base import Part, Stored


class Verdict(Part):
    """The step at which a model lost its accuracy, if any, with the figures and the likely fix in words."""

    culprit: Literal["nothing", "float model", "activations", "pruning", "quantization"]
    text: str


# Each kind of shape that a model may give beside its boxes, in words.
SHAPE_TITLES: dict[ShapeKind, str] = {"keypoints": "keypoints", "masks": "masks", "rotated": "rotated boxes"}


class Scores(Part):
    """The figures of boxes or of shapes, as fractions. AP needs labels, and agreement and loss the float model."""

    agreement: float | None = None  # the AP with the float model's results for the truth
    ap: float | None = None
    ap50: float | None = None
    ap75: float | None = None
    per_class: dict[str, float] = {}
    loss: float | None = None  # of AP, from the float model
    loss_interval: list[float] = []  # its 95% confidence interval

    @property
    def has_significant_loss(self) -> bool:
        """Whether the loss of AP is too large for chance: its whole confidence interval is above 0."""
        return bool(self.loss_interval) and self.loss_interval[0] > 0


class Result(Scores):
    """The figures of one form of a model. Its own are those of upright boxes, even if the model's are rotated."""

    boxes: int  # that have at least the default score
    top_score: float
    best_score: float | None = None  # the threshold with the highest F1, at which the next two are
    precision: float | None = None
    recall: float | None = None
    # A model has at most one of these.
    keypoints: Scores | None = None
    masks: Scores | None = None
    rotated: Scores | None = None

    @property
    def shapes(self) -> Scores | None:
        """The figures of its keypoints, masks or rotated boxes, if it has any."""
        return self.keypoints or self.masks or self.rotated


# The stored key and the title of each form of a model that can be scored, in the order of the steps that make them.
FORMS = {
    "float": "float",
    "curves": "activations replaced, float",  # by piecewise-linear ones
    "pruned": "pruned, float",
    "plain": "int8, unrefined",
    "untuned": "int8, before fine-tuning",
    "int8": "int8",
    "board": "board",
}


class Evaluation(Stored):
    """What `evaluate` measured. In the file, each result stands at the top level, under its form's key."""

    FILE = "evaluation.json"
    results: dict[str, Result]
    verdict: Verdict | None
    images: int
    source: str
    labelled: bool
    shape_kind: ShapeKind | None = None  # what was scored beside the boxes

    @property
    def shapes(self) -> dict[str, Scores]:
        """The figures of the keypoints, masks or rotated boxes of each form that has any."""
        return {form: result.shapes for form, result in self.results.items() if result.shapes}

    @property
    def has_labelled_shapes(self) -> bool:
        """Whether the labels have the kind of shape that was scored."""
        return any(scores.ap is not None for scores in self.shapes.values())

    @model_validator(mode="before")
    @classmethod
    def _gathered(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Move the results from a file's top level into `results`."""
        return {"results": {name: stored[name] for name in FORMS if name in stored}, **stored}

    @model_serializer(mode="wrap")
    def _spread(self, serialize: Any) -> dict[str, Any]:
        """Serialize as pydantic would, and move the results to the top level."""
        stored = serialize(self)
        return {**stored.pop("results"), **stored}
