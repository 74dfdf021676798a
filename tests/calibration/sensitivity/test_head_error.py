from dataclasses import replace

import pytest

from support import exports
from support.onnx_reading import IMAGE, read
from yolo2dpu.board.model.description import CLASSES
from yolo2dpu.calibration.sensitivity.head_error import HoldoutError


def with_class_logits(model, value):
    """The model with every class logit at `value`, whatever the image."""
    names = [model.graph.outputs[model.description.fields(head)[CLASSES].output] for head in range(len(model.heads))]
    convs = [model.graph[name] for name in names]
    changed = [replace(conv, weights=0 * conv.weights, bias=0 * conv.bias + value) for conv in convs]
    return model.with_graph(model.graph.replacing(changed))


@pytest.mark.parametrize(("clipped_at", "counts"), [(-8, False), (-4, True)])
def test_scores_count_only_if_they_could_be_reported(clipped_at, counts):
    model = with_class_logits(read(exports.yolov8("model.onnx")), -15)
    error = HoldoutError(model, IMAGE)(with_class_logits(model, clipped_at).graph)
    assert (error > 0) == counts


def test_the_boxes_of_the_background_count_for_nothing():
    model = with_class_logits(read(exports.yolov8("model.onnx")), -30)
    box = model.graph[model.graph.outputs[0]]
    moved = model.graph.replacing([replace(box, weights=-box.weights, bias=-box.bias)])
    assert HoldoutError(model, IMAGE)(moved) < 1e-9
