import numpy as np
import pytest

from yolo2dpu import Detections
from yolo2dpu.board.model.preprocessing import Preprocessor
from yolo2dpu.training.augment import Augmenter

RED = 200


def augmented(**options):
    """Augmented copies of a black picture with a red box at its left, in which that box is still well in sight."""
    picture = np.zeros((90, 120, 3), np.uint8)
    picture[20:50, 5:45] = 0, 0, RED
    truth = Detections(np.array([[5.0, 20, 45, 50]]), np.ones(1), np.array([2]), "abc")
    augmenter = Augmenter(Preprocessor(64, 64, 3, "letterbox", 0), **options)
    random = np.random.default_rng(0)
    results = [augmenter(picture, truth, random) for _ in range(40)]
    in_sight = [(pixels, boxes.corners[0]) for pixels, boxes in results if len(boxes) and not boxes.ignored[0]]
    assert len(in_sight) > 20
    return in_sight


@pytest.mark.parametrize("varies", [True, False])
def test_a_box_follows_its_object(varies):
    for pixels, corners in augmented(mirror=varies, recolour=varies):
        rows, columns = np.nonzero(pixels[..., 0] > pixels.max() / 2)
        np.testing.assert_allclose(corners, [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=0.75)


@pytest.mark.parametrize("mirror", [True, False])
def test_an_object_changes_sides_only_with_mirroring(mirror):
    assert any(corners[0] > 32 for _, corners in augmented(mirror=mirror)) == mirror


def test_recolouring_varies_the_brightness():
    assert len({pixels.max() for pixels, _ in augmented(recolour=True)}) > 10


def test_without_recolouring_the_brightness_stays():
    assert {pixels.max() for pixels, _ in augmented(recolour=False)} == {RED}
