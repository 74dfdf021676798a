"""Models that were trained on blue, green, red. The swap goes into the weights, so every model takes RGB."""

from dataclasses import replace

import numpy as np

from yolo2dpu.common._errors import UserError
from yolo2dpu.network._graph import Conv, Graph, Pad, Pool, Upsample, new_conv


def with_colours_reversed(graph: Graph) -> Graph:
    if graph.input.shape.channels != 3:
        raise UserError("channel_order=bgr is for models that take colour. Remove it.")
    changed, reversed_tensors = [], {graph.input.name}
    for layer in graph.layers[1:]:
        if reversed_tensors.isdisjoint(layer.inputs):
            continue
        if isinstance(layer, Conv) and layer.kind == "conv":
            changed.append(replace(layer, weights=np.ascontiguousarray(layer.weights[:, :, ::-1])))
            continue
        if isinstance(layer, Conv) and layer.per_channel:
            bias = None if layer.bias is None else layer.bias[::-1].copy()
            changed.append(replace(layer, weights=np.ascontiguousarray(layer.weights[..., ::-1]), bias=bias))
        elif not isinstance(layer, Pad | Pool | Upsample):
            return _behind_a_swap(graph)
        reversed_tensors.add(layer.name)
    return graph.replacing(changed)


def _behind_a_swap(graph: Graph) -> Graph:
    image = graph.input.name
    swap = new_conv("swap_colours", image, np.eye(3, dtype=np.float32)[None, None, ::-1].copy(), None)
    rest = (
        replace(layer, inputs=tuple(swap.name if name == image else name for name in layer.inputs))
        for layer in graph.layers[1:]
    )
    return Graph((graph.input, swap, *rest), graph.outputs)
