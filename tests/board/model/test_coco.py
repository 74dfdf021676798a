import numpy as np
import pycocotools.mask
import pytest

from support.task_heads import random_detections
from yolo2dpu.board.model.coco import coco_members, rle_of
from yolo2dpu.board.model.masks import BoxMask


def by_pycocotools(mask):
    encoded = pycocotools.mask.encode(np.asfortranarray(mask, np.uint8))
    return {"size": encoded["size"], "counts": encoded["counts"].decode()}


@pytest.mark.parametrize("size", [(128, 64), (5, 3), (1500, 900)])
def test_masks_are_encoded_as_pycocotools_does(size):
    for found in random_detections("segment", size)[:8]:
        assert rle_of(found.box_mask) == by_pycocotools(found.mask)


@pytest.mark.parametrize(
    "box", [(0, 0, 40, 30), (3, 0, 9, 30), (39, 29, 40, 30), (0, 0, 1, 1), (7, 7, 7, 7), (9, 9, 2, 2)]
)
def test_a_mask_that_fills_its_box_is_encoded_as_pycocotools_does(box):
    mask = BoxMask(np.ones((3, 4, 1)), np.ones(1), box, (40, 30), (0, 0, 4, 3))
    expected = np.zeros((30, 40), bool)
    expected[box[1] : box[3], box[0] : box[2]] = True
    assert rle_of(mask) == by_pycocotools(expected)


def test_keypoints_are_a_flat_list():
    found = random_detections("pose")
    assert coco_members(found.as_json()[0])["keypoints"] == pytest.approx(found.keypoints[0].ravel(), abs=0.005)
