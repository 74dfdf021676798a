"""A network's DPU cycles at any size and pruning level, from its layers and a few compiled programs."""

import math

import numpy as np

from yolo2dpu.common.checkpoints import Checkpoints
from yolo2dpu.dpu.cycles import layer_cycles, total_cycles
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.speed import compiled_cycles
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.model import Model
from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations
from yolo2dpu.pipeline.artifacts.schemas.base import Size
from yolo2dpu.pipeline.search.sizes import Variant
from yolo2dpu.pipeline.search.subject import weights_digest

_QUANTIZED = 1.01  # times a float graph's cycles, since refinement copies some channels into idle lanes


class CycleEstimator:
    """Estimates the cycles of one network's variants, and grows more exact with each one that is compiled.

    Compiling every size would be slow, so the layers' cycles are scaled to the nearest size that was compiled.
    """

    def __init__(self, model: Model, dpu: Dpu, kept: Checkpoints) -> None:
        self._model = with_piecewise_activations(model)
        self._dpu = dpu
        self._kept = kept.within(f"cycles-{weights_digest(model)}")
        self._by_layers: dict[Size, float] = {}
        self._compiled: dict[Size, float] = {}
        self._saving: float | None = None  # the share of the time that pruning saved, over the share asked for

    def estimate(self, variant: Variant) -> float:
        """The cycles of one run of a variant's program."""
        cycles = self._unpruned(variant.size)
        if variant.prune:
            # Pruning counts only arithmetic. That is all of YOLOv3-tiny's time, but 73% of YOLOX-nano's, whose
            # program saves 12% at prune=0.3. The share's square gives 16%, which is nearer than the share's 22%.
            arithmetic_share = total_cycles(self._graph(variant.size), self._dpu) / cycles
            saving = self._saving or arithmetic_share**2
            cycles *= 1 - variant.prune * saving
        return cycles * (1 + variant.widen)

    def is_compiled(self, size: Size) -> bool:
        """Whether the estimates for a size rest on a program of that very size."""
        return size in self._compiled

    def compile(self, size: Size) -> float:
        """Compile the float network at a size, unless an earlier search did, and return the program's cycles."""
        stored = self._kept.remember(
            str(size), lambda: {"cycles": np.array(compiled_cycles(self._graph(size), self._dpu))}
        )
        cycles = float(stored["cycles"])
        self._compiled.setdefault(size, _QUANTIZED * cycles)
        return cycles

    def learn(self, variant: Variant, cycles: float) -> None:
        """Take in the cycles of a variant that was really built."""
        if variant.prune:
            self._saving = (1 - cycles / self._unpruned(variant.size)) / variant.prune
        elif not variant.widen:
            self._compiled[variant.size] = cycles

    def _unpruned(self, size: Size) -> float:
        """The cycles at a size without pruning or widening."""
        nearest = min(self._compiled, key=lambda other: abs(math.prod(other) - math.prod(size)), default=None)
        scale = self._compiled[nearest] / self._of_layers(nearest) if nearest else 1
        return scale * self._of_layers(size)

    def _of_layers(self, size: Size) -> float:
        """The cycles at a size as the layers alone tell them."""
        if size not in self._by_layers:
            self._by_layers[size] = layer_cycles(self._graph(size), self._dpu)
        return self._by_layers[size]

    def _graph(self, size: Size) -> Graph:
        """The network as the DPU runs it, at a size."""
        return self._model.resized(*size).graph
