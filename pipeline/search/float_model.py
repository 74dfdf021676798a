"""A float model that candidates are built from, with what is known of its speed."""

from dataclasses import dataclass
from functools import cached_property

from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.artifacts.schemas.base import Size
from yolo2dpu.pipeline.artifacts.schemas.fit import Trained
from yolo2dpu.pipeline.privacy import without_folders
from yolo2dpu.pipeline.search.cycles import CycleEstimator
from yolo2dpu.pipeline.search.subject import weights_digest
from yolo2dpu.pipeline.settings import Settings


@dataclass(frozen=True, eq=False)
class FloatModel:
    """The user's model, a starting model with the classes of data=, or the result of one training."""

    model: Model
    settings: Settings  # with which `freeze` gives it
    cycles: CycleEstimator  # which all the models from one start share
    training: Trained | None = None

    @property
    def name(self) -> str:
        """What messages call it, or the model that it was trained from."""
        return without_folders(self.settings.model or "the demo", self.settings)

    @property
    def tiles(self) -> Size | None:
        """The columns and rows of its tiles, if it has any."""
        tiling = self.model.tiling
        return (tiling.columns, tiling.rows) if tiling else None

    @cached_property
    def key(self) -> str:
        """What tells it from the others among the results that are kept."""
        return f"{weights_digest(self.model)} {self.model.tiling!r}"
