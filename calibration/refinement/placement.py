"""Step: give every tensor the position with the least expected head error."""

import math
from dataclasses import replace

import numpy as np

from yolo2dpu.calibration.min_diffs import position_of, slopes_position
from yolo2dpu.calibration.positions import Positions, apply_rules, tied_tensors
from yolo2dpu.calibration.refinement.centring import shift_piecewise_inputs
from yolo2dpu.calibration.refinement.expected_error import activation_error, bias_error, weights_error
from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.calibration.refinement.zero_points import round_zero_points
from yolo2dpu.network.arithmetic import LOWEST, PIECE_SUM_BIAS_SHIFT, as_float, non_overflow_position
from yolo2dpu.network.graph import PiecewiseLinear, Weighted

_IMAGES_FOR_INPUT = 8


def place_tensors(state: RefinementState) -> RefinementState:
    """Choose the position of every activation, of every layer's weights and of every bias, under the DPU's rules."""
    outputs: dict[str, int] = {}
    for group in tied_tensors(state.graph):
        outputs |= dict.fromkeys(group, _activation_position(state, group))
    state = _with_first_breakpoints_lowest(state, outputs)
    graph = state.graph
    weights = {layer.name: _weights_position(state, layer, outputs) for layer in graph.weighted}
    biases = {conv.name: bias_error(state, conv).best_position() for conv in graph.convs if conv.bias is not None}
    return round_zero_points(replace(state, positions=apply_rules(graph, Positions(outputs, weights, biases))))


def _activation_position(state: RefinementState, tied: list[str]) -> int:
    """The best position for a group of `tied` tensors."""
    rounded = [name for name in tied if name in state.sensitivities]
    if rounded == [state.graph.input.name]:
        # The input's range is known, so it needs no headroom: 0..1 gets position 7.
        return position_of(as_float(state.context.images[:_IMAGES_FOR_INPUT]), "min-diffs")
    return activation_error(state.sensitivities_of(tied)).best_position()


def _with_first_breakpoints_lowest(state: RefinementState, outputs: dict[str, int]) -> RefinementState:
    """Move each activation's input until its first breakpoint is at -128.

    All spare range is then at the top, and the first piece is the input itself, which saves the DPU a pass.
    """
    shifts = {
        layer.name: math.ldexp(LOWEST, -outputs[layer.inputs[0]]) - layer.breakpoints[0]
        for layer in state.graph.piecewise
    }
    return shift_piecewise_inputs(state, shifts)


def _weights_position(state: RefinementState, layer: Weighted, outputs: dict[str, int]) -> int:
    """The best position for a layer's weights. No least-squares solve follows for an identity, so it must not clip.

    Nor may an activation's slopes, or the bias of the sum of its pieces, which shares their position.
    """
    if isinstance(layer, PiecewiseLinear):
        sum_bias = layer.slopes[-1] + np.ldexp(layer.offsets_or_zeros, outputs[layer.inputs[0]] - PIECE_SUM_BIAS_SHIFT)
        return min(slopes_position(layer), position_of(sum_bias, "non-overflow"))
    if layer.is_identity:
        return non_overflow_position(0, 1)
    return weights_error(state, layer).best_position()
