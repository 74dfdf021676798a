"""Step: give each output the position that changes its detections least, by trying them.

Min-diffs spends a head's range on very negative background logits, which the sigmoid flattens anyway.
"""

from dataclasses import replace

import numpy as np

from yolo2dpu.calibration.min_diffs import position_of
from yolo2dpu.calibration.positions import apply_rules
from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.calibration.sensitivity.head_error import features, floor_scores, output_groups, squared_distance
from yolo2dpu.network.simulator import Fixed
from yolo2dpu.network.sums import Sums

_CANDIDATES = 6  # positions, from the finest that clips nothing
_GIVE_UP_AT = 4  # times the least error so far. Finer positions would only clip more


def place_heads(state: RefinementState) -> RefinementState:
    """Choose each output's position: the one at which rounding it alone changes the detections least."""
    model = state.model
    exact = state.teacher_outputs
    targets = [floor_scores(model, index, values) for index, values in enumerate(exact)]
    groups = output_groups(model)
    wanted = [features(model, head, targets, exact) for head in range(len(groups))]

    def error(index: int, position: int) -> float:
        """The error of rounding one output, in every head that depends on it, as all do on prototypes."""
        rounded = Fixed(np.empty(exact[index].shape, np.int8), position)
        Sums(exact[index]).rounded(position, rounded.integers)
        outputs = [*targets[:index], floor_scores(model, index, rounded.real()), *targets[index + 1 :]]
        heads = [head for head, indices in enumerate(groups) if index in indices]
        return sum(float(squared_distance(features(model, head, outputs, exact), wanted[head])) for head in heads)

    def best_position(index: int) -> int:
        """Try one output's positions from the coarsest on, and return the best."""
        first = position_of(exact[index], "non-overflow")
        errors: list[float] = []
        for position in range(first, first + _CANDIDATES):
            errors.append(error(index, position))
            if errors[-1] > _GIVE_UP_AT * min(errors):
                break
        return first + int(np.argmin(errors))

    chosen = {name: best_position(index) for index, name in enumerate(state.graph.outputs)}
    positions = replace(state.positions, outputs=state.positions.outputs | chosen)
    return replace(state, positions=apply_rules(state.graph, positions))
