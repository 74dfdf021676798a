from dataclasses import replace

import pytest

from support import exports
from support.models import pictures
from yolo2dpu.board.model.description import BOX, CLASSES
from yolo2dpu.calibration.min_diffs import calibrate
from yolo2dpu.calibration.positions import apply_rules
from yolo2dpu.calibration.refinement import refine
from yolo2dpu.calibration.refinement.heads import place_heads
from yolo2dpu.calibration.refinement.state import measure
from yolo2dpu.network.formats.model_files import identify
from yolo2dpu.network.formats.reading import read_model
from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations


def outputs_with_role(model, role):
    return [model.graph.outputs[model.description.fields(head)[role].output] for head in range(len(model.heads))]


@pytest.mark.parametrize("export", [exports.yolov8, exports.yolox])
def test_a_heads_box_and_class_outputs_get_positions_of_their_own(export, tmp_path):
    model = with_piecewise_activations(read_model(identify(export(tmp_path / "model.onnx"))))
    boxes = outputs_with_role(model, BOX)
    classes = outputs_with_role(model, CLASSES)
    # Box logits that are far smaller than the class logits, and both at one position to begin with.
    convs = [model.graph[name] for name in boxes]
    smaller = [replace(conv, weights=conv.weights / 16, bias=conv.bias / 16) for conv in convs]
    model = model.with_graph(model.graph.replacing(smaller))
    images = pictures(12, model.graph.input.shape)
    found = calibrate(model.graph, [images])
    shared = apply_rules(model.graph, replace(found, outputs=found.outputs | dict.fromkeys(model.graph.outputs, 2)))

    graph = refine(model, shared, images, steps=[measure, place_heads]).graph

    for box_output, class_output in zip(boxes, classes, strict=True):
        assert graph.position(box_output) > graph.position(class_output)
