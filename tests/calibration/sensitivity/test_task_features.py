import numpy as np
import pytest

from support.task_models import task_model
from yolo2dpu.board.model.description import ANGLE, COEFFICIENTS, KEYPOINTS
from yolo2dpu.calibration.sensitivity.head_error import floor_scores, total_error


def one_box(model, distances=(1, 1, 1, 1)):
    """Outputs that are zero but for one sure box, in the cell at row 2 and column 5, and no score elsewhere."""
    outputs = [np.zeros((1, *shape), np.float32) for shape in model.description.shapes]
    outputs[0][0, 2, 5] = distances
    outputs[1][:] = -50
    outputs[1][0, 2, 5, 0] = 50
    return outputs


def error_of(model, references, output, place, change=0.1):
    """The head error from a change to the values at `place` in one output."""
    outputs = [values.copy() for values in references]
    outputs[output][0][place] += change
    return float(total_error(model, outputs, references))


def test_a_keypoints_move_counts_by_the_area_of_its_box():
    model = task_model(KEYPOINTS)
    small = error_of(model, one_box(model), 2, (2, 5, 0))
    assert small > 0
    assert error_of(model, one_box(model, (3, 2, 3, 2)), 2, (2, 5, 0)) == pytest.approx(small / 6)


def test_a_hidden_keypoint_may_move_but_not_appear():
    model = task_model(KEYPOINTS)
    references = one_box(model)
    references[2][0, 2, 5, 5] = -30
    assert error_of(model, references, 2, (2, 5, 3)) < 1e-9
    assert error_of(model, references, 2, (2, 5, 5), change=60) > 0.01


def test_a_turn_costs_a_long_box_more_than_a_square():
    model = task_model(ANGLE)
    square = error_of(model, one_box(model), 2, (2, 5, 0))
    assert error_of(model, one_box(model, (3, 1, 3, 1)), 2, (2, 5, 0)) > 2 * square > 0


def test_prototypes_count_exactly_inside_the_box():
    model = task_model(COEFFICIENTS)
    references = one_box(model, (1.5, 0.5, 0.5, 2.5))  # cells 4 to 6 across and 2 to 5 down, of two pixels each
    references[2][0, 2, 5] = 1
    outside = np.ones((16, 16), bool)
    outside[4:10, 8:12] = False
    assert error_of(model, references, 3, outside) < 1e-9
    assert error_of(model, references, 3, (4, 8)) == pytest.approx(error_of(model, references, 3, ~outside) / 24)
    assert error_of(model, references, 3, (9, 11)) > 1e-4


def test_coefficients_count_only_where_a_mask_is_in_doubt():
    model = task_model(COEFFICIENTS)
    references = one_box(model)
    references[3][:] = 1
    in_doubt = error_of(model, references, 2, (2, 5, 0))
    references[2][0, 2, 5] = 2
    assert error_of(model, references, 2, (2, 5, 0)) < in_doubt / 1000


@pytest.mark.parametrize("role", [KEYPOINTS, COEFFICIENTS, ANGLE])
def test_only_scores_are_floored(role):
    model = task_model(role)
    for index, shape in enumerate(model.description.shapes):
        floored = floor_scores(model, index, np.full(shape, -20, np.float32))
        assert (floored > -20).any() == (index == 1)
