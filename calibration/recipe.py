"""The recipe of post-training quantization (PTQ): the one way from a float model and images to a quantized one.

`Recipe.run` takes all the steps. The tasks take one each, so that a change of settings repeats only what it must.
"""

from dataclasses import dataclass, field
from functools import partial

from yolo2dpu.calibration.feed import Feed
from yolo2dpu.calibration.min_diffs import Method, calibrate_and_score
from yolo2dpu.calibration.piecewise import with_fitted_activations
from yolo2dpu.calibration.positions import Positions, round_to_nearest
from yolo2dpu.calibration.pruning import prune
from yolo2dpu.calibration.refinement import Refinement, refine
from yolo2dpu.calibration.refinement.image_selection import total_scores
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS, Checkpoints
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.machine import blas_threads
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.spare_time import default_widening
from yolo2dpu.network.arithmetic import HIGHEST
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.model import Model
from yolo2dpu.network.rewrites.piecewise import smooth_activations, with_smooth_activations

_COARSEST_POSITION = -30  # at which float32 still holds the squares of values and of their gradients


@dataclass(frozen=True, eq=False)
class Calibrated:
    """A quantized graph, and how it was reached."""

    graph: Graph
    plain: Positions  # those of min-diffs, before any refinement
    refinement: Refinement | None  # if it was asked for


@dataclass(frozen=True)
class Recipe:
    """The settings of post-training quantization, with a method for each of its steps."""

    method: Method = "min-diffs"
    refine: bool = True
    prune: float = 0  # the share of the DPU's cycles to remove
    seed: int = 0
    dpu: Dpu = field(default_factory=Dpu)
    widen: float | None = None  # the share of the DPU's cycles that refinement may add; None for the default

    def run(self, original: Model, feed: Feed) -> Model:
        """Quantize a float model: replace the activations that the DPU lacks, prune if asked to, and calibrate."""
        model = self.with_piecewise(original, feed)
        if self.prune:
            model = self.pruned(model, feed)
            original = model  # its weights now suit the pieces
        return model.with_graph(self.calibrated(model, feed, original=original).graph)

    def with_piecewise(self, model: Model, feed: Feed, checkpoints: Checkpoints = NO_CHECKPOINTS) -> Model:
        """The model with a fitted piecewise-linear activation for each smooth one, or `model` itself if it has none."""
        if not smooth_activations(model.graph):
            return model
        return with_fitted_activations(model, feed.sample, self.seed, checkpoints)

    def pruned(self, model: Model, feed: Feed, checkpoints: Checkpoints = NO_CHECKPOINTS) -> Model:
        """The float model with the share `prune` of its cycles removed."""
        with blas_threads(1):  # so that the cuts are the same on any number of cores
            return prune(model, self.prune, feed.sample, self.dpu, self.seed, checkpoints)

    def calibrated(
        self, model: Model, feed: Feed, checkpoints: Checkpoints = NO_CHECKPOINTS, original: Model | None = None
    ) -> Calibrated:
        """Quantize a float model that the DPU can run, by min-diffs and then, if `refine` is set, by refinement.

        `original` is what `with_piecewise` made `model` from.
        """
        sample = feed.sample if self.refine else None  # first, so that its batches are loaded only once
        score = partial(total_scores, model)
        plain, scores = calibrate_and_score(model.graph, feed.batches(), score, self.method, checkpoints)
        if sample is None:
            return Calibrated(round_to_nearest(model.graph, plain), plain, None)
        _refuse_huge_values(plain)
        is_replaced = original is not None and original is not model
        refinement = refine(
            model,
            plain,
            sample,
            self.seed,
            checkpoints,
            dpu=self.dpu,
            widen=self._widening(model),
            scores=scores,
            teacher=model.with_graph(with_smooth_activations(model.graph)) if is_replaced else None,
        )
        return Calibrated(refinement.graph, plain, refinement)

    def _widening(self, model: Model) -> float:
        """The share of cycles that refinement may add. Whoever prunes wants none added, unless they say so."""
        if self.widen is not None:
            return self.widen
        return 0 if self.prune else default_widening(model, self.dpu)


def _refuse_huge_values(plain: Positions) -> None:
    """Raise a UserError if a tensor's values are so large that refinement would overflow when it squares them."""
    for name, position in (*plain.weights.items(), *plain.outputs.items()):
        if position < _COARSEST_POSITION:
            largest = (HIGHEST + 1) * 2.0**-position
            raise UserError(f"the values of {name} reach {largest:.0e}. The weights are damaged; use an earlier copy.")
