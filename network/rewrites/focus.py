"""Rewrite: the Focus layer of YOLOv5 and YOLOX is merged into the convolution after it."""

from dataclasses import replace

import numpy as np

from yolo2dpu.network.graph import Conv, Graph, Layer


def merge_focus(layer: Layer, graph: Graph) -> list[Layer]:
    """Merge a Focus and the convolution that reads it into one convolution of twice the size and stride 2.

    A Focus gathers each 2x2 block of pixels into channels, which readers give as a linear 2x2 convolution of stride 2.
    """
    if not isinstance(layer, Conv) or layer.kind != "conv" or layer.inputs[0] not in graph.shapes:
        return []
    focus = graph[layer.inputs[0]]
    if not isinstance(focus, Conv) or focus.kind != "conv":
        return []
    is_focus = focus.size == focus.stride == (2, 2) and focus.bias is None and not focus.activation
    is_centred = layer.stride == (1, 1) and layer.padding == "SAME" and all(side % 2 for side in layer.size)
    height, width, _ = graph.shapes[focus.inputs[0]]
    drops_pixels = height % 2 or width % 2  # or pads them, which the merged layer would not do alike
    if not (is_focus and is_centred) or drops_pixels:
        return []
    weights = np.einsum("abcm,ijmo->iajbco", focus.weights, layer.weights)
    weights = weights.reshape(2 * layer.size[0], 2 * layer.size[1], *weights.shape[4:])
    return [replace(layer, inputs=focus.inputs, weights=weights, stride=(2, 2), is_identity=False)]
