"""YOLOv3-tiny's int8 AP against estimated DPU time: our pruning, pruning by magnitude, and a smaller input."""

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import ROOT, WORK, ap, feed, prepared, row
from matplotlib.figure import Figure

from yolo2dpu.calibration.channels import Channels
from yolo2dpu.calibration.pruning import prune
from yolo2dpu.calibration.pruning.importance import Ranking, rank_by_detections
from yolo2dpu.calibration.recipe import Recipe
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS, Checkpoints
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.speed import compiled_ms
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.artifacts.loaders import calibration_images
from yolo2dpu.training.finetuning import finetune

NAME, STEPS = "yolov3-tiny", 150


class SharedMeasurements(Checkpoints):
    """The sensitivities are the same at every level, and the refit is not."""

    def within(self, name: str) -> Checkpoints:
        return NO_CHECKPOINTS


def rank_by_magnitude(graph: Graph, channels: Channels, groups: list[np.ndarray], *_: object) -> list[Ranking]:
    """By each filter's L1 norm, as a share of its layer's. The choice per cycle and the refit stay ours."""
    norms = np.zeros(channels.count)
    for conv in graph.convs:
        norms[channels.ids[conv.name]] += np.abs(conv.weights).sum(axis=(0, 1, 2)) / np.abs(conv.weights).sum()
    return [Ranking(group[norms[group].argsort()], np.sort(norms[group])) for group in groups]


def quantized(model: Model, images: np.ndarray) -> Model:
    return Recipe().run(model, feed(images))


def candidates() -> Iterator[tuple[str, str, Model]]:
    for side in 416, 384, 352, 320:
        resized = original.resized(side, side)
        yield (
            "smaller input",
            f"size={side}",
            quantized(resized, calibration_images(WORK / NAME, resized.preprocessor, 256)),
        )
    for share in 0.12, 0.25, 0.4:
        pruned = quantized(Recipe(prune=share).pruned(original, feed(images), measurements), images)
        yield "pruning", f"prune={share}", pruned
        if share > 0.2:
            started = time.perf_counter()
            tuned = pruned.with_graph(finetune(original, pruned.graph, images, STEPS).graph)
            yield "fine-tuned", f"prune={share} finetune={STEPS} ({time.perf_counter() - started:.0f} s)", tuned
    for title, rank in ("without factoring", rank_by_detections), ("by magnitude", rank_by_magnitude):
        for share in 0.12, 0.25:
            pruned = prune(original, share, images, Dpu(), checkpoints=measurements, rank=rank, factor=False)
            yield f"pruning {title}", f"prune={share}", quantized(pruned, images)


original, images = prepared(NAME)
folder = TemporaryDirectory()
measurements = SharedMeasurements(Path(folder.name))
curves: dict[str, list[tuple[float, float]]] = {}
row("method", "setting", "estimated ms", "int8 AP")
for method, setting, model in candidates():
    point = compiled_ms(model.graph, Dpu(), 150), ap(NAME, model)
    curves.setdefault(method, curves["smaller input"][:1] if method.startswith("pruning") else []).append(point)
    row(method, setting, *point)
figure = Figure((7, 4), layout="constrained")
axes = figure.subplots()
for method, points in curves.items():
    axes.plot(*zip(*points, strict=True), "x" if method == "fine-tuned" else "o-", label=method)
axes.set(xlabel="estimated DPU time at 150 MHz, ms", ylabel="int8 AP", title="YOLOv3-tiny")
axes.grid(alpha=0.25)
axes.legend(frameon=False)
figure.savefig(ROOT / "docs/pruning.png", dpi=110, metadata={"Software": None})
