from support.board import blank_frame, cats
from yolo2dpu.board.steps import ScoreThreshold


def test_a_score_threshold_keeps_the_boxes_that_reach_it():
    assert ScoreThreshold(0.5)(blank_frame(), cats(0.9, 0.5, 0.49)) == cats(0.9, 0.5)


def test_a_score_threshold_takes_a_frame_with_no_boxes():
    assert ScoreThreshold(0.5)(blank_frame(), cats()) == []
