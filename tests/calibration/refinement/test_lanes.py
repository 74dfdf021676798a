from dataclasses import replace

import pytest

from support.models import conv, head, net
from yolo2dpu.calibration.feed import Feed
from yolo2dpu.calibration.recipe import Recipe
from yolo2dpu.calibration.refinement.lanes import use_idle_lanes
from yolo2dpu.calibration.refinement.placement import place_tensors
from yolo2dpu.calibration.refinement.state import measure
from yolo2dpu.calibration.sensitivity.head_error import HoldoutError
from yolo2dpu.dpu.cycles import elapsed_cycles, total_cycles
from yolo2dpu.dpu.description import Dpu


@pytest.fixture(scope="module")
def bottleneck(model_of, state_of):
    """A model whose second layer is linear and fills half of a word, with its tensors placed."""
    model = model_of(net(conv(4, 3), conv(6, 3, activation="linear"), conv(18, 3), conv(60, 3), head()))
    return place_tensors(measure(state_of(model)))


def with_coarser_bottleneck(state, bits):
    narrow = state.graph.convs[1].name
    outputs = state.positions.outputs | {narrow: state.positions.outputs[narrow] - bits}
    return replace(state, positions=replace(state.positions, outputs=outputs))


def all_elapsed_cycles(graph):
    return sum(elapsed_cycles(layer, graph, Dpu()) for layer in graph.layers)


def test_idle_lanes_cost_no_arithmetic(bottleneck):
    filled = use_idle_lanes(with_coarser_bottleneck(bottleneck, 4)).graph
    assert filled.shapes != bottleneck.graph.shapes
    assert total_cycles(filled, Dpu()) == total_cycles(bottleneck.graph, Dpu())


def test_widening_costs_no_more_than_it_is_given(model, state_of):
    placed = place_tensors(measure(state_of(model)))
    free = use_idle_lanes(placed).graph
    widened = use_idle_lanes(replace(placed, context=replace(placed.context, widen=0.5))).graph
    assert all_elapsed_cycles(free) < all_elapsed_cycles(widened) <= 1.5 * all_elapsed_cycles(free)


def test_two_copies_of_a_channel_are_one_more_bit(bottleneck, other_images):
    copied = use_idle_lanes(with_coarser_bottleneck(bottleneck, 4))
    assert copied.graph.convs[1].weights.shape[3] == 12
    error = HoldoutError(bottleneck.model, other_images)
    # Each bit is four times the squared error, so this is within half a bit.
    assert 0.5 < error(copied.quantized()) / error(with_coarser_bottleneck(bottleneck, 3).quantized()) < 1.5


def test_a_model_with_pieces_is_widened_unless_widen_is_0_or_it_is_pruned(model_of, images):
    smooth = model_of(net(conv(12, 3, 2, "swish"), conv(48, 3, activation="swish"), conv(96, 3), head()))
    feed = Feed(lambda _: images, 1)
    model = Recipe().with_piecewise(smooth, feed)
    recipes = Recipe(), Recipe(widen=0), Recipe(prune=0.1)
    default, off, pruned = (
        total_cycles(each.calibrated(model, feed, original=smooth).graph, Dpu()) for each in recipes
    )
    assert default > off == pruned == total_cycles(model.graph, Dpu())
