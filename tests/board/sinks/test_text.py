import numpy as np

from support.board import blank_frame, cats
from yolo2dpu.board.sinks.text import TextSink


def test_a_frames_boxes_are_one_line(capsys):
    TextSink().write(blank_frame("a.png"), cats(0.9, 0.456))
    assert capsys.readouterr().out == "a.png: cat 0.90 at 1,2 to 11,22; cat 0.46 at 1,2 to 11,22\n"


def test_a_frame_with_no_boxes_says_so(capsys):
    TextSink().write(blank_frame("a.png"), cats())
    assert capsys.readouterr().out == "a.png: nothing\n"


def test_a_pose_says_how_many_keypoints_are_visible(capsys):
    TextSink().write(blank_frame("a.png"), cats(0.9).replace(keypoints=np.array([[[1, 2, 0.9], [3, 4, 0.1]]])))
    assert capsys.readouterr().out == "a.png: cat 0.90 at 1,2 to 11,22 with 1 of 2 keypoints\n"


def test_a_rotated_box_has_its_centre_size_and_angle(capsys):
    TextSink().write(blank_frame("a.png"), cats(0.9).replace(rotated=np.array([[6, 12, 20, 4, np.pi / 3]])))
    assert capsys.readouterr().out == "a.png: cat 0.90 at 6,12, 20x4 turned by 60 degrees\n"
