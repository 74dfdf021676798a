"""The order in which to remove a group's channels, and the head error that each removal causes.

A channel costs the error of losing it, times the share of it that reconstruction cannot rebuild from the channels
that stay. Removing one makes those like it dearer, so they are ranked one at a time, as weights are in Optimal Brain
Surgeon (Hassibi and Stork, 1993).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dger

from yolo2dpu.calibration.channels import Channels, passes_channels
from yolo2dpu.calibration.pruning.moments import PIXELS_PER_IMAGE, mean_and_covariance, moments_of
from yolo2dpu.calibration.sensitivity.tensors import Sensitivities, TensorSensitivity
from yolo2dpu.common.console import track_each
from yolo2dpu.common.machine import parallel_results, slices
from yolo2dpu.network.graph import Conv, Graph, only_moves_values
from yolo2dpu.network.runner import IMAGES_AT_ONCE, tensors_runner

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
    tensors = [name for name in sensitivities if name != graph.input.name and _is_mixed_next(graph, name)]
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
    run = tensors_runner(graph, tensors)

    def image_moments(image: int) -> list[np.ndarray]:
        """The moments of some of each tensor's pixels in one image."""
        random = np.random.default_rng(image)
        moments = []
        for name, values in zip(tensors, run(images[image]), strict=True):
            weights = np.sqrt(sensitivities[name].by_pixel[image].ravel())
            drawn = random.choice(len(weights), min(len(weights), PIXELS_PER_IMAGE), replace=False)
            moments.append(moments_of(values.reshape(len(weights), -1)[drawn], weights[drawn] + 1e-12))
        return moments

    totals = [np.zeros((graph.shapes[name].channels + 1,) * 2) for name in tensors]
    for part in track_each(slices(len(images), IMAGES_AT_ONCE), "comparing channels"):
        for moments in parallel_results(image_moments, range(part.start, part.stop)):
            for total, own in zip(totals, moments, strict=True):
                total += own
    return {name: mean_and_covariance(total)[1] for name, total in zip(tensors, totals, strict=True)}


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
