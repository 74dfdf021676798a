"""What the labels of boxes say, and how keypoints, masks and rotated boxes are drawn."""

import numpy as np
import pytest

from yolo2dpu.board import Detection
from yolo2dpu.board.model.drawing import annotated
from yolo2dpu.board.model.masks import BoxMask

PICTURE = np.zeros((480, 640, 3), np.uint8)


def car(box, track=None):
    found = Detection("car", 2, 0.91, box)
    found.track = track
    return found


@pytest.mark.parametrize(
    ("found", "text"),
    [
        (car((100, 100, 130, 200)), "car 0.91"),
        (car((100, 100, 400, 200), 7), "car #7 0.91"),
        (car((100, 100, 130, 200), 7), "car #7"),
    ],
    ids=["no track", "a wide box", "a narrow box"],
)
def test_a_label_has_the_track_and_the_score_if_there_is_room(written, found, text):
    annotated(PICTURE, [found])
    assert list(written) == [text]


def test_a_box_with_no_room_for_its_name_keeps_its_number(written):
    tall = 0, 100, 30, 300
    annotated(PICTURE, [car((40, *tall[1:]), track) for track in (1, 2, 3, 4)] + [car(tall, 5)])
    assert list(written) == ["car #1", "car #2", "car #3", "car #4", "#5"]


def painted(found):
    return annotated(PICTURE, [found]).any(axis=2)


def posed(count, hidden=()):
    """A box with keypoints in a row, 30 pixels apart."""
    found = car((10, 50, 630, 400))
    found.keypoints = np.array([[50 + 30 * index, 200, 0.1 if index in hidden else 0.9] for index in range(count)])
    return found


def test_seventeen_keypoints_are_joined_and_a_hidden_one_is_left_out_with_its_lines():
    assert painted(posed(17))[200, 50:531].all()
    without_last = painted(posed(17, hidden=[16]))
    assert without_last[200, 50:501].all()
    assert not without_last[200, 510:600].any()


def test_other_numbers_of_keypoints_are_dots():
    assert painted(posed(4))[200, 50:171:15].tolist() == [True, False] * 4 + [False]


def test_a_rotated_box_is_drawn_in_place_of_the_upright_one():
    found = car((200, 100, 400, 300))
    found.rotated = 300, 200, 200, 60, np.pi / 4
    drawn = painted(found)
    assert drawn[271, 371]  # the middle of its lower right end
    assert not drawn[290, 200]


@pytest.mark.parametrize("size", [(640, 480), (160, 120)])
def test_a_mask_is_translucent_and_fits_the_picture(size):
    left_half = np.array([[[1], [-1]]])
    found = car((0, 0, 640, 480))
    found.box_mask = BoxMask(left_half, np.ones(1), (0, 0, *size), size, (0, 0, 2, 1))
    on_black = annotated(PICTURE, [found])
    on_grey = annotated(PICTURE + 100, [found])
    assert on_black[240, 310].all()
    assert not on_black[240, 330].any()
    assert (on_grey - on_black)[240, 310].tolist() == [50, 50, 50]
