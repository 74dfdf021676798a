"""Channel pruning: drop the channels that change the detections least per DPU cycle, then refit the rest."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from yolo2dpu.calibration._channels import Channels, channel_groups, passes_channels, trace_channels
from yolo2dpu.calibration._held_aside import split
from yolo2dpu.calibration._importance import Ranking, rank_by_detections
from yolo2dpu.calibration._least_squares import Damping, with_unknowns
from yolo2dpu.calibration._survey import Survey, survey
from yolo2dpu.calibration._sweep import Sweep
from yolo2dpu.common._checkpoints import NO_CHECKPOINTS, Checkpoints
from yolo2dpu.common._errors import UserError
from yolo2dpu.network._cost import cycles, total_cycles
from yolo2dpu.network._dpu import Dpu
from yolo2dpu.network._graph import Conv, Graph, Layer
from yolo2dpu.network._model import Model

_DAMPING = Damping(1e-3, 0.3)  # less than for rounding, since here the weights have far to go

Ranker = Callable[[Graph, Channels, list[np.ndarray], Survey, np.ndarray], list[Ranking]]


class Unreachable(UserError):
    """The model has fewer cycles to give than were asked for."""


def prune(
    model: Model,
    share: float,
    images: np.ndarray,
    dpu: Dpu,
    seed: int = 0,
    checkpoints: Checkpoints = NO_CHECKPOINTS,
    rank: Ranker = rank_by_detections,
) -> Model:
    """Remove at least `share` of the DPU's cycles."""
    graph, images = model.graph, images[split(len(images), seed)[0]]
    channels = trace_channels(graph, passes_channels)
    groups = channel_groups(graph, channels)
    findings = survey(model, images, seed, checkpoints)
    alive = _choose(graph, channels, rank(graph, channels, groups, findings, images), share, dpu)
    kept = {name: np.flatnonzero(alive[ids]) for name, ids in channels.ids.items()}
    student = graph.replacing(_sliced(conv, kept) for conv in graph.convs)
    sweep = Sweep(graph, student, findings, lambda conv, solution: with_unknowns(conv, solution.best), _DAMPING, kept)
    pruned = sweep.run(images, 2 * len(images), seed, checkpoints.within("refit"))
    saved = 1 - total_cycles(pruned, dpu) / total_cycles(graph, dpu)
    return model.with_graph(pruned, f"Pruned {np.sum(~alive)} channels, and with them {saved:.1%} of the DPU's cycles.")


def _choose(graph: Graph, channels: Channels, rankings: list[Ranking], share: float, dpu: Dpu) -> np.ndarray:
    """Again and again, cut one group down to its next multiple of the parallelism: the cheapest per cycle."""
    alive = np.ones(channels.count, bool)
    shapes = dict(graph.shapes)
    block, original = dpu.output_parallel, total_cycles(graph, dpu)
    holders = [[name for name, ids in channels.ids.items() if ranking.ids[0] in ids] for ranking in rankings]
    copies = [
        {name: int(np.sum(channels.ids[name] == ranking.ids[0])) for name in names}
        for ranking, names in zip(rankings, holders, strict=True)
    ]
    affected: list[list[Layer]] = [
        [layer for layer in graph.layers if {layer.name, *layer.inputs} & set(names)] for names in holders
    ]
    gone = [0] * len(rankings)
    remaining = original
    while remaining > (1 - share) * original:
        offers = []
        for index, ranking in enumerate(rankings):
            left = len(ranking.ids) - gone[index]
            count = left % block or block
            if left > block:
                narrower = {
                    name: shapes[name]._replace(channels=shapes[name].channels - count * times)
                    for name, times in copies[index].items()
                }
                after = shapes | narrower
                saved = sum(cycles(layer, shapes, dpu) - cycles(layer, after, dpu) for layer in affected[index])
                error = ranking.errors[gone[index] : gone[index] + count].sum()
                offers.append((error / max(saved, 1), index, count, saved, after))
        if not offers:
            raise Unreachable(
                f"prune={share:g} cannot be reached: this model has {1 - remaining / original:.0%} to give. Lower it."
            )
        _, index, count, saved, shapes = min(offers, key=lambda offer: offer[:2])
        gone[index] += count
        alive[rankings[index].ids[: gone[index]]] = False
        remaining -= saved
    return alive


def _sliced(conv: Conv, kept: dict[str, np.ndarray]) -> Conv:
    weights = conv.weights if conv.per_channel else conv.weights[:, :, kept[conv.inputs[0]]]
    bias = None if conv.bias is None else conv.bias[kept[conv.name]]
    return replace(conv, weights=np.ascontiguousarray(weights[..., kept[conv.name]]), bias=bias)
