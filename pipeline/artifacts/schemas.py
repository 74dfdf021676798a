"""The JSON files of an output folder, as types. Nothing heavy is imported, so that showing a result is instant.

A field that was never set is left out of the file.
"""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_serializer, model_validator

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json, write_json
from yolo2dpu.datasets.labels.base import ShapeKind

Size = tuple[int, int]  # width and height
_LARGEST_COUNT = 1 << 48  # so that arithmetic on a count from a user's file stays within a float
Count = Annotated[int, Field(ge=0, le=_LARGEST_COUNT)]
PositiveCount = Annotated[int, Field(gt=0, le=_LARGEST_COUNT)]
ModelJson = dict[str, Any]  # the content of model.json
DetectionsJson = list[dict[str, Any]]  # one picture's boxes, as `Detections.as_json` gives them


class Part(BaseModel):
    """A JSON object with checked fields. Its validator is built on first use, which keeps imports quick."""

    model_config = ConfigDict(defer_build=True)


class Stored(Part):
    """A whole JSON file of an output folder."""

    FILE: ClassVar[str]  # its path in the output folder
    NEWEST: ClassVar[int] = 1  # the highest version of the file that can be read

    @classmethod
    def read(cls, folder: Path, name: str | None = None) -> Self:
        """Read and check the file in `folder`, under its usual name unless `name` gives another."""
        path = folder / (name or cls.FILE)
        try:
            return cls.model_validate(read_json(path, cls.NEWEST))
        except ValidationError:
            raise UserError(f"{path} is damaged or is not a yolo2dpu file. Build it again.") from None

    def write(self, folder: Path, name: str | None = None) -> None:
        """Write the fields that were set into `folder`, under the usual name unless `name` gives another."""
        write_json(folder / (name or self.FILE), self.model_dump(exclude_unset=True))


class SplitFigures(Part):
    """The size of one part of data=: train, valid or test."""

    about: str
    pictures: int
    background: int  # pictures with no box
    boxes: dict[str, int]  # by class


class Data(Stored):
    """How `data` divided the labelled set, and what about the set will hurt."""

    FILE = "data/data.json"
    classes: list[str]
    splits: dict[str, SplitFigures]
    notes: list[str]


class Epoch(Part):
    """One evaluation during training, on the hold-out pictures. `epoch` is 0 after the heads alone were trained."""

    epoch: float
    seconds: float
    loss: float
    ap: float
    ap50: float


class Training(Stored):
    """What `train` did, and how well it went."""

    FILE = "trained/training.json"
    start: str  # the model that it started from
    size: Size
    unfrozen: int  # how many convolutions were trained
    history: list[Epoch]
    best: Epoch
    box_sides: list[float]  # the percentiles of the roots of the boxes' areas, in the input's pixels
    notes: list[str]
    warnings: list[str]


class CpuWork(Part):
    """All of a model that the time of the board's CPU depends on: a stored `Workload` of board/rates.py."""

    width: PositiveCount
    height: PositiveCount
    channels: PositiveCount
    is_stretched: bool
    output_bytes: Count
    objectness_values: Count
    class_values: Count
    task: Literal["detect", "pose", "segment", "obb"] = "detect"


class InspectedLayer(Part):
    """One layer's output shape and costs."""

    name: str
    kind: str = ""
    activation: str | None
    shape: tuple[int, int, int]
    operations: int
    parameters: int
    cycles: int


class Inspection(Stored):
    """What `inspect` found in a model: its inputs and outputs, its costs, and what the DPU cannot run."""

    FILE = "inspect.json"
    inputs: list[dict[str, Any]]
    outputs: list[dict[str, str]]
    op_counts: dict[str, int]
    operations: int | None
    summary: list[str]
    not_frozen: str | None  # why the model cannot be frozen. The fields below are then absent
    parameters: int = 0
    memory_bytes: int = 0
    dpu: str = ""
    clock_mhz: float = 0
    estimated_ms: float = 0
    is_compiled: bool = False  # whether that time is of a compiled program, and not from the layers alone
    cpu_work: CpuWork | None = None  # none for a model with no heads
    unserved: str | None = None  # why no package can be made for the DPU of dcf=
    problems: list[str] = []
    layers: list[InspectedLayer] = []
    about: list[str] = []  # sentences on its task, its heads and its attention


class ElfTensor(Part):
    """One tensor of a compiled kernel, and its place in the kernel's memory."""

    role: str
    shape: tuple[int, int, int]
    position: int
    offset: int
    stride: int


class ElfNode(Part):
    """One node of a compiled kernel. Its inputs and outputs are indices of tensors."""

    name: str
    does: list[str]
    inputs: list[int]
    outputs: list[int]
    operations: int
    instructions: int
    cycles: int


class ElfInspection(Stored):
    """What `inspect` found in an ELF, when it was given one in place of a model."""

    FILE = "inspect.json"
    kernel: str
    compiler: str
    dpu: str
    configuration: dict[str, int] | None
    clock_mhz: float
    estimated_ms: float
    summary: list[str]
    tensors: list[ElfTensor]
    nodes: list[ElfNode]


class Quantization(Stored):
    """The int8 model that `quantize` wrote: its description, its size, and how close it is to float."""

    FILE = "quantize.json"
    NEWEST = 3
    version: int = 1  # that of the model's description
    float_bytes: int
    int8_bytes: int
    images: int  # on which the next three compare float with int8
    snr_db: float
    agreement: float | None
    float_boxes: int | None
    shape_kind: ShapeKind | None = None  # what the model gives beside boxes
    shape_agreement: float | None = None  # by that
    model: ModelJson
    float_sha256: str | None = None  # of the model.npz that it was made from
    no_deploy_model: str | None = None  # why deploy_model.pb is left out, if it is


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


class Point(Part):
    """A model's DPU time, the whole board's estimated frame rate with it, and its accuracy."""

    estimated_ms: float
    fps: float = 0
    limit: str = ""  # what limits that rate, in words. Releases before 1.2 stored none, and rates of the DPU alone
    score: float


class Candidate(Point):
    """One int8 model that `fit` built and scored, with the settings that make it."""

    size: Size
    prune: float
    widen: float = 0


class Fit(Stored):
    """The candidates that `fit` tried for a frame rate, and the best of them."""

    FILE = "fit.json"
    subject: str  # a digest of all that its scores depend on
    fps: float
    measure: str  # what the scores are: "AP" or "agreement", and of what if not of boxes
    images: int
    original: Point  # the float model at its own size
    candidates: list[Candidate]
    best: Candidate | None  # of those that are fast enough
    outcome: str  # a sentence on the choice
    basis: str  # a sentence on how the rates were estimated


class UnseenForm(Part):
    """Values of one quantity that a compiled program uses, and that no known real program for a B1152 does."""

    quantity: str
    values: list[str]
    seen_on_larger_dpus: bool
    nodes: list[str]

    @property
    def names(self) -> list[str]:
        """The name of each value's form, as `dpu.envelope.Form` spells it: "DPTWISE kernel 1x1"."""
        return [f"{self.quantity} {value}" for value in self.values]


class CautiousProgram(Part):
    """A second ELF that gives the same integers as the fast one, with fewer unseen forms or none."""

    file: str  # its name, in the folder of compile.json
    sha256: str
    cycles: int
    avoided_forms: list[UnseenForm]  # that the fast ELF uses and this one does not, with the fast one's nodes
    unseen_forms: list[UnseenForm]  # that this one could not avoid


class NodeTime(Part):
    """The DPU's estimated cycles for one node."""

    name: str
    cycles: int


class Compilation(Stored):
    """What `compile` made, by which compiler, and any doubt about it."""

    FILE = "compile/compile.json"
    dpu: str
    cycles: int
    wrote_elf: bool
    compiler: Literal["builtin", "dnnc", "elf", "compile.sh"] | None = None
    sha256: str | None = None
    fault: str | None = None
    is_wrong: bool = False  # the fault is certain, and force= let it pass
    unseen_forms: list[UnseenForm] = []
    nodes: list[NodeTime] = []
    cautious: CautiousProgram | None = None  # none if it would avoid no unseen form
    cpu_work: CpuWork | None = None  # absent from the files of earlier releases
    no_hand_off: str | None = None  # why the files for dnnc are left out, if they are
    has_attention: bool = False  # whose products no cautious program avoids


class Checks(Part):
    """What `package` found out about a model. It is part of the manifest, and so holds no path."""

    ap50: float | None = None  # none where there were no labels
    pictures: int = 0
    forced: list[str] = []  # what is known to be wrong

    @property
    def accuracy(self) -> str:
        """A sentence on the accuracy that was measured, or on why none was."""
        if self.ap50 is None:
            return "Its accuracy was never measured by `package`, which found no labels for it beside the pictures."
        return f"As a check, it scores an AP50 of {100 * self.ap50:.1f} before rounding, on {self.pictures} pictures."


class PictureBoxes(Part):
    """One picture's size, and the boxes that were found on it."""

    image: str
    width: int
    height: int
    detections: DetectionsJson = []  # a rehearsal's. `detect` has the next two
    float: DetectionsJson = []
    int8: DetectionsJson = []


class Detected(Stored):
    """The float and int8 boxes that `detect` found, with the thresholds that it used."""

    FILE = "detect/detections.json"
    score: float
    nms: float
    images: list[PictureBoxes]
    counts: dict[str, list[str]] = {}  # for each video, a sentence on each line and zone


class Rehearsed(Detected):
    """The boxes that the package found on the emulator, with the thresholds that it used."""

    FILE = "rehearsal/detections.json"
    app: str | None = None  # a sentence on how the app's run ended


class ExportedSize(Part):
    """The files that `export` wrote for one input size."""

    files: list[str]
    model: ModelJson


class Export(Stored):
    """The files that `export` wrote, and the description of the model in them."""

    FILE = "export/export.json"
    files: list[str]
    model: ModelJson  # at the first size
    sizes: list[ExportedSize] = []
