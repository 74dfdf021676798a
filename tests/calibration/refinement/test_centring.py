from dataclasses import replace

import numpy as np
import pytest

from support.models import conv, head, net, shortcut
from yolo2dpu.calibration.feed import Feed
from yolo2dpu.calibration.recipe import Recipe
from yolo2dpu.calibration.refinement import STEPS
from yolo2dpu.calibration.refinement.lanes import use_idle_lanes
from yolo2dpu.calibration.sensitivity.head_error import HoldoutError
from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations
from yolo2dpu.network.runner import tensors_runner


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


def test_every_first_breakpoint_is_at_the_bottom_of_the_range(breakpoints):
    for steps in breakpoints:
        assert (steps[0] == -128).all()


# The activations of copies lie a fraction of a step apart. All other steps are exact.
@pytest.mark.parametrize(("steps", "share"), [(STEPS[:-2], 1e-3), (STEPS[:-1], 0.03)], ids=["exact", "with copies"])
def test_the_channel_maps_follow_every_tensor_through_every_float_step(smooth, state_of, images, steps, share):
    first = state_of(with_piecewise_activations(smooth))
    state = replace(first, context=replace(first.context, widen=0.5))
    for step in steps:
        state = step(state)
    originals = [each.originals[~each.is_constant] for each in state.maps.values()]
    has_copies = any(len(set(each)) < len(each) for each in originals)
    assert has_copies == (use_idle_lanes in steps)

    names = [layer.name for layer in state.graph.layers[1:]]
    tensors = zip(names, *(tensors_runner(each.graph, names)(images[0]) for each in (state, first)), strict=True)
    for name, found, original in tensors:
        tolerance = share * np.abs(found).max()
        np.testing.assert_allclose(found, state.maps[name](original), atol=tolerance, err_msg=name)
