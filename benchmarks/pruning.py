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
from yolo2dpu.pipeline.artifacts.loaders import calibration_inputs
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.training.finetuning import finetune

NAME = "yolov3-tiny"
FINETUNE_STEPS = 150
CLOCK_MHZ = 150
SMALLER_INPUT = "smaller input"
FINE_TUNED = "fine-tuned"

Point = tuple[float, float]  # estimated milliseconds, and int8 AP


class SharedMeasurements(Checkpoints):
    """Checkpoints that keep pruning's sensitivities, which are the same at every level, and not its reconstruction."""

    def within(self, name: str) -> Checkpoints:
        """No checkpoints for any stage within pruning."""
        return NO_CHECKPOINTS


def rank_by_magnitude(graph: Graph, channels: Channels, groups: list[np.ndarray], *_: object) -> list[Ranking]:
    """Rank channels by their filter's L1 norm, as a share of its layer's. The rest of pruning stays ours."""
    norms = np.zeros(channels.count)
    for conv in graph.convs:
        norms[channels.ids[conv.name]] += np.abs(conv.weights).sum(axis=(0, 1, 2)) / np.abs(conv.weights).sum()
    return [Ranking(group[norms[group].argsort()], np.sort(norms[group])) for group in groups]


def quantized(model: Model, images: np.ndarray) -> Model:
    """A float model quantized with the default settings."""
    return Recipe().run(model, feed(images))


def candidates(measurements: Checkpoints) -> Iterator[tuple[str, str, Model]]:
    """Yield each method's name, its setting and its quantized model, from the original size on."""
    original, images = prepared(NAME)
    for side in 416, 384, 352, 320:
        resized = original.resized(side, side)
        resized_images = calibration_inputs(Settings(out=WORK / NAME), resized, 256)
        yield SMALLER_INPUT, f"size={side}", quantized(resized, resized_images)
    for share in 0.12, 0.25, 0.4:
        pruned = quantized(Recipe(prune=share).pruned(original, feed(images), measurements), images)
        yield "pruning", f"prune={share}", pruned
        if share > 0.2:
            started = time.perf_counter()
            tuned = pruned.with_graph(finetune(original, pruned.graph, images, FINETUNE_STEPS).graph)
            yield FINE_TUNED, f"prune={share} finetune={FINETUNE_STEPS} ({time.perf_counter() - started:.0f} s)", tuned
    for title, ranker in ("without factoring", rank_by_detections), ("by magnitude", rank_by_magnitude):
        for share in 0.12, 0.25:
            pruned = prune(original, share, images, Dpu(), checkpoints=measurements, ranker=ranker, low_rank=False)
            yield f"pruning {title}", f"prune={share}", quantized(pruned, images)


def plot(series: dict[str, list[Point]]) -> None:
    """Draw each method's points into docs/pruning.png. Every line of pruning starts from the whole model."""
    whole_model = series[SMALLER_INPUT][0]
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    for method, points in series.items():
        if method not in (SMALLER_INPUT, FINE_TUNED):
            points = [whole_model, *points]
        axes.plot(*zip(*points, strict=True), "x" if method == FINE_TUNED else "o-", label=method)
    axes.set(xlabel=f"estimated DPU time at {CLOCK_MHZ} MHz, ms", ylabel="int8 AP", title="YOLOv3-tiny")
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    figure.savefig(ROOT / "docs/pruning.png", dpi=110, metadata={"Software": None})


def main() -> None:
    """Print a row for each candidate, and draw them all."""
    series: dict[str, list[Point]] = {}
    row("method", "setting", "estimated ms", "int8 AP")
    with TemporaryDirectory() as folder:
        for method, setting, model in candidates(SharedMeasurements(Path(folder))):
            point = compiled_ms(model.graph, Dpu(), CLOCK_MHZ), ap(NAME, model)
            series.setdefault(method, []).append(point)
            row(method, setting, *point)
    plot(series)


if __name__ == "__main__":
    main()
