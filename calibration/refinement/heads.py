"""Step: give each output the position that changes its detections least, by trying them.

Min-diffs spends a head's range on very negative background logits, which the sigmoid flattens anyway.
"""

from dataclasses import replace
from itertools import product

import numpy as np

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
    """Choose each output's position: the one at which rounding it alone changes the detections least."""
    model = state.model
    exact = runner(state.context.teacher.graph)(state.context.images[:_IMAGES])
    targets = [floor_scores(model, index, values) for index, values in enumerate(exact)]
    errors = np.zeros((len(exact), _CANDIDATES))
    firsts = [position_of(values, "non-overflow") for values in exact]
    for head, indices in enumerate(output_groups(model)):  # prototypes are in every group, so their errors add up
        wanted = features(model, head, targets, exact)
        for index, finer in product(indices, range(_CANDIDATES)):
            position = firsts[index] + finer
            rounded = Fixed(round_activations(exact[index], position), position).real()
            outputs = [*targets[:index], floor_scores(model, index, rounded), *targets[index + 1 :]]
            errors[index, finer] += float(squared_distance(features(model, head, outputs, exact), wanted))
    chosen = dict(zip(state.graph.outputs, (firsts + errors.argmin(axis=1)).tolist(), strict=True))
    positions = replace(state.positions, outputs=state.positions.outputs | chosen)
    return replace(state, positions=apply_rules(state.graph, positions))
