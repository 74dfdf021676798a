"""The files of `data` and `train`."""

from yolo2dpu.pipeline.artifacts.schemas.base import Part, Size, Stored
from yolo2dpu.pipeline.artifacts.schemas.inspection import CpuWork


class SplitFigures(Part):
    """The size of one part of data=: train, valid or test."""

    about: str
    pictures: int
    background: int  # pictures with no box
    boxes: dict[str, int]  # by class


class ViewFigures(Part):
    """What a model shows of the set's small objects with or without tiles, and what a frame then costs."""

    size: Size  # of the input
    object_size: float  # their median, in the input's pixels
    cycles: float  # an estimate, for one run of the network
    cpu_work: CpuWork


class ChosenTiles(Part):
    """The tiles that training will cut each picture into, and how they compare with one view of it."""

    columns: int
    rows: int
    overlap: float
    tiled: ViewFigures
    whole: ViewFigures


class Data(Stored):
    """How `data` divided the labelled set, and what about the set will hurt."""

    FILE = "data/data.json"
    classes: list[str]
    splits: dict[str, SplitFigures]
    notes: list[str]
    tiles: ChosenTiles | None = None
    mirror: bool = True  # whether mirroring keeps the classes apart, which decides unless mirror= is given
    recolour: bool = True  # the same for recolouring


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
    warnings: list[str] = []
