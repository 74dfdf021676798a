"""Step: give every tensor the position with the least expected head error."""

from dataclasses import replace

from yolo2dpu.calibration.min_diffs import position_of, slopes_position
from yolo2dpu.calibration.positions import Positions, apply_rules, tied_tensors
from yolo2dpu.calibration.refinement.expected_error import activation_error, bias_error, weights_error
from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.network.arithmetic import as_float, non_overflow_position
from yolo2dpu.network.graph import PiecewiseLinear, Weighted

_IMAGES_FOR_INPUT = 8


def place_tensors(state: RefinementState) -> RefinementState:
    """Choose the position of every activation, of every layer's weights and of every bias, under the DPU's rules."""
    graph = state.graph
    outputs: dict[str, int] = {}
    for group in tied_tensors(graph):
        outputs |= dict.fromkeys(group, _activation_position(state, group))
    weights = {layer.name: _weights_position(state, layer) for layer in graph.weighted}
    biases = {conv.name: bias_error(state, conv).best_position() for conv in graph.convs if conv.bias is not None}
    return replace(state, positions=apply_rules(graph, Positions(outputs, weights, biases)))


def _activation_position(state: RefinementState, tied: list[str]) -> int:
    """The best position for a group of `tied` tensors."""
    rounded = [name for name in tied if name in state.sensitivities]
    if rounded == [state.graph.input.name]:
        # The input's range is known, so it needs no headroom: 0..1 gets position 7.
        return position_of(as_float(state.context.images[:_IMAGES_FOR_INPUT]), "min-diffs")
    return activation_error(state.sensitivities_of(tied)).best_position()


def _weights_position(state: RefinementState, layer: Weighted) -> int:
    """The best position for a layer's weights. Slopes and identities are not reconstructed, so must not clip."""
    if isinstance(layer, PiecewiseLinear):
        return slopes_position(layer)
    if layer.is_identity:
        return non_overflow_position(0, 1)
    return weights_error(state, layer).best_position()
