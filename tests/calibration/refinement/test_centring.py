import numpy as np
import pytest

from support.models import conv, head, net, shortcut
from yolo2dpu.calibration.feed import Feed
from yolo2dpu.calibration.recipe import Recipe
from yolo2dpu.calibration.sensitivity.head_error import HoldoutError


@pytest.fixture(scope="module")
def smooth(model_of):
    layers = conv(16, 3, 2, "swish"), conv(16, 3, activation="mish", groups=16), conv(16), shortcut(-3, "mish")
    return model_of(net(*layers, head()))


@pytest.fixture(scope="module")
def refined(smooth, images):
    return Recipe().run(smooth, Feed(lambda _: images, 1)).graph


@pytest.fixture(scope="module")
def breakpoints(refined):
    """Those of each piecewise-linear layer, in int8 steps of its input."""
    assert len(refined.piecewise) == 3
    return [layer.breakpoints * 2.0 ** refined.position(layer.inputs[0]) for layer in refined.piecewise]


def test_refinement_beats_min_diffs_with_smooth_activations(smooth, refined, images, other_images):
    plain = Recipe(refine=False).run(smooth, Feed(lambda _: images, 1)).graph
    error = HoldoutError(smooth, other_images)
    assert error(refined) < 0.6 * error(plain)


def test_breakpoints_lie_on_even_steps_within_the_range(breakpoints):
    for steps in breakpoints:
        assert not (steps % 2).any()
        assert steps.min() >= -128


def test_the_first_breakpoint_is_near_the_bottom_of_the_range(breakpoints):
    for steps in breakpoints:
        assert np.median(steps[0]) < -64
