import pytest

from yolo2dpu.calibration.holdout import split


@pytest.mark.parametrize(("count", "training", "holdout"), [(2, 1, 1), (10, 8, 2), (128, 112, 16), (1000, 224, 32)])
def test_each_of_the_first_images_is_in_one_part(count, training, holdout):
    parts = split(count, seed=0)
    assert len(parts.holdout) == holdout
    assert sorted([*parts.training, *parts.holdout]) == list(range(training + holdout))


def test_a_single_image_is_in_both_parts():
    assert [part.tolist() for part in split(1, seed=0)] == [[0], [0]]
