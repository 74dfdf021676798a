"""Reading ONNX files as the product does, and holding the result against ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from support.exports import HEIGHT, WIDTH
from support.kernels import B1152, compiled
from support.models import pictures
from yolo2dpu.board.model.decoder import Decoder
from yolo2dpu.calibration.min_diffs import calibrate
from yolo2dpu.calibration.positions import round_to_nearest
from yolo2dpu.dpu.checks import find_problems
from yolo2dpu.dpu.verification import first_fault, noise
from yolo2dpu.network.formats.anchors import GivenAnchors
from yolo2dpu.network.formats.model_files import identify
from yolo2dpu.network.formats.reading import read_model
from yolo2dpu.network.runner import runner

IMAGE = pictures(1, (HEIGHT, WIDTH, 3))
_LOWEST_SCORE = 0.2


def read(path, anchors=None, **options):
    """Read a model file, with the text of anchors= if it needs that."""
    return read_model(identify(Path(path)), anchors=GivenAnchors(anchors, None) if anchors else None, **options)


def read_raw(path, **options):
    """Read a file whose one output of 6 channels is taken for a head with one anchor and one class."""
    return read(path, "300,400", family="yolov3", **options)


def declare_input(path, sides, taking=onnx.TensorProto.FLOAT):
    """Give a file's input other sides, which may be names, and another type. Returns `path`."""
    file = onnx.load(path)
    file.graph.input[0].CopyFrom(onnx.helper.make_tensor_value_info("images", taking, sides))
    for output in file.graph.output:
        output.type.tensor_type.ClearField("shape")
    del file.graph.value_info[:]
    onnx.save(file, path)
    return path


def assert_exact_on_the_emulator(model):
    """Check that the model can be quantized and compiled, and that the emulator then gives the simulator's values."""
    graph = round_to_nearest(model.graph, calibrate(model.graph, [IMAGE]))
    assert find_problems(graph, B1152) == []
    assert first_fault(compiled(graph), graph, {"noise": noise(graph)}) is None


def runtime(path, fed):
    """The outputs that ONNX Runtime gives for a file, fed NHWC pixels."""
    return onnxruntime.InferenceSession(str(path)).run(None, {"images": fed.transpose(0, 3, 1, 2).astype("f")})


def assert_same_output(model, path, fed):
    """Check that the model gives for IMAGE the one NCHW output that the file gives for the pixels `fed`."""
    (expected,) = runtime(path, fed)
    (found,) = runner(model.graph)(IMAGE)
    np.testing.assert_allclose(found, expected.transpose(0, 2, 3, 1), atol=1e-4 * np.abs(expected).max())


def assert_same_boxes(model, rows, has_objectness=True):
    """Check that the model finds in IMAGE the boxes of `rows`: centre, size, any objectness, and class scores."""
    scores = rows[:, 5:] * rows[:, 4:5] if has_objectness else rows[:, 4:]
    chosen, classes = np.nonzero(scores >= _LOWEST_SCORE)
    order = np.argsort(-scores[chosen, classes])
    corners = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2])
    outputs = [output[0] for output in runner(model.graph)(IMAGE)]
    ours = Decoder(model.description, _LOWEST_SCORE).unsuppressed(outputs, [1] * len(outputs))
    assert len(order) > 10
    np.testing.assert_allclose(ours.corners, corners[chosen[order]], atol=0.02)
    np.testing.assert_allclose(ours.scores, scores[chosen, classes][order], atol=1e-4)
    np.testing.assert_array_equal(ours.class_indices, classes[order])


def assert_same_results(model, rows):
    """Check that the model finds in IMAGE the `rows`: centre, size, class scores, and any extras."""
    count = len(model.classes)
    scores = rows[:, 4 : 4 + count]
    chosen, classes = np.nonzero(scores >= _LOWEST_SCORE)
    assert len(chosen) > 10
    outputs = [output[0] for output in runner(model.graph)(IMAGE)]
    ours = Decoder(model.description, _LOWEST_SCORE).unsuppressed(outputs, [1] * len(outputs))
    boxes = np.hstack([(ours.corners[:, :2] + ours.corners[:, 2:]) / 2, ours.sizes])
    extras = np.empty((len(ours), 0))
    if ours.rotated is not None:
        boxes, extras = np.hsplit(ours.rotated, [4])
    if ours.keypoints is not None:
        extras = ours.keypoints[..., : model.heads[0].keypoint_coding.channels_each].reshape(len(ours), -1)
    if ours.masks is not None:
        extras = ours.masks.coefficients
    found = np.column_stack([boxes / 100, ours.scores, ours.class_indices, extras / 10])
    expected = np.column_stack(
        [rows[chosen, :4] / 100, scores[chosen, classes], classes, rows[chosen, 4 + count :] / 10]
    )
    assert found.shape == expected.shape
    # Rows are paired by their values, since nearly equal scores may sort either way.
    assert np.abs(found[:, None] - expected).max(axis=2).min(axis=0).max() < 2e-4
