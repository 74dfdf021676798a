"""Files that were exported for other accelerators: their outputs are apart, and their decoding stops early."""

from itertools import pairwise

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from support import exports
from support.exports import CLASSES, HEIGHT, WIDTH, Export, flat
from support.onnx_reading import IMAGE, assert_same_boxes, assert_same_results, read, runtime
from yolo2dpu import UserError


def whole_results(*kind, **options):
    """What the same network gives for IMAGE when it is exported with all its decoding, with a row for each cell."""
    return runtime(exports.ultralytics("whole.onnx", *kind, **options), IMAGE / 255)[0][0].T


def network(*kind, **options):
    """A network without any decoding: its builder, its features, and each head's last convolutions by its stride."""
    net = Export()
    features = net.body()
    return net, features, exports.last_convolutions(net, features, *kind, **options)


def joined(net, parts):
    """Add the joining of the scales of each kind of output, given a list of outputs for each scale."""
    return [net("Concat", *scales, axis=2) for scales in zip(*parts, strict=True)]


def transposed(net, x):
    return net("Transpose", x, perm=[0, 2, 1])


def decoded_apart(net, heads, **options):
    return joined(net, [exports.decoded(net, stride, *head, **options) for stride, head in heads.items()])


def scores_first_in_rows(net, heads):
    return [transposed(net, each) for each in decoded_apart(net, heads, corners=True)[::-1]]


def coarsest_first(net, heads):
    return decoded_apart(net, dict(reversed(heads.items())))


def decoded_by_scale(net, heads):
    return [each for stride, head in heads.items() for each in exports.decoded(net, stride, *head)][::-1]


def fractions_and_logits(net, heads):
    boxes = net("Div", decoded_apart(net, heads)[0], np.array([[WIDTH], [HEIGHT]] * 2) * 1.0)
    return [boxes, *joined(net, [[flat(net, scores)] for _, scores, _ in heads.values()])]


def best_score_and_label(net, heads):
    boxes, scores = decoded_apart(net, heads, corners=True)
    labels = net("Cast", net("ArgMax", scores, axis=1, keepdims=0), to=TensorProto.FLOAT)
    return [transposed(net, boxes), net("ReduceMax", scores, axes=[1], keepdims=0), labels]


def distances_and_scores(net, heads):
    return joined(net, [[exports.distances(net, box), flat(net, net("Sigmoid", x))] for box, x, _ in heads.values()])


def with_score_sums(net, heads):
    """Rockchip's outputs: for each scale the raw box, the scores, their clipped sum, and any extras."""
    outputs = []
    for box, logits, extras in heads.values():
        scores = net("Sigmoid", logits)
        outputs += [box, scores, net("Clip", net("ReduceSum", scores, [1]), 0.0, 1.0), *([extras] if extras else [])]
    return outputs


def raw_channels_last(net, heads):
    return [net("Transpose", each, perm=[0, 2, 3, 1]) for box, scores, _ in heads.values() for each in (scores, box)]


def raw_joined(net, heads):
    return joined(net, [[flat(net, box), flat(net, scores)] for box, scores, _ in heads.values()])


DECODED = [
    decoded_apart,
    scores_first_in_rows,
    coarsest_first,
    decoded_by_scale,
    fractions_and_logits,
    best_score_and_label,
    distances_and_scores,
]


@pytest.mark.parametrize("outputs", [*DECODED, with_score_sums, raw_channels_last, raw_joined])
def test_boxes_and_scores_apart_give_the_boxes_of_the_whole_export(outputs):
    net, _, heads = network()
    model = read(net.save("a.onnx", *outputs(net, heads)))
    assert model.notes[0].startswith("Read as family=yolov8.")
    assert ("ours gives the same boxes" in model.notes[0]) == (outputs in DECODED)
    assert_same_results(model, whole_results())


@pytest.mark.parametrize("outputs", [decoded_apart, best_score_and_label, distances_and_scores, with_score_sums])
def test_four_distances_are_told_from_four_classes(outputs):
    net, _, heads = network("detect", 26, classes=4)
    assert_same_results(read(net.save("a.onnx", *outputs(net, heads))), whole_results("detect", 26, classes=4))


@pytest.mark.parametrize("with_raw", [False, True])
def test_boxes_apart_that_are_decoded_otherwise_are_refused(with_raw):
    net, _, heads = network()
    boxes, scores = decoded_apart(net, heads)
    raw = raw_joined(net, heads) if with_raw else []
    with pytest.raises(UserError, match="does not reproduce"):
        read(net.save("a.onnx", net("Add", boxes, 1.0), scores, *raw))


@pytest.mark.parametrize("wrong", [0, 1])
def test_a_decoding_that_differs_at_one_scale_is_refused(wrong):
    net, _, heads = network(classes=40)
    parts = [exports.decoded(net, stride, *head) for stride, head in heads.items()]
    parts[wrong][0] = net("Mul", parts[wrong][0], 1.1)
    with pytest.raises(UserError, match="does not reproduce"):
        read(net.save("a.onnx", net("Concat", *joined(net, parts), axis=1)))


def test_scores_apart_that_are_a_softmax_are_refused():
    net, _, heads = network()
    boxes, logits = fractions_and_logits(net, heads)
    with pytest.raises(UserError, match="does not reproduce"):
        read(net.save("a.onnx", boxes, net("Softmax", logits, axis=1)))


def test_raw_masks_with_score_sums_are_read():
    net, features, heads = network("segment")
    model = read(net.save("a.onnx", exports.prototypes(net, features), *with_score_sums(net, heads)))
    assert_same_results(model, whole_results("segment"))


def test_keypoints_that_are_decoded_beside_raw_boxes_show_their_coding():
    net, _, heads = network("pose")
    keypoints = joined(net, [[exports.decoded_keypoints(net, at, head[2], version=26)] for at, head in heads.items()])
    raw = [net.join(box, scores) for box, scores, _ in heads.values()]
    model = read(net.save("a.onnx", *raw, net("Reshape", *keypoints, [1, exports.KEYPOINTS, 3, -1])))
    assert model.heads[0].keypoint_coding == (True, 1, 0.5)
    assert "assumed" not in model.notes[0]


@pytest.mark.parametrize("version", [8, 26])
@pytest.mark.parametrize("task", ["pose", "obb"])
def test_raw_keypoints_and_angles_are_coded_as_their_familys_with_a_note(task, version):
    net, _, heads = network(task, version)
    model = read(net.save("a.onnx", *with_score_sums(net, heads)))
    assert "that family's way is assumed" in model.notes[0]
    assert_same_results(model, whole_results(task, version))


def test_family_chooses_the_coding_of_raw_keypoints():
    net, _, heads = network("pose")
    model = read(net.save("a.onnx", *with_score_sums(net, heads)), family="yolo26")
    assert model.heads[0].keypoint_coding == (True, 1, 0.5)


def raw_poses(**metadata):
    """Write bare convolutions of 24, 1 and 15 channels: poses of one class, or rotated boxes of 15.

    Returns its path, and the heads' convolutions.
    """
    net, _, heads = network("pose", classes=1)
    return net.save("a.onnx", *[each for head in heads.values() for each in head[::-1]], **metadata), heads.values()


def test_bare_convolutions_that_could_be_either_task_are_refused():
    with pytest.raises(UserError, match=r"nothing in it tells whether .*1 channels.*15 channels.* is the classes"):
        read(raw_poses()[0])


def test_the_metadata_tells_what_bare_convolutions_are():
    assert_same_results(read(raw_poses(task="pose")[0]), whole_results("pose", classes=1))


def test_the_order_of_output_nodes_tells_what_bare_convolutions_are():
    path, heads = raw_poses()
    model = read(path, output_nodes=[name for head in heads for name in head])
    assert_same_results(model, whole_results("pose", classes=1))


def test_ultralytics_names_tell_what_bare_convolutions_are_and_that_they_are_one_to_one():
    path, heads = raw_poses()
    file = onnx.load(path)
    branches = {name: branch for head in heads for branch, name in enumerate(head, 2)}
    for node in file.graph.node:
        if node.output[0] in branches:
            node.name = f"/model.23/one2one_cv{branches[node.output[0]]}.0/Conv"
    onnx.save(file, path)
    model = read(path)
    assert model.heads[0].one_to_one
    assert_same_results(model, whole_results("pose", classes=1))


def test_raw_keypoints_that_could_have_two_channels_or_three_need_their_shape():
    net, _, heads = network("pose", keypoints=(3, 2))
    outputs = with_score_sums(net, heads)
    with pytest.raises(UserError, match="2 channels or 3"):
        read(net.save("a.onnx", *outputs))
    model = read(net.save("b.onnx", *outputs, kpt_shape="[3, 2]"))
    assert_same_results(model, whole_results("pose", keypoints=(3, 2)))


def test_raw_channels_beside_decoded_boxes_are_not_taken_for_keypoints():
    net, _, heads = network("pose")
    with pytest.raises(UserError, match="does not reproduce"):
        read(net.save("a.onnx", *decoded_apart(net, heads)))


@pytest.mark.parametrize("by_scale", [False, True])
@pytest.mark.parametrize("widths", [[5 + CLASSES], [4, 1 + CLASSES], [5, CLASSES], [4, 1, CLASSES]], ids=str)
def test_anchors_are_read_off_boxes_and_scores_that_are_apart(widths, by_scale):
    net = Export()
    heads = exports.yolov5_heads(net)
    outputs = []
    for rows in heads if by_scale else [net("Concat", *heads, axis=1)]:
        ends = np.cumsum([0, *widths])
        outputs += [net("Slice", rows, [start], [stop], [2]) for start, stop in pairwise(ends)]
    model = read(net.save("a.onnx", *outputs[::-1]))
    assert_same_boxes(model, runtime(exports.yolov5("whole.onnx"), IMAGE / 255)[0][0])


def test_anchors_are_read_off_boxes_with_their_best_scores_and_labels():
    net = Export()
    rows = net("Concat", *exports.yolov5_heads(net), axis=1)
    centres, sizes, objectness, classes = net("Split", rows, [2, 2, 1, CLASSES], axis=2, outputs=4)
    halves = net("Div", sizes, 2.0)
    corners = net("Concat", net("Sub", centres, halves), net("Add", centres, halves), axis=2)
    scores = net("Mul", objectness, net("ReduceMax", classes, axes=[2]))
    labels = net("Cast", net("ArgMax", classes, axis=2), to=TensorProto.FLOAT)
    model = read(net.save("a.onnx", labels, corners, scores))
    assert_same_boxes(model, runtime(exports.yolov5("whole.onnx"), IMAGE / 255)[0][0])
