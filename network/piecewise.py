"""SiLU, Mish and Hardswish as curves of four straight pieces, which the DPU can compute. docs/method.md has why."""

from dataclasses import replace

import numpy as np

from yolo2dpu.network.arithmetic import CURVE_BIAS_SHIFT, PIECE_SHIFT, bends, piece_biases
from yolo2dpu.network.graph import Activate, Activation, Concat, Conv, Graph, Layer, new_conv
from yolo2dpu.network.model import Model
from yolo2dpu.network.rewrites import apply_rewrite

# Knees, and the slope after each: the least squares under a weight of exp(-|x| / 2.5).
CURVES = {
    "silu": ((-5.416, -0.671, 0.659, 5.134), (-0.063, 0.4954, 1.063, 1.0027)),
    "mish": ((-5.094, -0.737, 0.311, 3.183), (-0.0764, 0.4721, 1.0508, 1.0006)),
    "hardswish": ((-3.508, -1.001, 0.977, 3.533), (-0.1781, 0.4953, 1.1736, 1.0)),
}
_TITLES = {"silu": "SiLU", "mish": "Mish", "hardswish": "Hardswish"}


def smooth_activations(graph: Graph) -> str:
    """Their names, or nothing if the DPU has all of the graph's activations."""
    kinds = {layer.activation.kind for layer in graph.layers if layer.activation}
    return " and ".join(title for kind, title in _TITLES.items() if kind in kinds)


def with_curves(model: Model) -> Model:
    graph, count = apply_rewrite(model.graph, _as_curve)
    note = f"For the DPU, {count} {smooth_activations(model.graph)} activation(s) become curves of straight pieces."
    return model.with_graph(graph, note) if count else model


def _as_curve(layer: Layer, graph: Graph) -> list[Layer]:
    if layer.activation is None or layer.activation.kind not in CURVES:
        return []
    ones, scope = np.ones(graph.shapes[layer.name].channels, np.float32), layer.activation.node
    before: list[Layer] = [] if isinstance(layer, Activate) else [replace(layer, activation=None)]
    if isinstance(layer, Conv) and layer.kind in ("conv", "depthwise"):
        before = [replace(layer, activation=None, bias=layer.bias_or_zeros)]
    else:
        source = layer.name if before else layer.inputs[0]
        before.append(replace(new_conv(f"{scope}_carrier", source, ones[None, None, None], 0 * ones), kind="depthwise"))
    knees, slopes = (np.outer(values, ones).astype(np.float32) for values in CURVES[layer.activation.kind])
    curve = new_conv(scope, before[-1].name, slopes[None, None], None)
    return [*before, replace(curve, name=f"{scope}/curve", kind="curve", knees=knees)]


def spelled_out(graph: Graph) -> Graph:
    """With each curve in layers that other tools know: its pieces, their concat, and a convolution that sums them."""
    return apply_rewrite(graph, _spelled_out)[0]


def _spelled_out(curve: Layer, graph: Graph) -> list[Layer]:
    if not isinstance(curve, Conv) or curve.knees is None:
        return []
    (source,), (count, channels) = curve.inputs, curve.knees.shape
    position, ones = graph[source].position, np.ones((1, 1, 1, channels), np.float32)
    pieces = []
    for index, knees in enumerate(curve.knees):
        piece = replace(new_conv(f"{curve.name}/piece{index}", source, ones, -knees), kind="depthwise")
        if position is None:
            pieces.append(replace(piece, activation=Activation("relu", f"{curve.name}/piece{index}/Relu")))
        else:
            integers = replace(piece, weights=ones * 2**PIECE_SHIFT, bias=piece_biases(knees, position))
            pieces.append(
                replace(integers, position=position, weights_position=PIECE_SHIFT, bias_position=position - 1)
            )
    joined = Concat(name=f"{curve.name}/pieces", inputs=tuple(piece.name for piece in pieces), position=position)
    weights = (bends(curve)[:, None] * np.eye(channels, dtype=np.float32)).reshape(1, 1, count * channels, channels)
    total = replace(curve, inputs=(joined.name,), kind="conv", knees=None, weights=weights + 0)
    if position is not None and curve.weights_position is not None:
        total = replace(
            total, bias=curve.weights[0, 0, -1], bias_position=position + curve.weights_position - CURVE_BIAS_SHIFT
        )
    return [*pieces, joined, total]
