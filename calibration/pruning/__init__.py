"""Structured pruning: remove the channels that change the detections least per DPU cycle, and reconstruct the rest.

Two kinds of cut compete in budget.py: a layer's own channels, which importance.py ranks, and the rank of a
convolution, which low_rank.py lowers by factorizing it.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from yolo2dpu.calibration.augment import augment_to
from yolo2dpu.calibration.channel_maps import ChannelMap
from yolo2dpu.calibration.channels import Channels, channel_groups, passes_channels, trace_channels
from yolo2dpu.calibration.holdout import split
from yolo2dpu.calibration.pruning.budget import CutPlanner, PrunableGroup
from yolo2dpu.calibration.pruning.importance import Ranking, rank_by_detections
from yolo2dpu.calibration.pruning.low_rank import (
    Spectrum,
    factorize,
    is_factorizable,
    narrow_name,
    read_spectrum,
    spectrum_observer,
)
from yolo2dpu.calibration.reconstruction.layerwise import LayerwiseReconstruction
from yolo2dpu.calibration.reconstruction.least_squares import Damping
from yolo2dpu.calibration.reconstruction.students import FloatStudent
from yolo2dpu.calibration.sensitivity.hooks import observe
from yolo2dpu.calibration.sensitivity.tensors import Sensitivities, read_sensitivities, sensitivity_observer
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS, Arrays, Checkpoints
from yolo2dpu.dpu.cycles import total_cycles
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.graph import Conv, Graph, Weighted
from yolo2dpu.network.model import Model
from yolo2dpu.network.rewrites.applying import apply_rewrite

_DAMPING = Damping(least=3e-3, when_scarce=6)
_SPECTRUM_IMAGES = 448  # a basis for a thousand channels overfits a hundred images, so they are augmented to this
_RECONSTRUCTION_IMAGES = 256
_OBJECTNESS_LIFT = 3.0  # logits

# Ranks the channels of each group of ids, from the sensitivities and the images that those were measured on.
Ranker = Callable[[Graph, Channels, list[np.ndarray], Sensitivities, np.ndarray], list[Ranking]]


def prune(
    model: Model,
    share: float,
    images: np.ndarray,
    dpu: Dpu,
    seed: int = 0,
    checkpoints: Checkpoints = NO_CHECKPOINTS,
    ranker: Ranker = rank_by_detections,
    low_rank: bool = True,
) -> Model:
    """Remove at least `share` of a float model's DPU cycles, and add a note on what went.

    Without `low_rank`, no layer is factorized. Raises `Unreachable` if the model has too few cycles to give.
    """
    graph = model.graph
    training = split(len(images), seed).training
    images = augment_to(_SPECTRUM_IMAGES, images[training], np.random.default_rng(seed))
    factorizable = [conv for conv in graph.convs if low_rank and is_factorizable(conv, graph, dpu)]
    sensitivities, spectra = _measure(model, factorizable, images, seed, checkpoints)
    images = images[:_RECONSTRUCTION_IMAGES]

    channels = trace_channels(graph, passes_channels)
    rankings = ranker(graph, channels, channel_groups(graph, channels), sensitivities, images)
    planner = CutPlanner(graph, factorizable, dpu)
    own = [PrunableGroup(ranking.errors, channels.occurrences(ranking.ids[0])) for ranking in rankings]
    narrow = [PrunableGroup(spectra[conv.name].errors[::-1], {narrow_name(conv): 1}) for conv in factorizable]
    removed_counts = planner.cut(own + narrow, share)

    is_kept = np.ones(channels.count, bool)
    for ranking, count in zip(rankings, removed_counts[: len(own)], strict=True):
        is_kept[ranking.ids[:count]] = False
    kept = {name: np.flatnonzero(is_kept[ids]) for name, ids in channels.ids.items()}
    halves = {}
    for conv, rank in planner.factorizations():
        halves[conv.name] = factorize(conv, spectra[conv.name], rank)
        kept[narrow_name(conv)] = np.arange(rank)
        sensitivities[narrow_name(conv)] = sensitivities[conv.name]  # only its pixels are read, and those are the same

    teacher, _ = apply_rewrite(graph, lambda layer, _: list(halves.get(layer.name, ())))
    student = teacher.replacing(_with_kept_channels(layer, kept) for layer in teacher.weighted)
    maps = {name: ChannelMap.selecting(indices) for name, indices in kept.items()}
    reconstruction = LayerwiseReconstruction(teacher, FloatStudent(student), maps, sensitivities, lambda _: _DAMPING)
    pruned = reconstruction.run(images, seed, checkpoints.within("reconstruction"))
    saved = 1 - total_cycles(pruned, dpu) / total_cycles(graph, dpu)
    return model.with_graph(
        pruned,
        f"Pruned {np.sum(~is_kept)} channels and factored {len(halves)} convolution(s) in two, "
        f"which saves {saved:.1%} of the DPU's cycles.",
    )


def _measure(
    model: Model, factorizable: list[Conv], images: np.ndarray, seed: int, checkpoints: Checkpoints
) -> tuple[Sensitivities, dict[str, Spectrum]]:
    """The sensitivities of all tensors and the spectra of the `factorizable` convolutions, from the same passes."""
    graph = model.graph
    names = [conv.name for conv in factorizable]

    def measure() -> Arrays:
        """Run the images with objectness lifted, and return both observers' totals."""
        observers = [spectrum_observer(graph, names, len(images), seed)] if names else []
        observers.append(sensitivity_observer(graph, min(len(images), _RECONSTRUCTION_IMAGES)))
        return observe(_with_lifted_objectness(model), images, seed, *observers)

    totals = checkpoints.remember("sensitivities and spectra", measure)
    return read_sensitivities(graph, totals), {name: read_spectrum(name, totals) for name in names}


def _with_lifted_objectness(model: Model) -> Model:
    """The model with the logits raised that tell whether a cell has a box, so that near misses count like boxes.

    They stand in for the objects that a few images do not show.
    """
    lifted = []
    for index, head in enumerate(model.heads):
        output, channels = model.description.channels(index, head.confidence_role)
        conv = model.graph[model.graph.outputs[output]]
        if isinstance(conv, Conv):
            bias = conv.bias_or_zeros.copy()
            bias[channels] += _OBJECTNESS_LIFT
            lifted.append(replace(conv, bias=bias))
    return model.with_graph(model.graph.replacing(lifted))


def _with_kept_channels(layer: Weighted, kept: dict[str, np.ndarray]) -> Weighted:
    """The layer reading and making only the channels that `kept` lists for its input and for its result."""
    if isinstance(layer, Conv):
        layer = layer.take_inputs(kept[layer.inputs[0]])
    return layer.take_outputs(kept[layer.name])
