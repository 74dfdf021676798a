"""The file of `evaluate`."""

from typing import Any, Literal

from pydantic import model_serializer, model_validator

from yolo2dpu.datasets.labels.base import ShapeKind
from yolo2dpu.pipeline.artifacts.schemas.base import Part, Stored

MENDED_NAMES = "mended.names"  # in the output folder, if the verdict has names
Tone = Literal["good", "mixed", "bad"]  # green, amber and red
Culprit = Literal["nothing", "float model", "labels", "activations", "pruning", "quantization", "board"]
# What is wrong before any rounding. "pixels" are their range, mean and deviation.
Cause = Literal["names", "anchors", "channel order", "pixels", "resize", "padding", "labels"]


class Verdict(Part):
    """Whether a model is accurate enough to deploy, why, and what to do next."""

    tone: Tone
    headline: str
    text: str  # the evidence, with its figures
    culprit: Culprit = "nothing"  # where accuracy is lost, if that is known
    cause: Cause | None = None  # named only if undoing it was tried, and mended the model
    next_step: str = ""  # empty only if the tone is good
    names: list[str] = []  # the class names that mended the model, which are in MENDED_NAMES too

    @property
    def sentences(self) -> list[str]:
        """What follows the headline, on the page and in the terminal."""
        return [self.text, f"Next: {self.next_step}"] if self.next_step else [self.text]

    @model_validator(mode="before")
    @classmethod
    def _with_tone(cls, stored: Any) -> Any:
        """Give a tone and a headline to a verdict that was stored without them."""
        if not isinstance(stored, dict) or "tone" in stored:
            return stored
        if stored.get("culprit") == "nothing":
            next_step = "run `evaluate` again."
            return {"tone": "mixed", "headline": "An earlier release evaluated it.", "next_step": next_step} | stored
        return {"tone": "bad", "headline": "Do not deploy this yet."} | stored


class Caveat(Part):
    """A warning that bears on the figures: from reading the labels, from scoring, or about a board's results."""

    about: Literal["labels", "scoring", "board"]
    text: str


# COCO's sizes of objects. Here they go by the area of the box, in the picture's own pixels.
SIZE_TITLES = {"small": "small (under 32x32)", "medium": "medium", "large": "large (over 96x96)"}

# Each kind of shape that a model may give beside its boxes, in words.
SHAPE_TITLES: dict[ShapeKind, str] = {"keypoints": "keypoints", "masks": "masks", "rotated": "rotated boxes"}


class Scores(Part):
    """The figures of boxes or of shapes, as fractions. AP needs labels, and agreement and loss the float model."""

    agreement: float | None = None  # the AP with the float model's results for the truth
    ap: float | None = None
    ap50: float | None = None
    ap75: float | None = None
    per_class: dict[str, float] = {}
    by_size: dict[str, float] = {}  # the AP of each of SIZE_TITLES that has objects, for float, int8 and a board
    ap_interval: list[float] = []  # the 95% confidence interval of the AP
    loss: float | None = None  # of AP, from the float model
    loss_interval: list[float] = []  # its 95% confidence interval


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
    objects_by_class: dict[str, int] = {}  # those that are scored
    objects_by_size: dict[str, int] = {}
    warnings: list[Caveat] = []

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
