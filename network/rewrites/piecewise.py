"""Rewrite: SiLU, Mish and Hardswish become piecewise-linear activations of four pieces, which the DPU can compute.

docs/method.md says why four, and what it costs.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yolo2dpu.network.graph import Activate, Conv, Graph, Layer, PiecewiseLinear, Smooth, new_conv
from yolo2dpu.network.model import Model
from yolo2dpu.network.rewrites.applying import apply_rewrite


class Approximation(NamedTuple):
    """The pieces that stand in for a smooth activation until they are fitted to each channel's own values."""

    kind: Smooth
    title: str
    breakpoints: tuple[float, ...]
    slopes: tuple[float, ...]


# Each is the least-squares fit under a weight of exp(-|x| / 2.5).
APPROXIMATIONS = {
    "silu": Approximation("silu", "SiLU", (-5.416, -0.671, 0.659, 5.134), (-0.063, 0.4954, 1.063, 1.0027)),
    "mish": Approximation("mish", "Mish", (-5.094, -0.737, 0.311, 3.183), (-0.0764, 0.4721, 1.0508, 1.0006)),
    "hardswish": Approximation(
        "hardswish", "Hardswish", (-3.508, -1.001, 0.977, 3.533), (-0.1781, 0.4953, 1.1736, 1.0)
    ),
}


def smooth_activations(graph: Graph) -> list[str]:
    """The titles of the kinds of activation that the graph has and the DPU lacks."""
    kinds = {layer.activation.kind for layer in graph.layers if layer.activation}
    return [each.title for each in APPROXIMATIONS.values() if each.kind in kinds]


def with_piecewise_activations(model: Model) -> Model:
    """The model with a `PiecewiseLinear` in place of each smooth activation, and a note if there was any."""
    graph, count = apply_rewrite(model.graph, _as_piecewise)
    if not count:
        return model
    titles = " and ".join(smooth_activations(model.graph))
    return model.with_graph(graph, f"For the DPU, {count} {titles} activation(s) become piecewise-linear.")


def _as_piecewise(layer: Layer, graph: Graph) -> list[Layer]:
    """Split a layer with a smooth activation into a convolution and a `PiecewiseLinear`.

    The DPU applies the pieces only after a convolution, so any other layer gets a depthwise one of ones between.
    """
    if layer.activation is None or layer.activation.kind not in APPROXIMATIONS:
        return []
    scope = layer.activation.node
    ones = np.ones(graph.shapes[layer.name].channels, np.float32)
    before: list[Layer]
    if isinstance(layer, Conv) and layer.kind in ("conv", "depthwise"):
        before = [replace(layer, activation=None, bias=layer.bias_or_zeros)]
    else:
        before = [] if isinstance(layer, Activate) else [replace(layer, activation=None)]
        source = layer.name if before else layer.inputs[0]
        carrier = new_conv(f"{scope}_carrier", source, ones[None, None, None], np.zeros_like(ones))
        before.append(replace(carrier, kind="depthwise"))
    approximation = APPROXIMATIONS[layer.activation.kind]
    activation = PiecewiseLinear(
        name=f"{scope}/curve",  # stored files and deploy models list the layer under this name
        inputs=(before[-1].name,),
        breakpoints=np.outer(approximation.breakpoints, ones).astype(np.float32),
        slopes=np.outer(approximation.slopes, ones).astype(np.float32),
        approximates=approximation.kind,
    )
    return [*before, activation]
