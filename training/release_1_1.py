"""What a training had learnt when it was interrupted under release 1.1, whose optimizer kept other arrays."""

from yolo2dpu.common.checkpoints import Arrays, Checkpoints
from yolo2dpu.network.graph import Graph
from yolo2dpu.training.muon import filter_units


def best_arrays(graph: Graph, checkpoints: Checkpoints) -> Arrays:
    """The best parameters in a checkpoint of release 1.1's second stage, for `with_arrays`. Empty if there is none.

    The stage trained the outputs and the last convolutions, and kept each one's weights in their units, then its bias.
    """
    stored = checkpoints.load("training") or {}
    count = sum(key.startswith("best") for key in stored) // 2
    if not count:
        return {}
    others = [conv for conv in graph.convs if conv.name not in graph.outputs and not conv.is_identity]
    frozen = others[: len(others) + len(graph.outputs) - count]
    unfrozen = [conv for conv in graph.convs if conv not in frozen and not conv.is_identity]
    arrays = {}
    for index, conv in enumerate(unfrozen):
        arrays[f"{conv.name}:weights"] = stored[f"best{2 * index}"] * filter_units(conv, conv.name in graph.outputs)
        arrays[f"{conv.name}:bias"] = stored[f"best{2 * index + 1}"]
    return arrays
