"""What the refinement steps hand to one another, and the step that measures the sensitivities in it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from yolo2dpu.calibration.channel_maps import ChannelMaps, unchanged
from yolo2dpu.calibration.positions import Positions, round_to_nearest
from yolo2dpu.calibration.sensitivity.hooks import observe, values_observer
from yolo2dpu.calibration.sensitivity.tensors import (
    Sensitivities,
    TensorSensitivity,
    read_sensitivities,
    sensitivity_observer,
)
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS, Arrays, Checkpoints
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.graph import DepthToSpace, Graph, Layer
from yolo2dpu.network.model import Model

_IMAGES_FOR_OUTPUTS = 24


@dataclass(frozen=True, eq=False)
class RefinementContext:
    """The teacher, the images and the settings of a refinement. Only `decorrelate` changes any: the teacher."""

    teacher: Model  # the float model that is aimed at, with any smooth activations in place of the pieces
    images: np.ndarray  # to learn from
    seed: int = 0
    checkpoints: Checkpoints = NO_CHECKPOINTS
    dpu: Dpu = field(default_factory=Dpu)
    widen: float = 0  # the share of cycles that may be added


@dataclass(frozen=True, eq=False)
class RefinementState:
    """A model part of the way through refinement. It can be quantized after any step."""

    model: Model  # float, with the original's outputs, however its channels have been rescaled
    positions: Positions  # those of min-diffs, until `place_tensors`
    context: RefinementContext
    maps: ChannelMaps  # from the teacher's tensors to those of `model`
    sensitivities: Sensitivities = field(default_factory=dict)  # of `model`, from `measure` on
    teacher_outputs: list[np.ndarray] = field(default_factory=list)  # for the first images, from `measure` on
    reconstructed: Graph | None = None  # the quantized graph, from `reconstruct` on

    @classmethod
    def start(cls, model: Model, positions: Positions, context: RefinementContext) -> "RefinementState":
        """The state before the first step, in which the model's channels are still the teacher's."""
        return cls(model, positions, context, unchanged(model.graph))

    @property
    def graph(self) -> Graph:
        """The float graph as the steps have changed it so far."""
        return self.model.graph

    def quantized(self) -> Graph:
        """The reconstructed graph if there is one, and else the float graph rounded to nearest at `positions`."""
        return self.reconstructed or round_to_nearest(self.graph, self.positions)

    def with_layers(
        self, changed: Iterable[Layer], sensitivities: Sensitivities, maps: ChannelMaps
    ) -> "RefinementState":
        """The state with `changed` in place of the float layers of the same names, and the rest to match."""
        model = self.model.with_graph(self.graph.replacing(changed))
        return replace(self, model=model, sensitivities=sensitivities, maps=maps)

    def sensitivities_of(self, tied: Iterable[str]) -> list[TensorSensitivity]:
        """The sensitivities of those of the `tied` tensors that are rounded. The others only copy their values."""
        return [self.sensitivities[name] for name in tied if name in self.sensitivities]

    def mean_square(self, name: str) -> np.ndarray:
        """The mean square of each channel of a tensor. A layer that only moves values has that of its inputs."""
        if name in self.sensitivities:
            return self.sensitivities[name].mean_square
        layer = self.graph[name]
        sources = np.concatenate([self.mean_square(source) for source in layer.inputs])
        channels = self.graph.shapes[name].channels
        if isinstance(layer, DepthToSpace):
            return np.asarray(sources.reshape(-1, channels).mean(axis=0))
        return sources if len(sources) == channels else np.full(channels, sources.mean())


def measure(state: RefinementState) -> RefinementState:
    """Measure the sensitivities, which all later steps go by, and update by formula."""
    context = state.context
    graph = context.teacher.graph

    def run() -> Arrays:
        """Observe the sensitivities, and in the same pass the first images' outputs."""
        sensitivities = sensitivity_observer(graph, len(context.images))
        outputs = values_observer(graph, graph.outputs, min(len(context.images), _IMAGES_FOR_OUTPUTS))
        return observe(context.teacher, context.images, context.seed, sensitivities, outputs)

    totals = context.checkpoints.remember("sensitivities and outputs", run)
    outputs = [totals[name] for name in graph.outputs]
    return replace(state, sensitivities=read_sensitivities(graph, totals), teacher_outputs=outputs)
