"""Rewrites of a graph, one a file. `legalize` applies those that turn what the DPU lacks into what it has."""

from yolo2dpu.network.model import Model
from yolo2dpu.network.rewrites.applying import Rewrite, apply_rewrite
from yolo2dpu.network.rewrites.channel_slices import cut_at_slices, read_parts_directly, slices_as_convs
from yolo2dpu.network.rewrites.focus import merge_focus
from yolo2dpu.network.rewrites.leaky_relu import carry_leaky_relu, check_carrier_size
from yolo2dpu.network.rewrites.max_pools import chain_large_max_pool
from yolo2dpu.network.rewrites.shuffles import fold_shuffles

_REWRITES: list[tuple[Rewrite, str]] = [
    (merge_focus, "Merged {} Focus layer(s) into the convolutions after them."),
    (cut_at_slices, "Cut {} convolution(s) where their channels are split."),
    (chain_large_max_pool, "Rewrote {} max pool(s) too large for the DPU as chains of smaller ones."),
    (carry_leaky_relu, "Moved {} leaky ReLU(s) that follow no ordinary convolution onto identity 1x1 ones."),
]


def legalize(model: Model) -> Model:
    """Rewrite the layers that the DPU cannot run into equivalents that it can, with a note for each kind.

    The outputs do not change. Smooth activations stay, since what replaces them is only close: see piecewise.py.
    """
    check_carrier_size(model.graph)
    for rewrite, note in _REWRITES:
        graph, count = apply_rewrite(model.graph, rewrite)
        if count:
            model = model.with_graph(graph, note.format(count))
    graph = fold_shuffles(read_parts_directly(model.graph))
    return model.with_graph(slices_as_convs(graph))
