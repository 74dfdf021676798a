"""One-to-one heads, keypoints, rotated boxes and masks, against references that take a cell at a time."""

import math
import pickle

import cv2
import numpy as np
import pytest

from support.task_heads import SCALE, decoded, random_detections, random_outputs, task_model
from yolo2dpu.board import Detections
from yolo2dpu.board.model.decoder import Decoder

SIZE = 128, 64  # halved, and 8 rows below the top of the input


def sigmoid(value):
    return 1 / (1 + math.exp(-value))


def slow_pairs(model, outputs, score=0.8):
    """The score, class, cell, stride, distances and last output's values of each pair that passes, best first."""
    pairs = []
    for head, stride in enumerate([8, 16]):
        values = [outputs[index] * SCALE for index in model.outputs_of(head)]
        for row, column, label in np.ndindex(values[1].shape):
            found = sigmoid(values[1][row, column, label]), label, np.array([column, row]), stride
            pairs.append((*found, values[0][row, column], values[-1][row, column]))
    return sorted((pair for pair in pairs if pair[0] >= score), key=lambda pair: -pair[0])


def test_a_one_to_one_head_gives_its_best_300_pairs_unsuppressed():
    model = task_model("detect", classes="abcdefgh", one_to_one=True)
    outputs = random_outputs(model)
    pairs = slow_pairs(model, outputs, 0.005)
    assert len(pairs) > 300
    corners = [np.r_[cell + 0.5 - sides[:2], cell + 0.5 + sides[2:]] * stride for _, _, cell, stride, sides, _ in pairs]
    found = decoded(model, outputs, (64, 48), 0.005, nms=0)
    np.testing.assert_allclose(found.corners, np.clip(corners[:300], 0, [64, 48, 64, 48]))
    assert found.class_indices.tolist() == [pair[1] for pair in pairs[:300]]


def test_negative_distances_give_a_box_of_no_size_and_not_one_turned_inside_out():
    model = task_model("detect")
    outputs = random_outputs(model)
    outputs[0] = -outputs[0]
    assert decoded(model, outputs, SIZE).sizes.min() == 0


def test_keypoints_are_in_the_pictures_pixels():
    model = task_model("pose")
    outputs = random_outputs(model)
    found = decoded(model, outputs, SIZE, nms=1)
    for each, (_, _, cell, stride, _, logits) in zip(found, slow_pairs(model, outputs), strict=True):
        points = logits.reshape(17, 3)
        expected = np.clip(2 * ((2 * points[:, :2] + cell) * stride - (0, 8)), 0, SIZE)
        np.testing.assert_allclose(each.keypoints, np.c_[expected, [sigmoid(value) for value in points[:, 2]]])


def test_rotated_boxes_are_in_the_pictures_pixels_inside_upright_ones():
    model = task_model("obb")
    outputs = random_outputs(model)
    found = decoded(model, outputs, SIZE, nms=1)
    for each, (_, _, cell, stride, sides, (logit,)) in zip(found, slow_pairs(model, outputs), strict=True):
        angle = (sigmoid(logit) - 0.25) * math.pi
        shift = complex(*(sides[2:] - sides[:2]) / 2) * np.exp(1j * angle)
        centre = 2 * ((cell + 0.5 + (shift.real, shift.imag)) * stride - (0, 8))
        size = 2 * stride * (sides[:2] + sides[2:])
        np.testing.assert_allclose(each.rotated, [*centre, *size, angle], atol=1e-9)
        points = cv2.boxPoints((centre, size, math.degrees(angle)))
        np.testing.assert_allclose(each.box, np.clip([*points.min(0), *points.max(0)], 0, SIZE * 2), atol=1e-3)


def test_rotated_boxes_that_lie_apart_are_kept_at_an_nms_of_zero():
    model = task_model("obb")
    outputs = [np.full(shape, -100, np.int8) for shape in model.shapes]
    outputs[0][:] = 16  # boxes of two cells a side
    outputs[1][0, [0, 5], 0] = 100
    assert len(decoded(model, outputs, (64, 48), nms=0)) == 2


@pytest.mark.parametrize(("resize", "size", "rows"), [("letterbox", SIZE, (16, 80)), ("stretch", (37, 90), (0, 90))])
def test_a_mask_is_the_enlarged_sum_of_the_prototypes_inside_its_box(resize, size, rows):
    model = task_model("segment", resize)
    outputs = random_outputs(model)
    found = decoded(model, outputs, size, nms=1)
    x, y = np.meshgrid(np.arange(size[0]), np.arange(size[1]))
    for each, pair in zip(found, slow_pairs(model, outputs), strict=True):
        logits = cv2.resize(outputs[-1] @ pair[-1], (size[0], sum(rows)))[slice(*rows)]
        left, top, right, bottom = each.box
        expected = (logits > 0) & (left <= x) & (x < right) & (top <= y) & (y < bottom)
        assert each.mask.dtype == bool
        assert np.all(np.abs(logits[each.mask != expected]) < 1e-3)
    assert np.any(found.masks)


def test_masks_outlive_the_outputs_and_do_not_hold_them():
    model = task_model("segment")
    outputs = random_outputs(model)
    found = decoded(model, outputs, SIZE)
    outputs[-1][:] = 0
    assert found == random_detections("segment")
    assert len(pickle.dumps(found[:1])) < outputs[-1].nbytes / 2


@pytest.mark.parametrize("task", ["pose", "segment", "obb"])
def test_unsuppressed_boxes_are_those_of_a_picture_of_the_inputs_size(task):
    model = task_model(task)
    outputs = random_outputs(model)
    every = Decoder(model, 0.8).unsuppressed(outputs, [SCALE] * len(outputs))
    every.corners = np.clip(every.corners, 0, [64, 48, 64, 48])
    if task == "pose":
        every.keypoints = np.clip(every.keypoints, 0, [64, 48, 1])
    assert every.as_json() == decoded(model, outputs, (64, 48), nms=1).as_json()


@pytest.mark.parametrize("task", ["pose", "segment", "obb"])
def test_a_picture_with_nothing_joins_the_others(task):
    model = task_model(task)
    nothing = decoded(model, random_outputs(model), SIZE, 0.999)
    found = random_detections(task)
    assert nothing == []
    assert Detections.of_images([nothing, found, found[:2]]).on_image(2) == found[:2]


@pytest.mark.parametrize(("task", "name"), [("pose", "keypoints"), ("segment", "mask"), ("obb", "rotated")])
def test_a_rows_shape_follows_it_through_slicing_replacing_and_pickling(task, name):
    found = random_detections(task)
    expected = getattr(found[2], name)
    followed = [
        found[1:][1],
        found[np.arange(len(found)) > 1][0],
        found.replace(scores=found.scores / 2)[2],
        found[2]._replace(label="c"),
        pickle.loads(pickle.dumps(found))[2],
        pickle.loads(pickle.dumps(found[2])),
    ]
    for each in followed:
        np.testing.assert_array_equal(getattr(each, name), expected)
    assert [other for other in ("keypoints", "mask", "rotated") if getattr(found[2], other) is not None] == [name]
    assert len(found[2]) == 4
    assert f"{name}=" in repr(found)


@pytest.mark.parametrize(("task", "name"), [("pose", "keypoints"), ("segment", "masks"), ("obb", "rotated")])
def test_the_same_boxes_with_other_shapes_are_not_equal(task, name):
    found = random_detections(task)
    assert found != found.replace(**{name: getattr(found, name)[::-1]})
