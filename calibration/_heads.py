"""Step: give each head the position that changes its detections least, by trying them.

Min-diffs spends a head's range on very negative background logits, which the sigmoid flattens anyway.
"""

from dataclasses import replace

from yolo2dpu.calibration._draft import Draft
from yolo2dpu.calibration._head_error import head_error
from yolo2dpu.calibration._min_diffs import position_of
from yolo2dpu.calibration._positions import apply_rules
from yolo2dpu.network._arithmetic import round_activations
from yolo2dpu.network._float import run_eagerly
from yolo2dpu.network._simulator import Fixed

_IMAGES = 24


def place_heads(draft: Draft) -> Draft:
    outputs = dict(draft.positions.outputs)
    for index, head in enumerate(run_eagerly(draft.graph, draft.images[:_IMAGES])):
        first = position_of(head, "non-overflow")
        errors = {
            position: float(
                head_error(draft.model, index, Fixed(round_activations(head, position), position).real(), head)
            )
            for position in range(first, first + 6)
        }
        outputs[draft.graph.outputs[index]] = min(errors, key=errors.__getitem__)
    return replace(draft, positions=apply_rules(draft.graph, replace(draft.positions, outputs=outputs), cautious=True))
