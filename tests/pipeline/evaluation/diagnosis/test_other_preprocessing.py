"""A model that is changed for a trial computes what it would if it had been read with the advised settings."""

import numpy as np
import pytest

from yolo2dpu.network.formats.families import IMAGENET
from yolo2dpu.network.pixels import Pixels, taking_rgb
from yolo2dpu.network.runner import runner
from yolo2dpu.pipeline.evaluation.diagnosis.other_preprocessing import with_pixels
from yolo2dpu.pipeline.reading import given_model
from yolo2dpu.pipeline.settings import Settings

CAFFE = Pixels("bgr", 255, (104, 117, 123), (50, 60, 70))


@pytest.mark.parametrize(("old", "new"), [(CAFFE, IMAGENET), (IMAGENET, CAFFE), (CAFFE, Pixels("bgr"))])
def test_one_conversion_of_pixels_takes_the_place_of_another(old, new):
    images = np.random.default_rng(0).integers(0, 256, (1, 32, 32, 3), np.uint8)
    changed = with_pixels(given_model(Settings(size=32, **vars(old))), new)
    expected = taking_rgb(given_model(Settings(size=32)).graph, new)
    for output, right in zip(runner(changed.graph)(images), runner(expected)(images), strict=True):
        np.testing.assert_allclose(output, right, atol=1e-3)
