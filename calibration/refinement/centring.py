"""Step: centre the input of each piecewise-linear activation, so that none of its 8 bits are spent below the pieces.

The activation is flat below its first breakpoint, so clipping there loses nothing, and a bias moves values for free.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from yolo2dpu.calibration.refinement.expected_error import channel_tops, concentrated_at
from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.network.graph import Conv, Layer


def centre_piecewise_inputs(state: RefinementState) -> RefinementState:
    """Move each channel and its breakpoints so that zero lies midway between its first breakpoint and its top."""
    sensitivities = dict(state.sensitivities)
    shifts = {}
    for layer in state.graph.piecewise:
        (source,) = layer.inputs
        bottom = layer.breakpoints[0]
        top = channel_tops(sensitivities[layer.name])
        shifts[layer.name] = -(top + bottom) / 2
        sensitivities[source] = concentrated_at(sensitivities[source], (top - bottom) / 2)
    return shift_piecewise_inputs(replace(state, sensitivities=sensitivities), shifts)


def shift_piecewise_inputs(state: RefinementState, shifts: Mapping[str, np.ndarray]) -> RefinementState:
    """Raise the input of each named activation by its `shifts`, and its breakpoints with it."""
    changed: list[Layer] = []
    maps = dict(state.maps)
    for layer in state.graph.piecewise:
        conv = state.graph[layer.inputs[0]]
        assert isinstance(conv, Conv)
        shift = shifts[layer.name].astype(np.float32)
        changed.append(replace(conv, bias=conv.bias_or_zeros + shift))
        changed.append(replace(layer, breakpoints=layer.breakpoints + shift))
        maps[conv.name] = maps[conv.name].shifted(shift)
    return state.with_layers(changed, state.sensitivities, maps)
