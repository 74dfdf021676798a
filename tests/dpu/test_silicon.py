"""What a real B1152 logged for YOLOv3-tiny, out of our compiler and our emulator."""

import json
from dataclasses import replace

import numpy as np

from support.kernels import compiled, outputs
from support.models import read
from yolo2dpu.calibration.min_diffs import position_of
from yolo2dpu.calibration.positions import Positions, round_to_nearest
from yolo2dpu.network.formats.darknet import reader
from yolo2dpu.network.graph import Concat, Conv

ON_THAT_BOARD = [1, 2, 3, 3, 3, 4, 2, 5, 4, 2, 4, 4, 2]  # each convolution's position


def as_the_tutorial_quantized(graph):
    """Quantize YOLOv3-tiny with the positions that the board's model had."""
    conv_positions = iter(ON_THAT_BOARD)
    positions = {graph.input.name: 7}
    for layer in graph.layers[1:]:
        if isinstance(layer, Conv):
            positions[layer.name] = next(conv_positions)
        elif isinstance(layer, Concat):
            positions[layer.name] = 3
        else:
            positions[layer.name] = positions[layer.inputs[0]]
    weights = {conv.name: position_of(conv.weights, "min-diffs") for conv in graph.convs}
    biases = {conv.name: position_of(conv.bias, "min-diffs") for conv in graph.convs}
    graph = round_to_nearest(graph, Positions(positions, weights, biases))
    # The vendor's flow lets the concat read this branch's integers as if they had its own position.
    branch = graph.convs[10]
    doubled = replace(
        branch, position=3, weights_position=branch.weights_position - 1, bias_position=branch.bias_position - 1
    )
    return graph.replacing([doubled, replace(graph.consumers[branch.name][0], position=3)])


def test_both_heads_equal_the_boards_log_on_six_pictures(data, monkeypatch):
    monkeypatch.setattr(reader, "BATCH_NORM_EPSILON", 1e-3)  # as the tutorial's converter folds batch norms
    kernel = compiled(as_the_tutorial_quantized(read(data / "models/yolov3-tiny/yolov3-tiny.cfg").graph))
    log = json.loads((data / "silicon/board_log.json").read_text())
    inputs = np.load(data / "silicon/inputs.npz")
    found = {
        name: [
            {"min": head.min(), "max": head.max(), "sum": head.sum(dtype=int), "first": head.ravel()[:8].tolist()}
            for head in outputs(kernel, inputs[name]).values()
        ]
        for name in log
    }
    assert len(log) == 6
    assert found == log
