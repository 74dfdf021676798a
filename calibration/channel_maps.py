"""How the channels of a changed network follow from those of the float original, its teacher.

Refinement rescales, shifts and copies channels, and pruning drops some. Each tensor's map keeps track of that.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from yolo2dpu.network.graph import Graph


class ChannelMap(NamedTuple):
    """A tensor as `scales * teacher[..., originals] + shifts`. Each field has an entry for each of its channels."""

    originals: np.ndarray  # copies of a channel have the same
    scales: np.ndarray  # 0 for a constant channel
    shifts: np.ndarray

    @classmethod
    def selecting(cls, originals: np.ndarray) -> "ChannelMap":
        """The map that takes those channels of the teacher as they are."""
        return cls(originals, np.ones(len(originals)), np.zeros(len(originals)))

    @property
    def is_constant(self) -> np.ndarray:
        """Whether each channel holds only its shift, and nothing of the teacher's."""
        return np.asarray(self.scales == 0)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Map the teacher's `values`, whose last axis is the channels, in float32."""
        mapped = values.take(self.originals, axis=-1).astype(np.float32, copy=False)
        mapped *= self.scales.astype(np.float32)
        mapped += self.shifts.astype(np.float32)
        return mapped

    def scaled(self, scales: np.ndarray | float) -> "ChannelMap":
        """The map once each channel is multiplied by its scale."""
        return ChannelMap(self.originals, self.scales * scales, self.shifts * scales)

    def shifted(self, amounts: np.ndarray) -> "ChannelMap":
        """The map once each channel is raised by its amount."""
        return self._replace(shifts=self.shifts + amounts)

    def take(self, channels: np.ndarray) -> "ChannelMap":
        """The map of only those channels, in that order. A channel may be named more than once."""
        return ChannelMap(self.originals[channels], self.scales[channels], self.shifts[channels])


ChannelMaps = Mapping[str, ChannelMap]  # by the tensor's name


def unchanged(graph: Graph) -> ChannelMaps:
    """The maps of a graph whose channels are its teacher's own."""
    return {name: ChannelMap.selecting(np.arange(shape.channels)) for name, shape in graph.shapes.items()}
