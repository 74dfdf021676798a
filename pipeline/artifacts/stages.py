"""calibration.json and finetune.json, and the model at each stage between float and int8."""

from pathlib import Path

from yolo2dpu.calibration.diagnostics import LayerStatistics
from yolo2dpu.calibration.positions import Positions, round_to_nearest
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.model import Model
from yolo2dpu.network.model_archive import is_archive, read_archive, write_archive
from yolo2dpu.pipeline.artifacts import release_1_1
from yolo2dpu.pipeline.artifacts.loaders import load_float, load_piecewise, load_quantized, load_to_quantize
from yolo2dpu.pipeline.artifacts.schemas.base import Part, Stored
from yolo2dpu.pipeline.settings import Settings

IMAGES_FOR_STATISTICS = 4  # for each layer's error in the report


class _QuantizedStage(Stored):
    """The record of a task that quantizes. Its model is in an archive beside it, unless it is plainly rounded."""

    positions: Positions
    adjusted_weights: str | None  # the archive's name

    @classmethod
    def save_model(cls, folder: Path, model: Model) -> str:
        """Write the archive that goes with this record, and return its name."""
        path = (folder / cls.FILE).with_suffix(".npz")
        write_archive(path, model)
        return path.name

    def load_graph(self, settings: Settings) -> Graph:
        """The quantized graph of this stage. The float model is read only if no archive holds the whole graph."""
        if not self.adjusted_weights:
            return round_to_nearest(load_to_quantize(settings).graph, self.positions)
        path = settings.out / self.adjusted_weights
        if not is_archive(path):
            return release_1_1.with_integers(load_to_quantize(settings).graph, self.positions, path)
        return read_archive(path).graph


class RefinementErrors(Part):
    """The error at the heads on the hold-out images, before and after refinement."""

    plain_error: float
    refined_error: float
    kept: bool


class Calibration(_QuantizedStage):
    """calibration.json: each tensor's position, by min-diffs alone and after refinement."""

    FILE = "calibration.json"
    method: str
    plain_positions: Positions
    refinement: RefinementErrors | None
    layers: list[LayerStatistics] | None = None  # of the refined model
    warnings: tuple[str, ...] = ()


class Finetuning(_QuantizedStage):
    """finetune.json: the error on the hold-out images, before and after quantization-aware fine-tuning."""

    FILE = "finetune.json"
    steps: int
    error_before: float
    error_after: float


def load_last_stage(settings: Settings) -> Graph:
    """The quantized graph as fine-tuning left it, or else as calibration did."""
    stage = Finetuning.read(settings.out) if settings.finetune else Calibration.read(settings.out)
    return stage.load_graph(settings)


def load_forms(settings: Settings) -> dict[str, Model]:
    """Every form of the model that there is to compare, under its name in evaluation.json.

    "float" is the user's model, "curves" has piecewise-linear activations, and "pruned" is still float.
    "plain" is rounded without refinement, "untuned" is refined but not fine-tuned, and "int8" is the final model.
    """
    calibration = Calibration.read(settings.out)
    source = load_float(settings.out)
    models = {"float": source}
    if piecewise := load_piecewise(settings):
        source = piecewise
        models["curves"] = source
    if settings.prune:
        source = load_to_quantize(settings)
        models["pruned"] = source
    if calibration.adjusted_weights or settings.finetune:
        models["plain"] = source.with_graph(round_to_nearest(source.graph, calibration.plain_positions))
    if calibration.adjusted_weights and settings.finetune:
        models["untuned"] = source.with_graph(calibration.load_graph(settings))
    return models | {"int8": load_quantized(settings.out)}
