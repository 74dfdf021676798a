"""Rewrite: only an ordinary convolution can apply a leaky ReLU, so any other layer's moves to an identity one."""

from dataclasses import replace

import numpy as np

from yolo2dpu.common import limits
from yolo2dpu.network.graph import Activate, Conv, Graph, Layer, new_conv


def carry_leaky_relu(layer: Layer, graph: Graph) -> list[Layer]:
    """Move a leaky ReLU that follows no ordinary convolution onto a 1x1 identity convolution after its layer."""
    if layer.activation is None or not _needs_carrier(layer):
        return []
    channels = graph.shapes[layer.name].channels
    before = [] if isinstance(layer, Activate) else [replace(layer, activation=None)]
    source = layer.name if before else layer.inputs[0]
    identity = np.eye(channels, dtype=np.float32)[None, None]
    carrier = new_conv(f"{layer.activation.node}_carrier", source, identity, np.zeros(channels, np.float32))
    return [*before, replace(carrier, activation=layer.activation, is_identity=True)]


def with_identities_marked(graph: Graph) -> Graph:
    """Mark the identity convolutions of a graph that was read from a file which can only give their weights.

    Those are other tools' formats, which we also export to, and version 1 of our own.
    """
    return graph.replacing(replace(conv, is_identity=True) for conv in graph.convs if _has_identity_weights(conv))


def _has_identity_weights(conv: Conv) -> bool:
    """Whether a convolution is 1x1 with no bias, and its weights, float or quantized, are the identity matrix."""
    height, width, inputs, outputs = conv.weights.shape
    if (height, width, inputs) != (1, 1, outputs) or conv.per_channel or conv.bias_or_zeros.any():
        return False
    return np.array_equal(conv.weights[0, 0], np.eye(outputs) * 2.0 ** (conv.weights_position or 0))


def check_carrier_size(graph: Graph) -> None:
    """Refuse a graph whose identity convolutions would have too many weights, before any is made."""
    added = sum(graph.shapes[layer.name].channels ** 2 for layer in graph.layers if _needs_carrier(layer))
    limits.enforce(added, limits.PARAMETERS, "parameters that carry its leaky ReLUs", "Use fewer channels.")


def _needs_carrier(layer: Layer) -> bool:
    """Whether a layer has a leaky ReLU that the DPU cannot apply there, as it is no ordinary convolution."""
    is_leaky = layer.activation is not None and layer.activation.kind == "leaky"
    is_ordinary = isinstance(layer, Conv) and not layer.per_channel
    return is_leaky and not is_ordinary
