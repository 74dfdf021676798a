"""Step: give each output the position that changes its detections least, by trying them.

Min-diffs spends a head's range on very negative background logits, which the sigmoid flattens anyway.
"""

from dataclasses import replace

from yolo2dpu.calibration.min_diffs import position_of
from yolo2dpu.calibration.positions import apply_rules
from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.calibration.sensitivity.head_error import features, floor_scores, output_groups, squared_distance
from yolo2dpu.network.arithmetic import round_activations
from yolo2dpu.network.runner import runner
from yolo2dpu.network.simulator import Fixed

_IMAGES = 24
_CANDIDATES = 6  # positions, from the finest that clips nothing


def place_heads(state: RefinementState) -> RefinementState:
    """Choose each output's position: the one at which rounding it alone changes its head's detections least."""
    model = state.model
    exact = runner(state.graph)(state.context.images[:_IMAGES])
    references = [floor_scores(model, index, values) for index, values in enumerate(exact)]
    chosen = dict(state.positions.outputs)
    for head, indices in enumerate(output_groups(model)):
        wanted = features(model, head, references, references)
        for index in indices:
            first = position_of(exact[index], "non-overflow")
            errors = {}
            for position in range(first, first + _CANDIDATES):
                rounded = Fixed(round_activations(exact[index], position), position).real()
                outputs = [*references[:index], floor_scores(model, index, rounded), *references[index + 1 :]]
                errors[position] = float(squared_distance(features(model, head, outputs, references), wanted))
            chosen[state.graph.outputs[index]] = min(errors, key=errors.__getitem__)
    positions = replace(state.positions, outputs=chosen)
    return replace(state, positions=apply_rules(state.graph, positions))
