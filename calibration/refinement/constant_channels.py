"""Adding channels that are 0 everywhere and that nothing reads, for zero_points.py to give a constant value."""

from dataclasses import replace

import numpy as np

from yolo2dpu.calibration.channels import Channels
from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.calibration.sensitivity.tensors import TensorSensitivity
from yolo2dpu.network.graph import Conv, Layer

# Later steps divide by magnitudes and sensitivities, so a new channel has these shares of its neighbour's.
_MAGNITUDE_SHARE = 1e-6
_SENSITIVITY_SHARE = 0.1


def with_constant_channels(state: RefinementState, channels: Channels, counts: np.ndarray) -> RefinementState:
    """The state in which each channel is followed by as many zero channels as `counts` has for its id."""
    taken = {name: np.arange(len(ids)).repeat(1 + counts[ids]) for name, ids in channels.ids.items()}
    is_old = {name: np.diff(indices, prepend=-1) > 0 for name, indices in taken.items()}
    changed: list[Layer] = []
    for layer in state.graph.weighted:
        (source,) = layer.inputs
        made = is_old[layer.name]
        if made.all() and is_old[source].all():
            continue
        layer = layer.take_outputs(taken[layer.name])
        if isinstance(layer, Conv):
            layer = layer.take_inputs(taken[source])
            weights = layer.weights * is_old[source][:, None] * made
            changed.append(replace(layer, weights=weights, bias=None if layer.bias is None else layer.bias * made))
        else:
            changed.append(replace(layer, breakpoints=layer.breakpoints * made, slopes=layer.slopes * made))
    sensitivities = {
        name: _with_negligible(each.take(taken[name]), ~is_old[name]) for name, each in state.sensitivities.items()
    }
    maps = {name: each.take(taken[name]).scaled(is_old[name]) for name, each in state.maps.items()}
    return state.with_layers(changed, sensitivities, maps)


def _with_negligible(sensitivity: TensorSensitivity, is_new: np.ndarray) -> TensorSensitivity:
    """The sensitivity in which the new channels have small values and matter little."""
    sizes = np.where(is_new, _MAGNITUDE_SHARE, 1)
    shares = np.where(is_new, _SENSITIVITY_SHARE, 1)
    return replace(
        sensitivity,
        magnitudes=sensitivity.magnitudes * sizes[:, None],
        mean_square=sensitivity.mean_square * sizes**2,
        by_magnitude=sensitivity.by_magnitude * shares[:, None],
        pre_activation=sensitivity.pre_activation * shares,
        offset=sensitivity.offset * shares,
    )
