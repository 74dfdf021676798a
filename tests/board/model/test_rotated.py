import cv2
import numpy as np
import pytest

from yolo2dpu.board.model.rotated import rotated_overlaps, vertices, zoomed_boxes
from yolo2dpu.board.model.suppression import MAX_ROTATED_CANDIDATES, kept_rotated_rows


def random_boxes(count, spread=30):
    return np.random.default_rng(0).uniform([0, 0, 5, 5, -4], [spread, spread, 30, 30, 4], (count, 5))


def density(box, points):
    x, y, width, height, angle = box
    turned = (points - complex(x, y)) * np.exp(-1j * angle)
    weights = np.exp(-6 * ((turned.real / width) ** 2 + (turned.imag / height) ** 2))
    return weights / weights.sum()


def test_the_overlap_is_one_less_the_hellinger_distance_of_the_boxes_gaussians():
    boxes = random_boxes(6)
    points = np.arange(-50, 80)[:, None] + 1j * np.arange(-50, 80)
    roots = [np.sqrt(density(box, points)) for box in boxes]
    expected = [[1 - np.linalg.norm(a - b) / 2**0.5 for b in roots] for a in roots]
    np.testing.assert_allclose(rotated_overlaps(boxes, boxes), expected, atol=1e-4)


def test_a_box_of_no_area_overlaps_nothing():
    boxes = np.array([[5.0, 5, 0, 0, 0], [5, 5, 9, 0, 1]])
    assert not rotated_overlaps(boxes, boxes).any()


@pytest.mark.parametrize("spread", [60, 600])
def test_a_box_is_dropped_by_any_better_one_of_its_class(spread):
    boxes = random_boxes(450, spread)
    classes = np.arange(450) % 3
    close = rotated_overlaps(boxes, boxes) > 0.45
    expected = [row for row in range(450) if not np.any(close[row, :row] & (classes[:row] == classes[row]))]
    assert kept_rotated_rows(boxes, classes, 0.45).tolist() == expected[:300]


def test_only_the_best_candidates_are_looked_at():
    boxes = np.tile([5.0, 5, 9, 9, 0], (50_000, 1))
    boxes[MAX_ROTATED_CANDIDATES - 1 :, 0] = 100 * np.arange(1, 50_002 - MAX_ROTATED_CANDIDATES)
    assert kept_rotated_rows(boxes, np.arange(50_000) % 30, 0.45).tolist() == [*range(30), MAX_ROTATED_CANDIDATES - 1]


def test_a_stretched_box_keeps_its_long_axis_and_its_share_of_the_area():
    boxes = random_boxes(20)
    stretched = zoomed_boxes(boxes, (3, 0.5))
    for box, exact, found in zip(boxes, vertices(boxes) * (3, 0.5), vertices(stretched), strict=True):
        ends = [[0, 3], [1, 2]] if box[2] > box[3] else [[0, 1], [2, 3]]
        np.testing.assert_allclose(found[ends].mean(axis=1), exact[ends].mean(axis=1))
        assert cv2.contourArea(np.float32(found)) == pytest.approx(cv2.contourArea(np.float32(exact)), 1e-4)
