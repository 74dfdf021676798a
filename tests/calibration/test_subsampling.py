import numpy as np
import pytest

from yolo2dpu.calibration.subsampling import pixel_step


@pytest.mark.parametrize("width", [1, 13, 48, 60, 105, 208])
def test_the_step_takes_few_enough_pixels_and_some_from_every_column(width):
    for height in range(1, 200):
        taken = np.arange(0, height * width, pixel_step(height * width, width, 1024))
        assert min(height * width, 128) <= len(taken) <= 1024
        assert len(set(taken % width)) == width
