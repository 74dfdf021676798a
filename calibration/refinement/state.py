"""What the refinement steps hand to one another."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from yolo2dpu.calibration.channels import Channels, is_identity, trace_channels
from yolo2dpu.calibration.positions import Positions, round_to_nearest
from yolo2dpu.calibration.sensitivity.tensors import Sensitivities, survey
from yolo2dpu.common.checkpoints import Checkpoints
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.model import Model


@dataclass(frozen=True, eq=False)
class RefinementState:
    model: Model  # float, with the original's outputs, however its channels have been rescaled
    positions: Positions
    survey: Sensitivities
    images: np.ndarray
    seed: int
    checkpoints: Checkpoints
    dpu: Dpu = field(default_factory=Dpu)
    widen: float = 0  # the share of cycles that may be added
    fitted: Graph | None = None

    @property
    def graph(self) -> Graph:
        return self.model.graph

    def surveyed(self) -> "RefinementState":
        return replace(self, survey=survey(self.model, self.images, self.seed, self.checkpoints))

    def quantized(self) -> Graph:
        return self.fitted or round_to_nearest(self.graph, self.positions)

    @cached_property
    def channels(self) -> Channels:
        """The channels that can be rescaled freely: f(s * x) = s * f(x) for every layer but ReLU6.

        An identity convolution stays one, so that it does not round positive values a second time.
        """
        traced = trace_channels(self.graph, is_identity)
        for layer in self.graph.layers:
            if layer.activation and layer.activation.kind == "relu6":
                traced.pinned[traced.ids[layer.name]] = True
        return traced

    def power(self, name: str) -> np.ndarray:
        """The mean square of each channel of any tensor."""
        if name in self.survey:
            return self.survey[name].power
        sources = np.concatenate([self.power(source) for source in self.graph[name].inputs])
        channels = self.graph.shapes[name].channels
        return sources if len(sources) == channels else np.full(channels, sources.mean())

    def rescaled(self, scales: np.ndarray) -> "RefinementState":
        """Multiply every channel by the scale of its id, and divide it out again where it is read."""
        ids = self.channels.ids
        changed = [
            layer.rescaled(scales[ids[layer.inputs[0]]], scales[ids[layer.name]]) for layer in self.graph.weighted
        ]
        scaled = {name: findings.scaled(scales[ids[name]]) for name, findings in self.survey.items()}
        return replace(self, model=self.model.with_graph(self.graph.replacing(changed)), survey=scaled)
