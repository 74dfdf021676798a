"""Keypoints, masks and rotated boxes through tracking, the choice of classes, and snapshots."""

import cv2
import numpy as np
import pytest

from support.counting import GATE, PICTURE, box, boxes
from support.task_heads import random_detections
from yolo2dpu.board import Tracker
from yolo2dpu.board.flow import Frame
from yolo2dpu.board.model.rotated import upright_corners

as_columns_or_a_list = pytest.mark.parametrize("given", [lambda found: found, list], ids=["columns", "a list"])


@as_columns_or_a_list
@pytest.mark.parametrize(("task", "name"), [("pose", "keypoints"), ("segment", "mask"), ("obb", "rotated")])
def test_the_tracker_keeps_each_boxs_shape(given, task, name):
    found = random_detections(task)
    tracked = Tracker().update(given(found), 0)
    assert any(each.track for each in tracked)
    np.testing.assert_array_equal([getattr(each, name) for each in tracked], [getattr(each, name) for each in found])


@as_columns_or_a_list
@pytest.mark.parametrize(("offset", "tracks"), [(8, [1, 2]), (1, [1, None])])
def test_slanted_boxes_side_by_side_are_two_objects_unless_they_coincide(given, offset, tracks):
    rotated = np.array([[200, 200, 200, 10, np.pi / 4], [200 + offset, 200 - offset, 200, 10, np.pi / 4]])
    found = boxes(box(0, 0), box(0, 0)).replace(corners=upright_corners(rotated), rotated=rotated)
    assert [each.track for each in Tracker().update(given(found), 0)] == tracks


def test_choosing_classes_keeps_each_boxs_keypoints(scene_with):
    found = boxes(box(100, 100), box(300, 200, "bus")).replace(keypoints=np.arange(6.0).reshape(2, 1, 3))
    analytics = scene_with().analytics
    analytics.edit({"classes": ["bus"]})
    shown = analytics(Frame("a", 0, 0, PICTURE), found)
    assert shown.keypoints.tolist() == [[[3, 4, 5]]]


def test_a_snapshot_shows_the_keypoints_of_its_object(scene_with):
    analytics = scene_with(lines=[GATE], snapshots=True).analytics
    for number, y in enumerate(range(100, 300, 8)):
        found = boxes(box(300, y)).replace(keypoints=np.array([[[500.0, 50, 1]]]))
        analytics(Frame("a", number, number / 10, PICTURE), found)
    image = cv2.imdecode(np.frombuffer(analytics.snapshot(1), np.uint8), cv2.IMREAD_COLOR)
    assert image[50, 500].min() > 120
