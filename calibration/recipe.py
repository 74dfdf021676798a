"""Post-training quantization: the one way from a float model and images to a quantized one.

`run` takes all the steps. The tasks take one each, so that a change of settings repeats only what it must.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from yolo2dpu.calibration.holdout import MOST_IMAGES
from yolo2dpu.calibration.min_diffs import Batch, Method, calibrate_and_rate
from yolo2dpu.calibration.piecewise import with_fitted_activations
from yolo2dpu.calibration.positions import Positions, round_to_nearest
from yolo2dpu.calibration.pruning import prune
from yolo2dpu.calibration.refinement import Refinement, refine
from yolo2dpu.calibration.refinement.image_selection import total_scores
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS, Checkpoints
from yolo2dpu.common.console import track
from yolo2dpu.common.errors import UserError
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.model import Model
from yolo2dpu.network.rewrites.piecewise import smooth_activations

_COARSEST = -30


class Feed:
    """Batches of fitted images, each made once. Min-diffs takes them all, and the other steps share the first few."""

    def __init__(self, batches: Iterable[Batch], count: int) -> None:
        self._unread, self._count = iter(batches), count
        self._kept: list[Batch] = []

    @cached_property
    def sample(self) -> np.ndarray:
        """Ask for it before `batches`."""
        images: list[np.ndarray] = []
        while len(images) < MOST_IMAGES and (batch := next(self._unread, None)) is not None:
            self._kept.append(batch)
            images += [] if isinstance(batch, int) else list(batch)
        return np.stack(images[:MOST_IMAGES])

    def batches(self) -> Iterator[Batch]:
        for _ in track(range(self._count), "min-diffs", [1] * self._count):
            yield self._kept.pop(0) if self._kept else next(self._unread)


@dataclass(frozen=True, eq=False)
class Calibrated:
    graph: Graph
    plain: Positions
    refinement: Refinement | None


@dataclass(frozen=True)
class Recipe:
    method: Method = "min-diffs"
    refine: bool = True
    prune: float = 0
    seed: int = 0
    dpu: Dpu = field(default_factory=Dpu)
    widen: float = 0

    def run(self, original: Model, feed: Feed) -> Model:
        model = self.curved(original, feed)
        model = self.pruned(model, feed) if self.prune else model
        graph = self.calibrated(model, feed).graph
        return model.with_graph(graph)

    def curved(self, model: Model, feed: Feed, checkpoints: Checkpoints = NO_CHECKPOINTS) -> Model:
        """The same model, if the DPU has all of its activations."""
        return (
            with_fitted_activations(model, feed.sample, self.seed, checkpoints)
            if smooth_activations(model.graph)
            else model
        )

    def pruned(self, model: Model, feed: Feed, checkpoints: Checkpoints = NO_CHECKPOINTS) -> Model:
        return prune(model, self.prune, feed.sample, self.dpu, self.seed, checkpoints)

    def calibrated(self, model: Model, feed: Feed, checkpoints: Checkpoints = NO_CHECKPOINTS) -> Calibrated:
        sample = feed.sample if self.refine else None
        rate = partial(total_scores, model)
        plain, scores = calibrate_and_rate(model.graph, feed.batches(), rate, self.method, checkpoints)
        if sample is None or not self.refine:
            return Calibrated(round_to_nearest(model.graph, plain), plain, None)
        _require_float32_headroom(plain)
        refinement = refine(model, plain, sample, self.seed, checkpoints, dpu=self.dpu, widen=self.widen, scores=scores)
        return Calibrated(refinement.graph, plain, refinement)


def _require_float32_headroom(plain: Positions) -> None:
    """Refinement squares values and their gradients in float32."""
    for name, position in (*plain.weights.items(), *plain.outputs.items()):
        if position < _COARSEST:
            size = f"{2.0 ** (7 - position):.0e}"
            raise UserError(f"the values of {name} reach {size}. The weights are damaged; use an earlier copy.")
