"""Poses, masks, rotated boxes and one-to-one heads in small ONNX files, against ONNX Runtime."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from support import exports
from support.exports import CLASSES, Export
from support.onnx_reading import IMAGE, assert_same_results, read, runtime
from yolo2dpu import UserError
from yolo2dpu.board.model.description import read_description
from yolo2dpu.network.formats.onnx.writer import write_onnx
from yolo2dpu.network.model import keep_classes
from yolo2dpu.network.model_archive import as_metadata
from yolo2dpu.network.runner import runner

TASKS = "detect", "pose", "segment", "obb"


def columns_of(path):
    """The first output of a file for IMAGE, with a row for each cell."""
    return runtime(path, IMAGE / 255)[0][0].T


@pytest.mark.parametrize("version", [8, 26])
@pytest.mark.parametrize("task", TASKS)
def test_each_task_gives_the_results_of_its_decoding_with_no_metadata(task, version):
    model = read(exports.ultralytics("a.onnx", task, version))
    assert model.description.task == task
    assert not model.heads[0].one_to_one
    assert_same_results(model, columns_of("a.onnx"))


@pytest.mark.parametrize("task", TASKS)
def test_a_head_that_ends_in_a_top_k_is_one_to_one(task):
    model = read(exports.ultralytics("a.onnx", task, 26, one_to_one=True))
    assert all(head.one_to_one for head in model.heads)
    assert model.notes[0].startswith("Read as family=yolo26.")
    assert "not suppressed" in model.notes[0]
    assert_same_results(model, columns_of(exports.ultralytics("every_cell.onnx", task, 26)))


@pytest.mark.parametrize("one_to_one", [False, True])
def test_the_metadata_has_the_last_word_on_suppression(one_to_one):
    model = read(exports.ultralytics("a.onnx", one_to_one=not one_to_one, end2end=str(one_to_one)))
    assert model.heads[0].one_to_one == one_to_one


def test_a_selection_by_one_hot_tensors_is_refused_with_the_opset_that_needs_none():
    net = Export(opset=10)
    scores = exports.flat(net, net("Sigmoid", net.conv("images", 1)))
    _, best = net("TopK", scores, [3], axis=2, outputs=2)
    one_hot = net("OneHot", best, [exports.WIDTH * exports.HEIGHT], [0.0, 1.0], axis=2)
    selected = net("ReduceSum", net("Mul", net("Unsqueeze", scores, axes=[3]), one_hot), axes=[2], keepdims=0)
    with pytest.raises(UserError, match=r"at opset 10 .* Export it with opset=11 or later"):
        read(net.save("a.onnx", selected))


def test_a_head_with_suppression_in_its_file_is_not_one_to_one():
    net = Export()
    heads = exports.last_convolutions(net, net.body())
    parts = [exports.decoded(net, stride, *head, corners=True) for stride, head in heads.items()]
    boxes, scores = (net("Concat", *each, axis=2) for each in zip(*parts, strict=True))
    rows = net("Transpose", boxes, perm=[0, 2, 1])
    kept = net("NonMaxSuppression", rows, scores, [100], [0.7], [0.25])
    labels = net("Cast", net("Gather", kept, 1, axis=1), to=TensorProto.FLOAT)
    outputs = net("Gather", rows, net("Gather", kept, 2, axis=1), axis=1), net("GatherND", scores, kept), labels
    model = read(net.save("a.onnx", *outputs))
    assert not model.heads[0].one_to_one
    assert_same_results(model, columns_of(exports.ultralytics("plain.onnx")))


@pytest.mark.parametrize(
    ("task", "version", "classes", "keypoints"),
    [
        ("obb", 26, 1, None),  # 4, 1 and 1 channels, as in a YOLOX
        ("obb", 26, 4, None),
        ("pose", 26, 4, (2, 2)),  # all three have 4 channels
        ("pose", 8, 24, (8, 3)),
        ("pose", 8, 1, (6, 2)),  # 12 channels could be 4 keypoints with visibilities
        ("pose", 26, 3, (1, 3)),
        ("segment", 8, exports.PROTOTYPES, None),
    ],
)
def test_channel_counts_that_collide_do_not_mislead(task, version, classes, keypoints):
    model = read(exports.ultralytics("a.onnx", task, version, classes=classes, keypoints=keypoints or (1, 2)))
    assert (model.description.task, len(model.classes)) == (task, classes)
    assert_same_results(model, columns_of("a.onnx"))


def test_the_prototypes_are_the_last_output_with_their_activation():
    model = read(exports.ultralytics("a.onnx", "segment"))
    expected = runtime("a.onnx", IMAGE / 255)[1].transpose(0, 2, 3, 1)
    np.testing.assert_allclose(runner(model.graph)(IMAGE)[-1], expected, atol=1e-4)


def with_last_step(path, output, op, *constants):
    """Add one more node after an output of a file, and return its path."""
    file = onnx.load(path)
    names = [f"last_{index}" for index in range(len(constants))]
    file.graph.initializer.extend(map(onnx.numpy_helper.from_array, map(np.float32, constants), names))
    file.graph.node.append(onnx.helper.make_node(op, [file.graph.output[output].name, *names], ["changed"]))
    file.graph.output[output].name = "changed"
    onnx.save(file, path)
    return path


@pytest.mark.parametrize("one_to_one", [False, True])
@pytest.mark.parametrize("task", TASKS[1:])
def test_a_file_whose_last_column_is_decoded_otherwise_is_refused(task, one_to_one):
    path = exports.ultralytics("a.onnx", task, one_to_one=one_to_one)
    shape = runtime(path, IMAGE / 255)[0].shape
    gains = np.ones(shape[2] if one_to_one else (shape[1], 1))
    gains[-1] = 1.05
    with pytest.raises(UserError, match="does not reproduce"):
        read(with_last_step(path, 0, "Mul", gains))


def test_keypoints_half_a_cell_from_ours_are_refused():
    with pytest.raises(UserError, match="does not reproduce"):
        read(exports.ultralytics("a.onnx", "pose", version=0))


def test_prototypes_that_the_file_changes_are_refused():
    with pytest.raises(UserError, match="does not reproduce"):
        read(with_last_step(exports.ultralytics("a.onnx", "segment"), 1, "Mul", -1))


def test_a_model_whose_metadata_names_another_task_is_refused():
    file = onnx.load(exports.ultralytics("a.onnx", "pose"))
    onnx.helper.set_model_props(file, {"task": "segment"})
    onnx.save(file, "a.onnx")
    with pytest.raises(UserError, match="its last convolutions are not those of"):
        read("a.onnx")


def test_nodes_that_are_out_of_order_are_read_as_half_precision_leaves_them():
    file = onnx.load(exports.ultralytics("a.onnx", "pose"))
    file.graph.node.append(file.graph.node.pop(0))
    onnx.save(file, "shuffled.onnx")
    assert_same_results(read("shuffled.onnx"), columns_of("a.onnx"))


def with_open_size(stride):
    """Write a model of one head at `stride`, with a dynamic size and that stride in its metadata."""
    net = Export()
    features = net.conv("images", 4, 3, stride)
    file = onnx.load(net.save("a.onnx", net.conv(features, 64), net.conv(features, CLASSES), stride=str(stride)))
    for side in file.graph.input[0].type.tensor_type.shape.dim[2:]:
        side.dim_param = "open"
    onnx.save(file, "a.onnx")
    return "a.onnx"


def test_a_dynamic_size_is_one_that_the_stated_stride_divides():
    assert read(with_open_size(64)).graph.input.shape == (448, 448, 3)


def test_a_dynamic_file_is_decoded_at_the_size_that_is_asked_for():
    model = read(with_open_size(32), size=(96, 64))
    assert (model.description.grid(0), model.heads[0].anchors) == ((2, 3), ((32, 32),))


@pytest.mark.parametrize("task", TASKS[1:])
def test_keeping_some_classes_leaves_their_results_as_they_were(task):
    model = keep_classes(read(exports.ultralytics("a.onnx", task)), ["class_2", "class_0"])
    rows = columns_of("a.onnx")
    assert_same_results(model, np.hstack([rows[:, [0, 1, 2, 3, 6, 4]], rows[:, 4 + CLASSES :]]))


@pytest.mark.parametrize("task", TASKS)
def test_model_json_describes_the_heads_whole(task):
    model = read(exports.ultralytics("a.onnx", task, 26, one_to_one=True))
    assert read_description(json.loads(json.dumps(model.describe()))) == model.description


@pytest.mark.parametrize("task", TASKS[1:])
def test_our_own_export_reads_back_with_its_heads(task):
    model = read(exports.ultralytics("a.onnx", task, 26, one_to_one=True))
    Path("ours.onnx").write_bytes(write_onnx(model.graph, as_metadata(model)))
    again = read("ours.onnx")
    assert again.description == model.description
    for found, expected in zip(runner(again.graph)(IMAGE), runner(model.graph)(IMAGE), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)
