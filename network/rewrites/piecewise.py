"""Rewrite: SiLU, Mish and Hardswish become piecewise-linear activations, which the DPU can compute.

docs/method.md says how many pieces a layer gets, and what they cost.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple, cast

import numpy as np

from yolo2dpu.network.graph import Activate, Activation, Conv, Graph, Layer, PiecewiseLinear, Smooth, new_conv
from yolo2dpu.network.model import Model
from yolo2dpu.network.rewrites.applying import apply_rewrite

# Where the pieces start until they are fitted to each channel's own values, by their number.
BREAKPOINTS = {
    4: (-5.0, -0.8, 0.5, 3.5),
    6: (-5.5, -1.4, -0.5, 0.3, 1.2, 4.0),
    8: (-6.0, -4.0, -1.5, -0.7, 0.0, 0.7, 1.5, 4.0),
}
# The fewest weights in a filter for each number of pieces. A longer convolution hides more of their time.
_FILTER_WEIGHTS = {4: 0, 6: 180, 8: 350}
_GRID = np.linspace(-20, 20, 801)
_GRID_WEIGHTS = np.exp(-np.abs(_GRID) / 4)


class SmoothFunction(NamedTuple):
    """An activation that the DPU lacks."""

    title: str
    exact: Callable[[np.ndarray], np.ndarray]


def _silu(values: np.ndarray) -> np.ndarray:
    """x * sigmoid(x)."""
    return np.asarray(values * (1 + np.tanh(values / 2)) / 2)


def _mish(values: np.ndarray) -> np.ndarray:
    """x * tanh(softplus(x))."""
    return np.asarray(values * np.tanh(np.logaddexp(0, values)))


def _hardswish(values: np.ndarray) -> np.ndarray:
    """x * relu6(x + 3) / 6."""
    return np.asarray(values * np.clip(values + 3, 0, 6) / 6)


SMOOTH_FUNCTIONS = {
    "silu": SmoothFunction("SiLU", _silu),
    "mish": SmoothFunction("Mish", _mish),
    "hardswish": SmoothFunction("Hardswish", _hardswish),
}


def smooth_activations(graph: Graph) -> list[str]:
    """The titles of the kinds of activation that the graph has and the DPU lacks."""
    kinds = {layer.activation.kind for layer in graph.layers if layer.activation}
    return [each.title for kind, each in SMOOTH_FUNCTIONS.items() if kind in kinds]


def with_piecewise_activations(model: Model) -> Model:
    """The model with a `PiecewiseLinear` in place of each smooth activation, and a note if there was any."""
    graph, count = apply_rewrite(model.graph, _as_piecewise)
    if not count:
        return model
    titles = " and ".join(smooth_activations(model.graph))
    return model.with_graph(graph, f"For the DPU, {count} {titles} activation(s) become piecewise-linear.")


def with_smooth_activations(graph: Graph) -> Graph:
    """Turn each piecewise-linear activation of a float graph back into the smooth one that it approximates.

    The layers keep their names. The graph computes what the original did, as long as no channel has been changed since
    `with_piecewise_activations`.
    """
    return graph.replacing(
        Activate(name=layer.name, inputs=layer.inputs, activation=Activation(layer.approximates, layer.name))
        for layer in graph.piecewise
        if layer.approximates
    )


def _as_piecewise(layer: Layer, graph: Graph) -> list[Layer]:
    """Split a layer with a smooth activation into a convolution and a `PiecewiseLinear`.

    The DPU applies the pieces only after a convolution, so any other layer gets a depthwise one of ones between.
    """
    if layer.activation is None or layer.activation.kind not in SMOOTH_FUNCTIONS:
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
    conv = before[-1]
    assert isinstance(conv, Conv)
    count = max(count for count, fewest in _FILTER_WEIGHTS.items() if conv.weights[..., 0].size >= fewest)
    activation = PiecewiseLinear(
        name=f"{scope}/curve",  # stored files and deploy models list the layer under this name
        inputs=(conv.name,),
        breakpoints=np.outer(BREAKPOINTS[count], ones).astype(np.float32),
        slopes=np.outer(_slopes(layer.activation.kind, count), ones).astype(np.float32),
        approximates=cast(Smooth, layer.activation.kind),
    )
    return [*before, activation]


@cache
def _slopes(kind: str, count: int) -> np.ndarray:
    """The slopes from each of so many `BREAKPOINTS` on that fit a smooth activation best, mainly near zero."""
    roots = np.sqrt(_GRID_WEIGHTS)
    ramps = np.maximum(_GRID[:, None] - BREAKPOINTS[count], 0)
    deltas, *_ = np.linalg.lstsq(ramps * roots[:, None], SMOOTH_FUNCTIONS[kind].exact(_GRID) * roots)
    return np.asarray(deltas.cumsum())
