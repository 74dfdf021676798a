"""Which tiles a tiled model is calibrated on."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from yolo2dpu.board.model.tiling import Tiling
from yolo2dpu.calibration.holdout import split
from yolo2dpu.calibration.inputs import feed_of
from yolo2dpu.pipeline.reading import given_model
from yolo2dpu.pipeline.settings import Settings


@pytest.fixture(scope="module")
def model():
    return replace(given_model(Settings()), tiling=Tiling(2, 2, 0.1))


def picture(index):
    """A ground whose grey tells the index, with one white disc, which only the first tile shows."""
    return cv2.circle(np.full((300, 300, 3), 40 + index, np.uint8), (60, 60), 25, (255, 255, 255), -1)


@pytest.fixture(scope="module")
def sample(model):
    return feed_of(model, picture, 32, most=16, batch=5, seed=0).sample


def test_most_tiles_hold_an_object_although_few_do(sample):
    assert len(sample) == 16
    assert 12 <= sum(each.max() == 255 for each in sample) < 16


def test_the_hold_out_has_the_tiles_of_the_hold_out_pictures_and_no_others(sample):
    pictures = sample[:, 80, 80, 0] - 40
    is_held_out = np.isin(pictures, split(32, 0).holdout)
    assert set(np.flatnonzero(is_held_out)) == set(split(16, 0).holdout)


def test_a_single_picture_gives_its_tiles(model):
    assert len(feed_of(model, picture, 1, most=16, batch=5, seed=0).sample) == 4
