import numpy as np
import pytest

from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.formats.reading import read_architecture
from yolo2dpu.network.model import Model
from yolo2dpu.training.start import suited_size, with_suited_anchors


@pytest.fixture(scope="module")
def tiny():
    plan = read_architecture("yolov3-tiny")
    return Model(plan.graph, tuple(plan.heads))


@pytest.fixture(scope="module")
def heads_for_flat_boxes(tiny):
    sides = np.random.default_rng(0).uniform(1, 3, (200, 1)) * (100, 8)
    model, _ = with_suited_anchors(tiny, sides)
    return model.heads


@pytest.mark.parametrize(
    ("pictures", "size"),
    [([(640, 480)], (416, 320)), ([(1080, 1920)], (256, 416)), ([(640, 480), (480, 640)], (416, 416))],
)
def test_the_size_follows_the_shape_of_the_pictures(tiny, pictures, size):
    assert suited_size(tiny, np.array(pictures), Dpu()) == size


def test_anchors_that_suit_the_boxes_stay(tiny):
    sides = np.random.default_rng(0).uniform(30, 150, (200, 1)) * (1, 1.1)
    model, _ = with_suited_anchors(tiny, sides)
    assert model.heads == tiny.heads


def test_new_anchors_have_the_shape_of_the_boxes(heads_for_flat_boxes):
    for head in heads_for_flat_boxes:
        assert all(10 < width / height < 15 for width, height in head.anchors)


def test_the_coarser_head_gets_the_larger_anchors(heads_for_flat_boxes):
    coarse, fine = heads_for_flat_boxes
    assert min(coarse.anchors) >= max(fine.anchors)
