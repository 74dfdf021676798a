"""Step: give each head the position that changes its detections least, by trying them.

Min-diffs spends a head's range on very negative background logits, which the sigmoid flattens anyway.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logit

from yolo2dpu.board.model.decoder import EVALUATION_SCORE
from yolo2dpu.calibration.min_diffs import position_of
from yolo2dpu.calibration.positions import apply_rules
from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.calibration.sensitivity.head_error import head_error
from yolo2dpu.network.arithmetic import round_activations
from yolo2dpu.network.model import Model
from yolo2dpu.network.runner import runner
from yolo2dpu.network.simulator import Fixed

_IMAGES = 24


def place_heads(state: RefinementState) -> RefinementState:
    outputs = dict(state.positions.outputs)
    for index, head in enumerate(runner(state.graph)(state.images[:_IMAGES])):
        first, reference, errors = position_of(head, "non-overflow"), _floored(state.model, index, head), {}
        for position in range(first, first + 6):
            rounded = _floored(state.model, index, Fixed(round_activations(head, position), position).real())
            errors[position] = float(head_error(state.model, index, rounded, reference))
        outputs[state.graph.outputs[index]] = min(errors, key=errors.__getitem__)
    positions = replace(state.positions, outputs=outputs)
    return replace(state, positions=apply_rules(state.graph, positions))


def _floored(model: Model, index: int, head: np.ndarray) -> np.ndarray:
    """Scores too low ever to be reported are all alike. Thousands of them would otherwise outvote the boxes."""
    if not model.heads:
        return head
    is_box = np.isin(np.arange(head.shape[-1]), model.box_channels(index))
    return np.where(is_box, head, np.maximum(head, np.float32(logit(EVALUATION_SCORE))))
