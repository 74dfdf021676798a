"""The order in which to remove a group's channels, and the head error that each removal causes.

A channel costs the error of losing it, times the share of it that reconstruction cannot rebuild from the channels
that stay. Removing one makes those like it dearer, so they are ranked one at a time, as weights are in Optimal Brain
Surgeon (Hassibi and Stork, 1993).
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dger

from yolo2dpu.calibration.channels import Channels, passes_channels
from yolo2dpu.calibration.sensitivity.moments import PIXELS_PER_IMAGE, mean_and_covariance, moments_of
from yolo2dpu.calibration.sensitivity.tensors import Sensitivities, TensorSensitivity
from yolo2dpu.common.console import track_each
from yolo2dpu.common.machine import slices
from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.network.differentiable import FloatLayers, Tensor
from yolo2dpu.network.graph import Conv, Graph, Layer, only_moves_values
from yolo2dpu.network.lazy_tensorflow import tf

_IMAGES_AT_ONCE = 2
_LEAST_VARIANCE = 1e-6  # as a share of the group's mean
_RIDGE = 0.01  # on the correlations, so that no channel is taken to be wholly predictable


@dataclass(frozen=True, eq=False)
class Ranking:
    """A group's channels in the order in which to remove them."""

    ids: np.ndarray
    errors: np.ndarray  # from removing each, once those before it are gone


class _Redundancy(NamedTuple):
    """How much a group's channels matter in one tensor, and how well they predict one another there."""

    errors: np.ndarray  # from losing each channel with nothing to make up for it
    inverse_correlation: np.ndarray  # its diagonal is one over the share of a channel that the others cannot predict


def rank_by_detections(
    graph: Graph, channels: Channels, groups: list[np.ndarray], sensitivities: Sensitivities, images: np.ndarray
) -> list[Ranking]:
    """Rank the channels of each group by the head error that is left after reconstruction if they are removed."""
    tensors = [name for name in sensitivities if _is_mixed_next(graph, name)]
    covariances = _covariances(graph, tensors, sensitivities, images)
    rankings = []
    for group in groups:
        redundancies = []
        for name in tensors:
            present, first_places = np.unique(channels.ids[name], return_index=True)
            if group[0] in present:
                places = first_places[np.searchsorted(present, group)]
                redundancies.append(_redundancy(covariances[name], sensitivities[name], places))
        rankings.append(_rank_greedily(group, redundancies))
    return rankings


def _is_mixed_next(graph: Graph, name: str) -> bool:
    """Whether a convolution that mixes channels reads the tensor `name`, and so can make up for a lost one."""
    for reader in graph.consumers[name]:
        if isinstance(reader, Conv) and not passes_channels(reader):
            return True
        if only_moves_values(reader) and _is_mixed_next(graph, reader.name):
            return True
    return False


def _covariances(
    graph: Graph, tensors: list[str], sensitivities: Sensitivities, images: np.ndarray
) -> dict[str, np.ndarray]:
    """The covariance of each tensor's channels, over random pixels that are weighted by their sensitivity's root."""
    floats = FloatLayers.with_constants(graph.layers)
    random = np.random.default_rng(0)
    moments = {}
    for name in tensors:
        channels = graph.shapes[name].channels
        moments[name] = np.zeros((channels + 1, channels + 1))

    def step(part: slice, layer: Layer, sources: list[Tensor]) -> Tensor:
        """Run a layer on the images `part`, and add the moments of some of its pixels if they are wanted."""
        result = floats.run(layer, sources)
        if layer.name in moments:
            weights = np.sqrt(sensitivities[layer.name].by_pixel[part].ravel())
            drawn = random.choice(len(weights), min(len(weights), _IMAGES_AT_ONCE * PIXELS_PER_IMAGE), replace=False)
            rows = np.asarray(result).reshape(len(weights), -1)[drawn]
            moments[layer.name] += moments_of(rows, weights[drawn] + 1e-12)
        return result

    for part in track_each(slices(len(images), _IMAGES_AT_ONCE), "comparing channels"):
        with tf.device("CPU"):
            graph.walk(partial(step, part), as_float(images[part]))
    return {name: mean_and_covariance(total)[1] for name, total in moments.items()}


def _redundancy(covariance: np.ndarray, sensitivity: TensorSensitivity, places: np.ndarray) -> _Redundancy:
    """The redundancy of the channels at `places` of a tensor, from the whole tensor's covariance and sensitivity."""
    covariance = covariance[np.ix_(places, places)]
    variances = np.diag(covariance) + _LEAST_VARIANCE * covariance.trace() / len(places) + 1e-20
    correlation = covariance / np.sqrt(np.outer(variances, variances))
    inverse = np.linalg.inv(correlation + _RIDGE * np.eye(len(places)))
    # A lost channel errs partly all over at once, and partly like noise.
    errors = sensitivity.removal_error[places] + sensitivity.by_channel[places] * variances
    return _Redundancy(errors, np.asfortranarray(inverse))  # BLAS updates only that order in place


def _rank_greedily(group: np.ndarray, redundancies: list[_Redundancy]) -> Ranking:
    """Rank a group's channels by removing the cheapest again and again. This uses up the `redundancies`."""
    order = []
    errors = []
    is_removed = np.zeros(len(group), bool)
    for _ in group:
        costs = np.where(is_removed, np.inf, 0.0)
        for redundancy in redundancies:
            costs += redundancy.errors / np.maximum(redundancy.inverse_correlation.diagonal(), 1e-9)
        cheapest = int(costs.argmin())
        order.append(cheapest)
        errors.append(costs[cheapest])
        is_removed[cheapest] = True
        for redundancy in redundancies:
            _remove_channel(redundancy, cheapest)
    return Ranking(group[order], np.array(errors))


def _remove_channel(redundancy: _Redundancy, channel: int) -> None:
    """Update a redundancy in place for the loss of `channel`, whose error passes to the channels that predict it."""
    errors, inverse = redundancy
    column = inverse[:, channel].copy()
    errors += errors[channel] * (column / column[channel]) ** 2
    dger(-1 / column[channel], column, column, a=inverse, overwrite_a=True)  # inverse -= outer / column[channel]
