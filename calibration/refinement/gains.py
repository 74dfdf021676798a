"""Step: give each tensor a gain in [1, 2), so that it fills its power-of-two range. That wins up to one bit.

A gain also multiplies the weights that make the tensor and divides those that read it, so the gains are chosen
together, by coordinate descent on the expected error. Tensors with no weights between them form a region, which has
one gain.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yolo2dpu.calibration.channels import is_identity
from yolo2dpu.calibration.positions import tied_tensors
from yolo2dpu.calibration.refinement.expected_error import ExpectedError, activation_error, bias_error, weights_error
from yolo2dpu.calibration.refinement.rescaling import rescale, scalable_channels
from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.network.graph import Conv, Graph, Weighted

_LEVELS = 24
_GAINS = 2.0 ** (np.arange(_LEVELS) / _LEVELS)  # for each level
_SWEEPS = 8


class _Link(NamedTuple):
    """A layer whose weights lead from one region to another, and so get the ratio of their gains."""

    source: int
    target: int
    errors: np.ndarray  # of the weights, by the target's level less the source's


def fill_ranges(state: RefinementState) -> RefinementState:
    """Multiply each region of tensors by the gain that leaves the least expected error."""
    channels = scalable_channels(state.graph)
    regions = _regions(state.graph)
    ids = [np.concatenate([channels.ids[name] for name in names]) for names in regions]
    free = [region for region in range(len(regions)) if not channels.pinned[ids[region]].any()]
    own_errors, links = _error_tables(state, regions)
    levels = _coordinate_descent(own_errors, links, free)
    scales = np.ones(channels.count)
    for region in free:
        scales[ids[region]] = _GAINS[levels[region]]
    return rescale(state, channels, scales)


def _regions(graph: Graph) -> list[list[str]]:
    """Group the tensors that have no weights between them. Attention's result scales with its values alone."""
    on_values = [replace(layer, inputs=layer.inputs[-1:]) for layer in graph.attentions]
    return graph.replacing(on_values).linked_by(lambda layer: not isinstance(layer, Weighted) or is_identity(layer))


def _error_tables(state: RefinementState, regions: list[list[str]]) -> tuple[np.ndarray, list[_Link]]:
    """The errors of each region's activations and biases, as [regions, levels], and those of the weights between."""
    region_of = {name: region for region, names in enumerate(regions) for name in names}
    own_errors = np.zeros((len(regions), _LEVELS))
    links = []
    for group in tied_tensors(state.graph):
        own_errors[region_of[group[0]]] += _by_level(activation_error(state.sensitivities_of(group)))
    for layer in state.graph.weighted:
        source = region_of[layer.inputs[0]]
        target = region_of[layer.name]
        if isinstance(layer, Conv):
            own_errors[target] += _by_level(bias_error(state, layer))
        if source != target:
            links.append(_Link(source, target, _by_level(weights_error(state, layer))))
    return own_errors, links


def _by_level(error: ExpectedError) -> np.ndarray:
    """A tensor's expected error at each level of gain, with the best position for that gain."""
    return np.array([error.least_error(gain) for gain in _GAINS])


def _coordinate_descent(own_errors: np.ndarray, links: list[_Link], free: list[int]) -> np.ndarray:
    """Each region's level: the `free` ones take turns to choose their best, given the others'. The rest stay at 0."""
    levels = np.zeros(len(own_errors), int)
    levels[free] = own_errors[free].argmin(axis=1)
    candidates = np.arange(_LEVELS)
    for _ in range(_SWEEPS):
        for region in free:
            errors = own_errors[region].copy()
            for link in links:  # levels wrap around, since a factor of 2 only moves the position
                if link.target == region:
                    errors += link.errors[(candidates - levels[link.source]) % _LEVELS]
                elif link.source == region:
                    errors += link.errors[(levels[link.target] - candidates) % _LEVELS]
            levels[region] = errors.argmin()
    return levels
