"""The file of `fit`."""

from typing import Any

from yolo2dpu.pipeline.artifacts.schemas.base import Part, Size, Stored


class Point(Part):
    """A model's DPU time, the whole board's estimated frame rate with it, and its accuracy."""

    estimated_ms: float
    fps: float = 0
    limit: str = ""  # what limits that rate, in words. Releases before 1.2 stored none, and rates of the DPU alone
    score: float


class Trained(Part):
    """Which training a model is the result of."""

    folder: str  # in the output folder
    start: str  # the model that it started from
    licence: str  # that model's
    size: Size
    minutes: float | None
    epochs: int | None


class FloatTrial(Part):
    """A float model's score at one input size, by which `fit` ranked what to train further or to build."""

    size: Size
    tiles: Size | None
    training: Trained | None
    float_score: float


class Candidate(Point):
    """One int8 model that `fit` built and scored, with the settings that make it."""

    size: Size
    prune: float
    widen: float = 0
    tiles: Size | None = None
    training: Trained | None = None  # with data=


class Choice(Part):
    """The settings that a search with data= chose, which later commands for that data= go on with."""

    asked: dict[str, Any]  # the search's own settings
    settings: dict[str, Any]  # those that build the best candidate
    working_folder: str  # which the paths among them are relative to
    working_folder_from_out: str  # the same, in case both were moved


class Fit(Stored):
    """The candidates that `fit` tried for a frame rate, and the best of them."""

    FILE = "fit.json"
    subject: str  # a digest of all that its scores depend on
    fps: float
    measure: str  # what the scores are: "AP" or "agreement", and of what if not of boxes
    images: int
    original: Point | None  # the float model at its own size. With data= there is no one such model
    trials: list[FloatTrial] = []
    candidates: list[Candidate]
    best: Candidate | None  # of those that are fast enough
    outcome: str  # a sentence on the choice
    basis: str  # a sentence on how the rates were estimated
    notes: list[str] = []  # on what was left out
    minutes: float = 0  # that the search took
    most_minutes: float = 0  # that it was allowed
    command: str = ""  # that made it, without the user's folders
    choice: Choice | None = None  # with data=, if there is a best
