"""The smooth activations that piecewise-linear ones stand in for, kept so that refinement can aim at the original.

Refinement shifts, rescales and copies channels, and each smooth activation follows its pieces through that.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from yolo2dpu.network.differentiable import Tensor, activate
from yolo2dpu.network.graph import Activation, Graph
from yolo2dpu.network.lazy_tensorflow import tf


@dataclass(frozen=True, eq=False)
class SmoothActivation:
    """The function `output_scales * activation(x * gains + offsets)`, with one of each number for each channel."""

    activation: Activation
    gains: np.ndarray
    offsets: np.ndarray
    output_scales: np.ndarray
    originals: np.ndarray  # which channel each was at first. Copies of a channel have the same

    @classmethod
    def plain(cls, activation: Activation, channels: int) -> "SmoothActivation":
        """The activation itself, on so many channels."""
        return cls(activation, np.ones(channels), np.zeros(channels), np.ones(channels), np.arange(channels))

    def __call__(self, values: Tensor) -> Tensor:
        """Apply the function to NHWC values."""
        # TensorFlow broadcasts slowly over a few channels, so each image row is one long row.
        _, _, width, channels = values.shape
        gains, offsets, scales = np.tile(np.array([self.gains, self.offsets, self.output_scales], np.float32), width)
        rows = tf.reshape(values, [-1, width * channels])
        return tf.reshape(activate(self.activation, rows * gains + offsets) * scales, values.shape)

    def arguments(self, values: np.ndarray) -> np.ndarray:
        """What the activation itself gets for `values`, whose last axis is the channels."""
        return np.asarray(values * self.gains + self.offsets)

    def lowered(self, amounts: np.ndarray) -> "SmoothActivation":
        """The function for inputs from which `amounts` were subtracted."""
        return replace(self, offsets=self.offsets + amounts * self.gains)

    def rescaled(self, input_scales: np.ndarray, output_scales: np.ndarray) -> "SmoothActivation":
        """The function for inputs multiplied by `input_scales`, with its results multiplied by `output_scales`."""
        return replace(self, gains=self.gains / input_scales, output_scales=self.output_scales * output_scales)

    def repeated(self, copies: np.ndarray) -> "SmoothActivation":
        """The function once each channel stands `copies` times."""
        gains, offsets, output_scales = np.repeat([self.gains, self.offsets, self.output_scales], copies, axis=1)
        return SmoothActivation(self.activation, gains, offsets, output_scales, self.originals.repeat(copies))


SmoothActivations = Mapping[str, SmoothActivation]  # by the name of the piecewise-linear layer


def smooth_originals(graph: Graph) -> SmoothActivations:
    """The activations that a graph's piecewise-linear ones were fitted to. No channel may have been moved since."""
    return {
        layer.name: SmoothActivation.plain(Activation(layer.approximates, layer.name), layer.slopes.shape[1])
        for layer in graph.piecewise
        if layer.approximates
    }
