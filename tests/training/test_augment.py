import numpy as np
import pytest

from yolo2dpu import Detections
from yolo2dpu.board.model.preprocessing import Preprocessor
from yolo2dpu.training.augment import Augmenter, Example

RED = 200


def augmented(**options):
    """Augmented copies of a black picture with a red box at its left, in which that box is still well in sight."""
    picture = np.zeros((90, 120, 3), np.uint8)
    picture[20:50, 5:45] = 0, 0, RED
    truth = Detections(np.array([[5.0, 20, 45, 50]]), np.ones(1), np.array([2]), "abc")
    augmenter = Augmenter(Preprocessor(64, 64, 3, "letterbox", 0), **options)
    random = np.random.default_rng(0)
    results = [augmenter.whole(Example(picture, truth), random) for _ in range(40)]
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


def test_a_mosaic_shows_an_object_of_each_picture_with_its_box():
    def with_a_square(index):
        picture = np.zeros((300, 400, 3), np.uint8)
        left = 20 + 100 * index
        picture[40:80, left : left + 40] = 50 * (index + 1)
        return Example(
            picture, Detections(np.array([[left, 40.0, left + 40, 80]]), np.ones(1), np.array([index]), "abcd")
        )

    augmenter = Augmenter(Preprocessor(128, 96, 3, "letterbox", 0), recolour=False)
    random = np.random.default_rng(0)
    for _ in range(20):
        pixels, truth = augmenter.mosaic(list(map(with_a_square, range(4))), random)
        assert truth.class_indices.tolist() == [0, 1, 2, 3]
        for index, corners in enumerate(truth.corners):
            left, top, right, bottom = corners.round().astype(int)
            assert (pixels[top + 1 : bottom - 1, left + 1 : right - 1] == 50 * (index + 1)).all()
        assert np.count_nonzero(pixels[..., 0]) == pytest.approx(truth.sizes.prod(axis=1).sum(), rel=0.15)


@pytest.mark.parametrize("is_crowd", [False, True])
def test_a_large_box_keeps_a_picture_out_of_mosaics_unless_it_is_a_crowd(is_crowd):
    truth = Detections(np.array([[0.0, 0, 60, 60]]), np.ones(1), np.array([0]), "a", ignored=np.array([is_crowd]))
    augmenter = Augmenter(Preprocessor(64, 64, 3, "letterbox", 0))
    assert augmenter.fits_a_quadrant(Example(np.zeros((64, 64, 3), np.uint8), truth)) == is_crowd
