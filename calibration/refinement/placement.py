"""Step: give every tensor the position with the least expected error at the heads."""

from dataclasses import replace

from yolo2dpu.calibration.min_diffs import position_of, slopes_position
from yolo2dpu.calibration.positions import Positions, apply_rules, tied_tensors
from yolo2dpu.calibration.refinement.expected_error import activation_curve, bias_curve, weights_curve
from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.network.arithmetic import as_float, non_overflow_position


def place_tensors(state: RefinementState) -> RefinementState:
    graph = state.graph
    outputs: dict[str, int] = {}
    for group in tied_tensors(graph):
        if [name for name in group if name in state.survey] == [graph.input.name]:
            # The input's range is known, so it needs no headroom: 0..1 gets position 7.
            position = position_of(as_float(state.images[:8]), "min-diffs")
        else:
            position, _ = activation_curve([state.survey[name] for name in group if name in state.survey]).best()
        outputs |= dict.fromkeys(group, position)
    weights = {conv.name: weights_curve(state, conv).best()[0] for conv in graph.convs}
    # Identities and slopes are not refitted, so they must not be clipped.
    weights |= {conv.name: non_overflow_position(0, 1) for conv in graph.convs if conv.is_identity}
    weights |= {layer.name: slopes_position(layer) for layer in graph.piecewise}
    biases = {conv.name: bias_curve(state, conv).best()[0] for conv in graph.convs if conv.bias is not None}
    return replace(state, positions=apply_rules(graph, Positions(outputs, weights, biases)))
