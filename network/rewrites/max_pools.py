"""Rewrite: a max pool that is too large for the DPU becomes a chain of smaller ones."""

from dataclasses import replace

from yolo2dpu.network.arithmetic import MAX_POOL_SIDE
from yolo2dpu.network.graph import Graph, Layer, Pool

_LINK = 5  # at most 2 rows of padding a side, and the usual 9 and 13 come out even


def chain_large_max_pool(layer: Layer, graph: Graph) -> list[Layer]:
    """Replace a large max pool of stride 1 by a chain: a maximum over a, then over b, is one over a + b - 1.

    All but one link are odd, so that the padding lands on the same sides as before.
    """
    if not (isinstance(layer, Pool) and layer.kind == "max" and layer.stride == (1, 1)):
        return []
    if max(layer.size) <= MAX_POOL_SIDE:
        return []
    chain: list[Layer] = []
    height, width = layer.size
    inputs = layer.inputs
    while max(height, width) > _LINK:
        rows = _LINK if height > _LINK else 1
        columns = _LINK if width > _LINK else 1
        link = replace(layer, name=f"{layer.name}_part{len(chain) + 1}", inputs=inputs, size=(rows, columns))
        chain.append(link)
        inputs = (link.name,)
        height -= rows - 1
        width -= columns - 1
    return [*chain, replace(layer, inputs=inputs, size=(height, width))]
