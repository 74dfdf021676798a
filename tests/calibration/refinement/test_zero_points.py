from dataclasses import replace

import numpy as np
import pytest

from support.models import conv, head, net, pool, route, shortcut
from yolo2dpu.calibration.refinement import STEPS
from yolo2dpu.calibration.refinement.placement import place_tensors
from yolo2dpu.calibration.refinement.zero_points import add_zero_points
from yolo2dpu.dpu.cycles import total_cycles
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations
from yolo2dpu.network.runner import runner, tensors_runner


def silu(filters, size=1, stride=1, groups=1):
    return conv(filters, size, stride, "swish", groups)


# In each, the first activation has that reader.
LOWERED = {
    "1x1": [silu(12, 3), silu(8)],
    "padded": [silu(8, 3), silu(8, 3)],
    "strided": [silu(8, 3), silu(8, 3, 2)],
    "add": [silu(8, 3), silu(8, 3), shortcut(-2), silu(8, 3)],
    "pool and concat": [silu(8, 3), pool(3, 1), route(-1, -2), silu(8, 3)],
}
NOT_LOWERED = {
    "padded, with no idle lane": [silu(12, 3), silu(8, 3)],
    "padded depthwise": [silu(8, 3), silu(8, 3, groups=8)],
    "add with an activation": [silu(8, 3), silu(8), shortcut(-2, "leaky")],
}


@pytest.fixture(scope="module")
def after(model_of, state_of):
    """Gives a model of some layers with its pieces, and its state after some steps."""

    def run(layers, steps, gain=1):
        model = with_piecewise_activations(model_of(net(*layers, head())))
        first = model.graph.convs[0]
        model = model.with_graph(model.graph.replacing([replace(first, weights=first.weights * gain)]))
        state = state_of(model)
        for step in steps:
            state = step(state)
        return model, state

    return run


@pytest.mark.parametrize("name", [*LOWERED, *NOT_LOWERED])
def test_a_zero_point_is_given_where_it_can_be_undone_and_changes_no_output_at_any_edge(after, images, name):
    model, state = after((LOWERED | NOT_LOWERED)[name], STEPS[: STEPS.index(add_zero_points) + 4])
    assert (state.graph.piecewise[0].offsets is not None) == (name in LOWERED)
    assert total_cycles(state.graph, Dpu()) == total_cycles(model.graph, Dpu())
    (found,), (wanted,) = runner(state.graph)(images[:2]), runner(model.graph)(images[:2])
    np.testing.assert_allclose(found, wanted, atol=2e-4 * np.abs(wanted).max())


def test_a_zero_point_narrows_the_range_that_an_activation_needs(after, images):
    model, state = after(LOWERED["1x1"], STEPS[: STEPS.index(add_zero_points) + 1])
    names = [model.graph.piecewise[0].name]
    runs = [tensors_runner(graph, names) for graph in (state.graph, model.graph)]
    lowered, original = (np.abs([run(image) for image in images]).max() for run in runs)
    assert lowered < 0.8 * original


@pytest.mark.parametrize("name", ["1x1", "padded"])
def test_a_zero_point_lowers_the_error_of_rounding_an_activation_on_other_images(after, other_images, name):
    def rounding_error(steps):
        _, state = after(LOWERED[name], steps[: steps.index(place_tensors) + 1], gain=8)  # as a trained SiLU
        activation = state.graph.piecewise[0].name
        run = tensors_runner(state.graph, [activation])
        values = np.concatenate([run(image)[0] for image in other_images])
        scale = 2.0 ** state.positions.outputs[activation]
        errors = np.clip(np.rint(values * scale), -128, 127) / scale - values
        channel_map = state.maps[activation]
        varies = ~channel_map.is_constant
        return np.square(errors[..., varies] / channel_map.scales[varies]).mean()

    without = [step for step in STEPS if step is not add_zero_points]
    assert rounding_error(STEPS) < 0.6 * rounding_error(without)


def test_the_edges_of_an_int8_convolution_are_as_accurate_as_its_middle(after, other_images):
    _, state = after(LOWERED["padded"], STEPS)
    (found,), (wanted,) = runner(state.quantized())(other_images), runner(state.context.teacher.graph)(other_images)
    errors = np.square(found - wanted).mean(axis=(0, 3))
    middle = errors[1:-1, 1:-1].mean()
    assert middle < 0.01 * wanted.var()
    assert max(edge.mean() for edge in (errors[0], errors[-1], errors[:, 0], errors[:, -1])) < 2 * middle
