"""Models that cannot be read, which are named for what they are, with the nearest one that can."""

import numpy as np
import onnx
import pytest

from support import exports
from support.exports import HEIGHT, WIDTH, Export
from support.onnx_reading import declare_input, read, read_raw
from yolo2dpu import UserError


def features(net, channels=8):
    return net.silu(net.conv("images", channels, 3, 8))


def softmax_by_hand(net, x):
    exponentials = net("Exp", net("Sub", x, net("ReduceMax", x, axes=[-1])))
    return net("Div", exponentials, net("ReduceSum", exponentials, [-1]))


def area_attention(softmax=lambda net, x: net("Softmax", x, axis=-1), **metadata):
    """Write a block whose pixels, in row order, attend within four equal runs. It takes any size."""
    net = Export()
    x = features(net)
    by_pixel = net("Transpose", net("Reshape", net.conv(x, 24), [1, 24, -1]), perm=[0, 2, 1])
    by_head = net("Transpose", net("Reshape", by_pixel, [4, -1, 2, 12]), perm=[0, 2, 1, 3])
    q, k, v = net("Split", by_head, axis=3, outputs=3)
    attended = net("MatMul", softmax(net, net("MatMul", q, net("Transpose", k, perm=[0, 1, 3, 2]))), v)
    attended = net("Reshape", net("Transpose", attended, perm=[1, 3, 0, 2]), net("Shape", x), channels=8)
    return declare_input(net.save("a.onnx", net.conv(attended, 6), **metadata), [1, 3, "rows", "columns"])


@pytest.mark.parametrize("size", [(16, 16), (32, 8), (64, 32), None])
def test_yolo12_is_named_at_any_size(size):
    with pytest.raises(UserError, match=r"a\.onnx: it is YOLO12.*\n  yolo export model=yolo11n\.pt format=onnx"):
        read_raw(area_attention(), size=size)


def test_yolo12_is_named_before_the_operators_of_a_softmax_that_is_spelled_out():
    with pytest.raises(UserError, match="it is YOLO12"):
        read_raw(area_attention(softmax_by_hand))


@pytest.mark.parametrize(("task", "nearest"), [("pose", "yolo11n-pose"), ("segment", "yolo11n-seg")])
def test_the_nearest_to_a_yolo12_is_of_the_same_task(task, nearest):
    with pytest.raises(UserError, match=rf"The nearest that works is {nearest}\."):
        read_raw(area_attention(task=task))


def dense(net, x, inputs, outputs):
    return net("MatMul", x, net.random.normal(size=(inputs, outputs)))


CLASSIFIERS = {
    "pooled": lambda net, x: net("Gemm", net("Flatten", net("GlobalAveragePool", x)), np.ones((8, 5))),
    "averaged": lambda net, x: net("Softmax", dense(net, net("ReduceMean", x, axes=[2, 3], keepdims=0), 8, 5)),
    "ending in a convolution": lambda net, x: net.conv(net("GlobalAveragePool", x), 6),
    "flattened": lambda net, x: dense(net, net("Flatten", x), HEIGHT * WIDTH // 8, 5),
}


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_classifier_is_named_without_metadata(kind):
    net = Export()
    with pytest.raises(UserError, match=r"it is a classifier.*model=yolov8n downloads it"):
        read_raw(net.save("a.onnx", CLASSIFIERS[kind](net, features(net))))


def test_a_classifiers_convolutions_are_read_if_the_user_names_them():
    net = Export()
    last = net.conv(features(net), 6)
    assert read_raw(net.save("a.onnx", net("GlobalAveragePool", last)), output_nodes=[last]).heads


def test_a_detector_with_a_global_pool_on_a_branch_is_no_classifier():
    net = Export()
    x = features(net)
    output = net.conv(net("Mul", x, net("Sigmoid", net.conv(net("GlobalAveragePool", x), 8))), 6)
    with pytest.raises(UserError, match="the DPU has no GlobalAveragePool"):
        read_raw(net.save("a.onnx", output))


@pytest.mark.parametrize("has_metadata", [True, False])
def test_ultralytics_classifier_is_named(data, has_metadata):
    file = onnx.load(data / "exports/ultralytics-yolo11-cls-seeded/default.onnx")
    if not has_metadata:
        del file.metadata_props[:]
    onnx.save(file, "a.onnx")
    with pytest.raises(UserError, match="it is a classifier"):
        read("a.onnx")


@pytest.mark.parametrize(
    ("task", "message"),
    [("classify", "a classifier"), ("semantic", "semantic.*yolo26n-seg"), ("caption", "the task 'caption'")],
)
def test_a_task_that_has_no_boxes_is_named(task, message):
    with pytest.raises(UserError, match=message):
        read(exports.yolov5("a.onnx", task=task))


@pytest.mark.parametrize(
    "normalize",
    [
        lambda net, x: net("LayerNormalization", x, np.ones(8)),
        lambda net, x: net("Sub", x, net("ReduceMean", x, axes=[-1])),
    ],
)
def test_a_transformer_is_named(normalize):
    net = Export(17)
    tokens = normalize(net, net("Transpose", net("Reshape", features(net), [1, 8, -1]), perm=[0, 2, 1]))
    weights = net("Softmax", net("MatMul", tokens, net("Transpose", tokens, perm=[0, 2, 1])))
    with pytest.raises(UserError, match=r"it is a transformer.*The nearest that works is yolo26n"):
        read(net.save("a.onnx", dense(net, net("MatMul", weights, tokens), 8, 4)))


def test_a_model_that_matches_pixels_with_texts_is_named():
    net = Export()
    x = features(net)
    scores = net("MatMul", np.ones((3, 512)), net("Reshape", net.conv(x, 512), [1, 512, -1]))
    boxes = net("Mul", net("Reshape", net.conv(x, 4), [1, 4, -1]), 8.0)
    with pytest.raises(UserError, match="it is an open-vocabulary model"):
        read(net.save("a.onnx", net("Concat", boxes, net("Sigmoid", scores), axis=1)))
