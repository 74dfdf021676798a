"""What the last convolutions of an export are taken to mean, against ONNX Runtime."""

import numpy as np
import pytest

from support import exports
from support.exports import HEIGHT, WIDTH, Export
from support.onnx_reading import IMAGE, assert_same_boxes, read, runtime
from yolo2dpu import UserError
from yolo2dpu.board.model.description import BOX, CLASSES, OBJECTNESS
from yolo2dpu.network.runner import runner


def test_anchors_are_read_off_the_decoding():
    model = read(exports.yolov5("a.onnx", names="['cat', 'dog', 'owl']"))
    assert [list(head.anchors) for head in model.heads] == [exports.ANCHORS[16], exports.ANCHORS[8]]
    assert model.classes == ("cat", "dog", "owl")
    assert model.padding == 114
    assert_same_boxes(model, runtime("a.onnx", IMAGE / 255)[0][0])


def test_raw_heads_ask_for_their_anchors():
    with pytest.raises(UserError, match=r"raw\.onnx gives raw heads.*anchors="):
        read(exports.yolov5("raw.onnx", decodes=False))


def test_raw_heads_with_given_anchors_decode_as_the_whole_export_does():
    model = read(exports.yolov5("raw.onnx", decodes=False), "5.5,7,12,9.25,20,31,40,22")
    assert_same_boxes(model, runtime(exports.yolov5("a.onnx"), IMAGE / 255)[0][0])


def test_a_decoding_that_is_not_ours_is_refused():
    with pytest.raises(UserError, match="does not reproduce"):
        read(exports.yolov5("a.onnx", power=2.1))


@pytest.mark.parametrize("decodes", [False, True])
def test_yolox_gives_the_boxes_of_its_decoding_for_bgr_bytes(decodes):
    model = read(exports.yolox("a.onnx", decodes))
    assert_same_boxes(model, runtime(exports.yolox("b.onnx", True), IMAGE[..., ::-1])[0][0])


def test_yolov8_gives_the_boxes_of_its_decoding():
    model = read(exports.yolov8("a.onnx"))
    assert_same_boxes(model, runtime("a.onnx", IMAGE / 255)[0][0].T, has_objectness=False)


@pytest.mark.parametrize(
    ("write", "channels"),
    [(exports.yolov8, {BOX: 24, CLASSES: 3}), (exports.yolox, {BOX: 4, OBJECTNESS: 1, CLASSES: 3})],
    ids=["yolov8", "yolox"],
)
def test_an_anchor_free_head_has_one_output_for_each_role(write, channels):
    model = read(write("a.onnx"))
    assert [head.roles for head in model.heads] == [tuple(channels)] * 2
    assert [model.graph.shapes[name] for name in model.graph.outputs] == [
        (HEIGHT // stride, WIDTH // stride, count) for stride in (16, 8) for count in channels.values()
    ]


def raw_distances(box, classes, sigmoid=False, **metadata):
    """Write a raw YOLOv8 in which each class convolution comes before its box's.

    Returns its path, and the names of its last convolutions with each box first.
    """
    net = Export()
    outputs = []
    named = []
    for x in net.body().values():
        scores = net.conv(x, classes, gain=0.5)
        edges = net.conv(x, box, gain=0.2, offset=2)
        outputs += [net("Sigmoid", scores) if sigmoid else scores, edges]
        named += [edges, scores]
    return net.save("a.onnx", *outputs, **metadata), named


@pytest.mark.parametrize(
    ("box", "classes", "signs"),
    [(64, 20, {}), (24, 3, {}), (24, 64, {"sigmoid": True}), (64, 64, {"sigmoid": True}), (8, 4, {"names": "'abcd'"})],
)
def test_the_box_is_told_from_the_classes(box, classes, signs):
    path, _ = raw_distances(box, classes, **signs)
    model = read(path)
    finest_edges = runtime(path, IMAGE / 255)[1].transpose(0, 2, 3, 1)
    assert len(model.classes) == classes
    np.testing.assert_allclose(runner(model.graph)(IMAGE)[2], finest_edges, atol=1e-3)


def test_with_no_sign_of_which_is_the_box_the_user_is_asked():
    path, _ = raw_distances(24, 8)
    with pytest.raises(UserError, match=r"nothing in it tells whether.*each box before its classes"):
        read(path)


def test_with_no_sign_the_first_named_convolution_is_the_box():
    path, named = raw_distances(24, 8)
    assert len(read(path, output_nodes=named).classes) == 8


def test_four_box_channels_are_the_distances_themselves():
    path, _ = raw_distances(4, 3, sigmoid=True)
    model = read(path)
    rows = []
    outputs = [each[0].transpose(1, 2, 0) for each in runtime(path, IMAGE / 255)]
    for stride, scores, edges in zip((8, 16), outputs[::2], outputs[1::2], strict=True):
        centres = exports.cells(stride) + 0.5 + (edges[..., 2:] - edges[..., :2]) / 2
        rows.append(np.dstack([centres * stride, (edges[..., :2] + edges[..., 2:]) * stride, scores]).reshape(-1, 7))
    assert_same_boxes(model, np.vstack(rows), has_objectness=False)
