"""Step: give each tensor a gain in [1, 2), so that it fills its power-of-two range. That is up to a bit.

A gain also multiplies the weights that make the tensor and divides those that read it, so the gains are
chosen together, by coordinate descent on the expected error.
"""

import numpy as np

from yolo2dpu.calibration.channels import is_identity
from yolo2dpu.calibration.positions import tied_tensors
from yolo2dpu.calibration.refinement.expected_error import ErrorCurve, activation_curve, bias_curve, weights_curve
from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.network.graph import Conv, Weighted

_LEVELS = 24
_GAINS = 2.0 ** (np.arange(_LEVELS) / _LEVELS)
_SWEEPS = 8


def fill_ranges(state: RefinementState) -> RefinementState:
    graph, channels = state.graph, state.channels
    families = graph.linked_by(lambda layer: not isinstance(layer, Weighted) or is_identity(layer))
    family_of = {name: index for index, names in enumerate(families) for name in names}
    own = np.zeros((len(families), _LEVELS))
    between = []
    for group in tied_tensors(graph):
        own[family_of[group[0]]] += _table(
            activation_curve([state.survey[name] for name in group if name in state.survey])
        )
    for layer in graph.weighted:
        source = family_of[layer.inputs[0]]
        target = family_of[layer.name]
        if isinstance(layer, Conv):
            own[target] += _table(bias_curve(state, layer))
        if source != target:
            between.append((source, target, _table(weights_curve(state, layer))))
    ids = [np.concatenate([channels.ids[name] for name in names]) for names in families]
    free = [family for family in range(len(families)) if not channels.pinned[ids[family]].any()]
    levels, choices = np.zeros(len(families), int), np.arange(_LEVELS)
    levels[free] = own[free].argmin(axis=1)
    for family in free * _SWEEPS:
        errors = own[family].copy()
        for source, target, table in between:  # a negative index wraps, and so does a gain
            if target == family:
                errors += table[choices - levels[source]]
            elif source == family:
                errors += table[levels[target] - choices]
        levels[family] = errors.argmin()
    scales = np.ones(channels.count)
    for family in free:
        scales[ids[family]] = _GAINS[levels[family]]
    return state.rescaled(scales)


def _table(curve: ErrorCurve) -> np.ndarray:
    return np.array([curve.best(gain)[1] for gain in _GAINS])
