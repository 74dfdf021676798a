"""The JSON files of an output folder, as types. Nothing heavy is imported, so that showing a result is instant.

A field that was never set is left out of the file.
"""

from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_serializer, model_validator

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json, write_json

Size = tuple[int, int]
ModelJson = dict[str, Any]  # the content of model.json


class Part(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Stored(Part):
    FILE: ClassVar[str]
    NEWEST: ClassVar[int] = 1

    @classmethod
    def read(cls, folder: Path, name: str | None = None) -> Self:
        path = folder / (name or cls.FILE)
        try:
            return cls.model_validate(read_json(path, cls.NEWEST))
        except ValidationError:
            raise UserError(f"{path} is damaged or is not a yolo2dpu file. Build it again.") from None

    def write(self, folder: Path, name: str | None = None) -> None:
        write_json(folder / (name or self.FILE), self.model_dump(exclude_unset=True))


class SplitFigures(Part):
    about: str
    pictures: int
    background: int  # pictures with no box
    boxes: dict[str, int]  # by class


class Data(Stored):
    FILE = "data/data.json"
    classes: list[str]
    splits: dict[str, SplitFigures]
    notes: list[str]


class Epoch(Part):
    epoch: float
    seconds: float
    loss: float
    ap: float
    ap50: float


class Training(Stored):
    FILE = "trained/training.json"
    start: str
    size: Size
    unfrozen: int
    history: list[Epoch]
    best: Epoch
    box_sides: list[float]  # the percentiles of the roots of the boxes' areas, in the input's pixels
    notes: list[str]
    warnings: list[str]


class InspectedLayer(Part):
    name: str
    activation: str | None
    shape: tuple[int, int, int]
    operations: int
    parameters: int
    cycles: int


class Inspection(Stored):
    FILE = "inspect.json"
    inputs: list[dict[str, Any]]
    outputs: list[dict[str, str]]
    op_counts: dict[str, int]
    operations: int | None
    summary: list[str]
    not_frozen: str | None  # why not. The fields below are then absent
    parameters: int = 0
    memory_bytes: int = 0
    dpu: str = ""
    clock_mhz: float = 0
    estimated_ms: float = 0
    problems: list[str] = []
    layers: list[InspectedLayer] = []


class ElfTensor(Part):
    role: str
    shape: tuple[int, int, int]
    position: int
    offset: int
    stride: int


class ElfNode(Part):
    name: str
    does: list[str]
    inputs: list[int]
    outputs: list[int]
    operations: int
    instructions: int
    cycles: int


class ElfInspection(Stored):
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
    FILE, NEWEST = "quantize.json", 3
    version: int = 1  # that of the model's description
    float_bytes: int
    int8_bytes: int
    images: int
    snr_db: float
    agreement: float | None
    float_boxes: int | None
    model: ModelJson
    float_sha256: str | None = None  # of the model.npz that it was made from


class Verdict(Part):
    culprit: Literal["nothing", "float model", "activations", "pruning", "quantization"]
    text: str


class Result(Part):
    """Of one form of a model. AP needs labels, and agreement and loss need the float model."""

    boxes: int
    top_score: float
    agreement: float | None = None
    ap: float | None = None
    ap50: float | None = None
    ap75: float | None = None
    best_score: float | None = None  # the threshold with the highest F1, at which the next two are
    precision: float | None = None
    recall: float | None = None
    per_class: dict[str, float] = {}
    loss: float | None = None
    loss_interval: list[float] = []


# Each form of a model that can be scored, in the order of the steps that make them.
FORMS = {
    "float": "float",
    "curves": "activations replaced, float",
    "pruned": "pruned, float",
    "plain": "int8, unrefined",
    "untuned": "int8, before fine-tuning",
    "int8": "int8",
    "board": "board",
}


class Evaluation(Stored):
    """In the file, each result stands at the top level under its form's name."""

    FILE = "evaluation.json"
    results: dict[str, Result]
    verdict: Verdict | None
    images: int
    source: str
    labelled: bool

    @model_validator(mode="before")
    @classmethod
    def _gathered(cls, stored: dict[str, Any]) -> dict[str, Any]:
        return {"results": {name: stored[name] for name in FORMS if name in stored}, **stored}

    @model_serializer(mode="wrap")
    def _spread(self, usual: Any) -> dict[str, Any]:
        stored = usual(self)
        return {**stored.pop("results"), **stored}


class Point(Part):
    estimated_ms: float
    score: float


class Candidate(Point):
    size: Size
    prune: float
    widen: float = 0
    fps: float


class Fit(Stored):
    FILE = "fit.json"
    subject: str  # a digest of all that its scores depend on
    fps: float
    measure: str
    images: int
    original: Point
    candidates: list[Candidate]
    best: Candidate | None
    outcome: str
    basis: str


class UnseenForm(Part):
    quantity: str
    values: list[str]
    seen_on_larger_dpus: bool
    nodes: list[str]


class NodeTime(Part):
    name: str
    cycles: int


class Compilation(Stored):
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


class Checks(Part):
    """What `package` found out about a model. It is part of the manifest, and so holds no path."""

    ap50: float | None = None  # none where there were no labels
    pictures: int = 0
    forced: list[str] = []  # what is known to be wrong

    @property
    def accuracy(self) -> str:
        if self.ap50 is None:
            return "Its accuracy was never measured by `package`, which found no labels for it beside the pictures."
        return f"As a check, it scores an AP50 of {100 * self.ap50:.1f} before rounding, on {self.pictures} pictures."


class StoredBox(Part):
    label: str
    class_index: int
    score: float
    box: list[float]


class PictureBoxes(Part):
    image: str
    width: int
    height: int
    detections: list[StoredBox] = []  # a rehearsal's. `detect` has the next two
    float: list[StoredBox] = []
    int8: list[StoredBox] = []


class Detections(Stored):
    FILE = "detect/detections.json"
    score: float
    nms: float
    images: list[PictureBoxes]


class Rehearsed(Detections):
    FILE = "rehearsal/detections.json"


class ExportedSize(Part):
    files: list[str]
    model: ModelJson


class Export(Stored):
    FILE = "export/export.json"
    files: list[str]
    model: ModelJson  # at the first size
    sizes: list[ExportedSize] = []
