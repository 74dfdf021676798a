"""Pruning: drop the channels that change the detections least per DPU cycle, then refit the rest."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from yolo2dpu.calibration.augment import augment_to
from yolo2dpu.calibration.channels import Channels, channel_groups, passes_channels, trace_channels
from yolo2dpu.calibration.holdout import split
from yolo2dpu.calibration.pruning.budget import Budget, PrunableGroup
from yolo2dpu.calibration.pruning.importance import Ranking, rank_by_detections
from yolo2dpu.calibration.pruning.low_rank import factored, narrow_name, read_spectrum, spectrum_gauge
from yolo2dpu.calibration.reconstruction.layerwise import LayerwiseReconstruction
from yolo2dpu.calibration.reconstruction.least_squares import Damping, with_unknowns
from yolo2dpu.calibration.sensitivity.hooks import measure
from yolo2dpu.calibration.sensitivity.tensors import Sensitivities, read_survey, survey_gauge
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS, Arrays, Checkpoints
from yolo2dpu.dpu.cycles import total_cycles
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.graph import Conv, Graph, Weighted
from yolo2dpu.network.model import Model
from yolo2dpu.network.rewrites.applying import apply_rewrite

_DAMPING = Damping(3e-3, 3)
_VIEWS = 448  # a basis for a thousand channels overfits a hundred images, so varied views make them up to this
_REFIT_VIEWS = 256
_LIFT = 3.0  # logits

Ranker = Callable[[Graph, Channels, list[np.ndarray], Sensitivities, np.ndarray], list[Ranking]]


def prune(
    model: Model,
    share: float,
    images: np.ndarray,
    dpu: Dpu,
    seed: int = 0,
    checkpoints: Checkpoints = NO_CHECKPOINTS,
    rank: Ranker = rank_by_detections,
    factor: bool = True,
) -> Model:
    """Remove at least `share` of the DPU's cycles, from layers' own channels and by factoring layers."""
    graph, eager = model.graph, _with_lifted_objectness(model)
    views = augment_to(_VIEWS, images[split(len(images), seed)[0]], np.random.default_rng(seed))
    factorable = [conv for conv in graph.convs if factor and _is_factorable(conv, graph, dpu)]
    names = [conv.name for conv in factorable]

    def measured() -> Arrays:
        gauges = spectrum_gauge(graph, names, len(views), seed), survey_gauge(graph, min(len(views), _REFIT_VIEWS))
        return measure(eager, views, seed, *gauges[not names :])

    totals, channels = checkpoints.remember("measurements", measured), trace_channels(graph, passes_channels)
    found, findings = {name: read_spectrum(name, totals) for name in names}, read_survey(graph, totals)
    views = views[:_REFIT_VIEWS]
    rankings = rank(graph, channels, channel_groups(graph, channels), findings, views)

    stocks = [PrunableGroup(ranking.errors, _copies(channels, ranking.ids[0])) for ranking in rankings]
    stocks += [PrunableGroup(found[conv.name].errors[::-1], {narrow_name(conv): 1}) for conv in factorable]
    budget, alive = Budget(graph, factorable, dpu), np.ones(channels.count, bool)
    for ranking, count in zip(rankings, budget.cut(stocks, share), strict=False):
        alive[ranking.ids[:count]] = False

    kept, pairs = {name: np.flatnonzero(alive[ids]) for name, ids in channels.ids.items()}, {}
    for conv, width in budget.factorings():
        pairs[conv.name] = factored(conv, found[conv.name], width)
        kept[narrow_name(conv)], findings[narrow_name(conv)] = np.arange(width), findings[conv.name]
    teacher, _ = apply_rewrite(graph, lambda layer, _: list(pairs.get(layer.name, ())))
    student = teacher.replacing(_narrowed(layer, kept) for layer in teacher.weighted)
    sweep = LayerwiseReconstruction(
        teacher, student, findings, lambda conv, solution: with_unknowns(conv, solution.best), _DAMPING, kept
    )
    pruned = sweep.run(list(views), seed, checkpoints.within("refit"))
    saved = 1 - total_cycles(pruned, dpu) / total_cycles(graph, dpu)
    return model.with_graph(
        pruned,
        f"Pruned {np.sum(~alive)} channels and factored {len(pairs)} convolution(s) in two, "
        f"which saves {saved:.1%} of the DPU's cycles.",
    )


def _with_lifted_objectness(model: Model) -> Model:
    """Near misses then count like boxes. They stand in for the objects that these few images do not show."""
    lifted = []
    for index, head in enumerate(model.heads):
        output, channels = model.description.channels(index, head.gate)
        conv = model.graph[model.graph.outputs[output]]
        if isinstance(conv, Conv):
            bias = conv.bias_or_zeros.copy()
            bias[channels] += _LIFT
            lifted.append(replace(conv, bias=bias))
    return model.with_graph(model.graph.replacing(lifted))


def _is_factorable(conv: Conv, graph: Graph, dpu: Dpu) -> bool:
    ordinary = conv.kind == "conv" and not passes_channels(conv) and conv.name not in graph.outputs
    return ordinary and graph.shapes[conv.name].channels > dpu.output_parallel and narrow_name(conv) not in graph.shapes


def _copies(channels: Channels, member: int) -> dict[str, int]:
    return {name: int(np.sum(ids == member)) for name, ids in channels.ids.items() if member in ids}


def _narrowed(layer: Weighted, kept: dict[str, np.ndarray]) -> Weighted:
    """The layer reading and making only the channels that `kept` lists for its input and for its result."""
    if isinstance(layer, Conv):
        layer = layer.take_inputs(kept[layer.inputs[0]])
    return layer.take_outputs(kept[layer.name])
