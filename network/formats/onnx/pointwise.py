"""Activations, recognised by their values and not by their nodes, which differ with each exporter."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from yolo2dpu.network.graph import Activation

# The operators that exporters build activations from.
OPS = [
    "Relu",
    "LeakyRelu",
    "PRelu",
    "Clip",
    "Sigmoid",
    "HardSigmoid",
    "HardSwish",
    "Swish",
    "Mish",
    "Softplus",
    "Tanh",
    "Exp",
    "Log",
    "Neg",
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Max",
    "Min",
]
GRID = np.linspace(-9.75, 9.75, 40, dtype=np.float32).reshape(1, 1, 1, -1)


class Pointwise(NamedTuple):
    """A tensor that is one function of each value of the layer `source`. `samples` are its results for GRID."""

    source: str
    samples: np.ndarray = GRID

    def is_like(self, samples: np.ndarray) -> bool:
        """Whether the function gives those samples, to within the rounding of another framework."""
        return np.allclose(self.samples, samples, rtol=1e-4, atol=1e-3 * float(np.abs(samples).max()) / 10)

    def as_line(self) -> tuple[float, float] | None:
        """The function's gain and offset, or None unless it is a straight line."""
        first, last = self.samples.ravel()[[0, -1]].tolist()
        gain = (last - first) / float(np.ptp(GRID))
        offset = (first + last) / 2  # GRID is symmetric about 0
        return (gain, offset) if self.is_like(gain * GRID + offset) else None

    def as_activation(self, node: str) -> Activation | None:
        """The function as one of our activations, named `node`, or None if it is none of them."""
        slope = float(np.float32(round(self.samples.flat[0] / GRID.flat[0], 4)))
        known = {
            Activation("relu", node): GRID.clip(0),
            Activation("relu6", node): GRID.clip(0, 6),
            Activation("leaky", node, slope): np.maximum(GRID, slope * GRID),
            Activation("silu", node): GRID * expit(GRID),
            Activation("mish", node): GRID * np.tanh(np.logaddexp(0, GRID)),
            Activation("hardswish", node): GRID * (GRID + 3).clip(0, 6) / 6,
        }
        return next((activation for activation, samples in known.items() if self.is_like(samples)), None)
