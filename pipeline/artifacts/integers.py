"""calibration.json and finetune.json: positions, and the integers if they are not the float weights rounded."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from yolo2dpu.calibration.diagnostics import LayerStatistics
from yolo2dpu.calibration.positions import Positions, placed, round_to_nearest
from yolo2dpu.network.graph import Conv, Graph
from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.artifacts.loaders import load_curved, load_float, load_quantized, load_to_quantize
from yolo2dpu.pipeline.artifacts.schemas import Part, Stored
from yolo2dpu.pipeline.settings import Settings

IMAGES_FOR_STATISTICS = 4


class _Integers(Stored):
    positions: Positions
    adjusted_weights: str | None  # an .npz beside this file

    @classmethod
    def save_weights(cls, folder: Path, graph: Graph) -> str:
        arrays = {f"{conv.name}:weights": conv.weights.astype(np.int8) for conv in graph.convs}
        arrays |= {f"{conv.name}:bias": conv.bias.astype(np.int8) for conv in graph.convs if conv.bias is not None}
        arrays |= {f"{conv.name}:knees": conv.knees for conv in graph.convs if conv.knees is not None}
        np.savez(path := (folder / cls.FILE).with_suffix(".npz"), allow_pickle=False, **arrays)
        return path.name

    def applied_to(self, graph: Graph, folder: Path) -> Graph:
        if not self.adjusted_weights:
            return round_to_nearest(graph, self.positions)
        with np.load(folder / self.adjusted_weights) as stored:
            arrays = {name: values.astype(np.float32) for name, values in stored.items()}

        def filled(conv: Conv) -> Conv:
            weights, bias, knees = (f"{conv.name}:{part}" for part in ("weights", "bias", "knees"))
            return replace(conv, weights=arrays[weights], bias=arrays.get(bias), knees=arrays.get(knees))

        graph = graph.replacing(placed(layer, self.positions) for layer in graph.layers)
        return graph.replacing(map(filled, graph.convs))


class RefinementErrors(Part):
    plain_error: float
    refined_error: float
    kept: bool


class Calibration(_Integers):
    FILE = "calibration.json"
    method: str
    plain_positions: Positions
    refinement: RefinementErrors | None
    layers: list[LayerStatistics] | None = None  # of the refined model


class Finetuning(_Integers):
    FILE = "finetune.json"
    steps: int
    error_before: float
    error_after: float


def load_integers(settings: Settings, graph: Graph) -> Graph:
    return (Finetuning if settings.finetune else Calibration).read(settings.out).applied_to(graph, settings.out)


def load_forms(settings: Settings) -> dict[str, Model]:
    """Every form of the model that there is to compare, under its name in evaluation.json."""
    models, calibration = {"float": load_float(settings.out)}, Calibration.read(settings.out)
    source = models["float"]
    if curved := load_curved(settings):
        source = models["curves"] = curved
    if settings.prune:
        source = models["pruned"] = load_to_quantize(settings)
    if calibration.adjusted_weights or settings.finetune:
        models["plain"] = source.with_graph(round_to_nearest(source.graph, calibration.plain_positions))
    if calibration.adjusted_weights and settings.finetune:
        models["untuned"] = source.with_graph(calibration.applied_to(source.graph, settings.out))
    return models | {"int8": load_quantized(settings.out)}
