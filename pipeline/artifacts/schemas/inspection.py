"""The file of `inspect`, for a model or for an ELF."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, GetPydanticSchema

from yolo2dpu.board.model.tiling import Tiling
from yolo2dpu.pipeline.artifacts.schemas.base import Count, Part, PositiveCount, Stored

# A `Tiling`, which is stored as the list of its fields.
StoredTiling = Annotated[
    Tiling,
    GetPydanticSchema(lambda _, handler: handler(tuple[int, int, float])),
    AfterValidator(lambda fields: Tiling(*fields)),
]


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
    tiling: StoredTiling | None = None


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
    default_widening: float = 0  # the share of that time which refinement may add, unless widen= is set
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
