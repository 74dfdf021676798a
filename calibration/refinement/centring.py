"""Step: centre the input of each piecewise-linear activation, so that none of its 8 bits are spent below the pieces.

The activation is zero below its first breakpoint, so clipping there loses nothing, and a bias moves values for free.
"""

from dataclasses import replace

import numpy as np

from yolo2dpu.calibration.refinement.expected_error import channel_ranges, headroom
from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.calibration.sensitivity.tensors import TensorSensitivity
from yolo2dpu.network.graph import Conv, Layer

_LEAST_TOP = 1.0


def centre_piecewise_inputs(state: RefinementState) -> RefinementState:
    """Move each channel and its breakpoints so that zero lies midway between its first breakpoint and its top."""
    changed: list[Layer] = []
    sensitivities = dict(state.sensitivities)
    smooth = dict(state.smooth)
    for layer in state.graph.piecewise:
        conv = state.graph[layer.inputs[0]]
        assert isinstance(conv, Conv)
        bottom = layer.breakpoints[0]
        top = np.maximum(channel_ranges(sensitivities[layer.name]), _LEAST_TOP)
        middle = ((top + bottom) / 2).astype(np.float32)
        changed.append(replace(conv, bias=conv.bias_or_zeros - middle))
        changed.append(replace(layer, breakpoints=layer.breakpoints - middle))
        sensitivities[conv.name] = _concentrated_at(sensitivities[conv.name], (top - bottom) / 2)
        if layer.name in smooth:
            smooth[layer.name] = smooth[layer.name].lowered(middle)
    return replace(state.with_layers(changed, sensitivities), smooth=smooth)


def _concentrated_at(sensitivity: TensorSensitivity, ranges: np.ndarray) -> TensorSensitivity:
    """Put all of each channel's sensitivity at the end of its range, so that no later step clips within that range."""
    magnitudes = ranges[:, None] / headroom(sensitivity)
    return replace(sensitivity, magnitudes=magnitudes, by_magnitude=sensitivity.by_channel[:, None])
