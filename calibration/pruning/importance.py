"""The order in which to give up a group's channels, and what each loss costs the detections.

A channel's cost is what is at stake in it, times the part of it that the refit cannot rebuild from the
channels that stay. Removing one makes its look-alikes dearer, so they are ranked one at a time.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import dger

from yolo2dpu.calibration.channels import Channels, passes_channels
from yolo2dpu.calibration.sensitivity.moments import PIXELS_PER_IMAGE, mean_and_covariance, moments_of
from yolo2dpu.calibration.sensitivity.tensors import Sensitivities
from yolo2dpu.common.console import track_each
from yolo2dpu.common.machine import slices
from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.network.differentiable import FloatLayers, Tensor
from yolo2dpu.network.graph import Conv, Graph, Layer, only_moves_values
from yolo2dpu.network.lazy_tensorflow import tf


@dataclass(frozen=True, eq=False)
class Ranking:
    ids: np.ndarray  # the first to go comes first
    errors: np.ndarray


def rank_by_detections(
    graph: Graph, channels: Channels, groups: list[np.ndarray], survey: Sensitivities, images: np.ndarray
) -> list[Ranking]:
    mixed = [name for name in survey if _is_mixed_next(graph, name)]
    covariances = _covariances(graph, mixed, survey, images)
    rankings = []
    for group in groups:
        stakes, inverses = [], []
        for name in mixed:
            present, places = np.unique(channels.ids[name], return_index=True)
            if group[0] in present:
                places = places[np.searchsorted(present, group)]
                covariance = covariances[name][np.ix_(places, places)]
                variances = np.diag(covariance) + 1e-6 * covariance.trace() / len(group) + 1e-20
                correlation = covariance / np.sqrt(np.outer(variances, variances))
                inverses.append(np.asfortranarray(np.linalg.inv(correlation + 0.01 * np.eye(len(group)))))
                findings = survey[name]  # a lost channel errs partly all over at once, and partly like noise
                stakes.append(findings.loss_stakes[places] + findings.noise_stakes[places] * variances)
        rankings.append(_eliminate(group, stakes, inverses))
    return rankings


def _is_mixed_next(graph: Graph, name: str) -> bool:
    """Whether a convolution that mixes channels reads this tensor, and so can make up for a lost one."""
    return any(
        (isinstance(layer, Conv) and not passes_channels(layer))
        or (only_moves_values(layer) and _is_mixed_next(graph, layer.name))
        for layer in graph.consumers[name]
    )


def _covariances(graph: Graph, names: list[str], survey: Sensitivities, images: np.ndarray) -> dict[str, np.ndarray]:
    """Between each tensor's channels, over the pixels that matter."""
    floats = FloatLayers.with_constants(graph.layers)
    random = np.random.default_rng(0)
    moments = {name: np.zeros((graph.shapes[name].channels + 1,) * 2) for name in names}
    for part in track_each(slices(len(images), 2), "comparing channels"):

        def step(layer: Layer, sources: list[Tensor], part: slice = part) -> Tensor:
            result = floats.run(layer, sources)
            if layer.name in moments:
                masses = np.sqrt(survey[layer.name].pixels[part].ravel())
                drawn = random.choice(len(masses), min(len(masses), 2 * PIXELS_PER_IMAGE), replace=False)
                rows = np.asarray(result).reshape(len(masses), -1)[drawn]
                moments[layer.name] += moments_of(rows, masses[drawn] + 1e-12)
            return result

        with tf.device("CPU"):
            graph.walk(step, as_float(images[part]))
    return {name: mean_and_covariance(total)[1] for name, total in moments.items()}


def _eliminate(group: np.ndarray, stakes: list[np.ndarray], inverses: list[np.ndarray]) -> Ranking:
    """The inverse correlation's diagonal is one over the share of a channel that the others do not explain."""
    order, errors = [], []
    removed = np.zeros(len(group))
    for _ in group:
        costs = sum(
            (stake / np.maximum(inverse.diagonal(), 1e-9) for stake, inverse in zip(stakes, inverses, strict=True)),
            removed,
        )
        cheapest = int(costs.argmin())
        order.append(cheapest)
        errors.append(costs[cheapest])
        removed[cheapest] = np.inf
        for stake, inverse in zip(stakes, inverses, strict=True):
            column = inverse[:, cheapest].copy()
            stake += stake[cheapest] * (column / column[cheapest]) ** 2  # they now stand in for it
            dger(-1 / column[cheapest], column, column, a=inverse, overwrite_a=True)
    return Ranking(group[order], np.array(errors))
