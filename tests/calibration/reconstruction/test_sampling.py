from dataclasses import replace

import numpy as np
import pytest

from yolo2dpu.calibration.reconstruction.sampling import draw_pixels, patches_at
from yolo2dpu.network.convolvers import convolver
from yolo2dpu.network.graph import Shape, new_conv


def random_conv(size, stride, padding):
    weights = np.random.default_rng(0).integers(-128, 128, (size, size, 5, 3)).astype("f")
    return replace(new_conv("c", "x", weights, None), stride=(stride, stride), padding=padding)


@pytest.mark.parametrize(
    ("size", "stride", "padding"), [(3, 1, "SAME"), (3, 2, "SAME"), (6, 2, "VALID"), (1, 1, "SAME")]
)
def test_the_patches_give_the_simulators_sums(size, stride, padding):
    conv = random_conv(size, stride, padding)
    inputs = np.random.default_rng(1).integers(-128, 128, (2, 10, 13, 5), np.int8)
    sums = convolver(conv)(inputs)
    patches = patches_at(conv, inputs, Shape(*sums.shape[1:]), np.arange(sums[..., 0].size))
    found = (patches.reshape(len(patches), -1) - 128.0) @ conv.weights.reshape(-1, 3)
    np.testing.assert_array_equal(found, sums.reshape(-1, 3))


@pytest.mark.parametrize("side", [100, 800])
def test_sensitive_pixels_are_drawn_far_more_often_and_the_background_still_is(side):
    by_pixel = np.zeros((4, side, side), "f")
    by_pixel[1, :, : side // 4] = 1
    draw = draw_pixels(random_conv(3, 1, "SAME"), by_pixel, np.random.default_rng(0))
    assert 0.75 < by_pixel.ravel()[draw.pixels].mean() < 0.85
    assert set(draw.pixels // side**2) == {0, 1, 2, 3}
