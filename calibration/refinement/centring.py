"""Step: move the input of each curve so that its 8 bits run from the first knee to the channel's own top.

The curve is flat below that knee, so nothing is lost there, and a bias moves the values for free.
"""

from dataclasses import replace

import numpy as np

from yolo2dpu.calibration.refinement.expected_error import channel_ranges, headroom
from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.calibration.sensitivity.tensors import TensorSensitivity
from yolo2dpu.network.graph import Conv, Layer

_LEAST_TOP = 1.0


def centre_piecewise_inputs(state: RefinementState) -> RefinementState:
    changed: list[Layer] = []
    survey = dict(state.survey)
    for layer in state.graph.piecewise:
        conv = state.graph[layer.inputs[0]]
        assert isinstance(conv, Conv)
        bottom = layer.breakpoints[0]
        top = np.maximum(channel_ranges(survey[layer.name]), _LEAST_TOP)
        middle = ((top + bottom) / 2).astype(np.float32)
        changed.append(replace(conv, bias=conv.bias_or_zeros - middle))
        changed.append(replace(layer, breakpoints=layer.breakpoints - middle))
        survey[conv.name] = _reaching(survey[conv.name], (top - bottom) / 2)
    return replace(state, model=state.model.with_graph(state.graph.replacing(changed)), survey=survey)


def _reaching(findings: TensorSensitivity, ranges: np.ndarray) -> TensorSensitivity:
    """With all that is at stake at the ends of `ranges`, so that no later step clips them."""
    magnitudes = ranges[:, None] / headroom(findings)
    return replace(findings, magnitudes=magnitudes, stakes=findings.noise_stakes[:, None])
