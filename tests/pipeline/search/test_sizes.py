"""Which sizes and pruning levels a search considers."""

import math
from dataclasses import replace

import pytest

from support.attention_models import attention_model
from yolo2dpu.board.model.tiling import Tiling
from yolo2dpu.dpu.checks import find_problems
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.pipeline.reading import given_model
from yolo2dpu.pipeline.search.sizes import Variant, input_sizes, largest_variants, promising_variants, widened
from yolo2dpu.pipeline.settings import Settings

SQUARES = [(side, side) for side in range(640, 64, -32)]


@pytest.fixture(scope="module")
def model():
    """The demo's, whose own size is 160x160."""
    return given_model(Settings())


def within(side):
    """A test that passes for as many cycles as an unpruned square of that side takes."""
    return lambda variant: math.prod(variant.size) * (1 - variant.prune) * (1 + variant.widen) <= side**2


def test_sizes_go_up_to_twice_the_models_own_in_the_frames_shape(model):
    assert input_sizes(model, (640, 480), Dpu())[0] == (320, 256)


def test_a_tiled_models_sizes_have_the_shape_of_a_tile(model):
    tiled = replace(model, tiling=Tiling(4, 1))
    assert all(width < height for width, height in input_sizes(tiled, (1280, 720), Dpu()))


def test_no_size_is_too_large_for_attention():
    model = attention_model().resized(400, 400)
    largest, _ = input_sizes(model, (1000, 1000), Dpu())[0]
    assert largest == 440
    assert find_problems(model.resized(448, 448).graph, Dpu())


def test_each_pruning_level_gets_the_largest_size_that_it_allows():
    expected = [Variant((416, 416)), Variant((448, 448), 0.15), Variant((480, 480), 0.3)]
    assert largest_variants(SQUARES, [0.3, 0, 0.15], within(416)) == expected


def test_a_level_that_allows_no_larger_size_is_left_out():
    assert largest_variants(SQUARES, [0, 0.01], within(416)) == [Variant((416, 416))]


def test_with_time_to_spare_the_models_own_size_is_still_tried():
    variants = promising_variants(SQUARES, (320, 320), [0, 0.3], within(1000))
    assert {Variant((640, 640)), Variant((320, 320))} <= set(variants)
    assert not any(variant.prune for variant in variants)


def test_nothing_is_promising_at_a_rate_that_no_size_reaches():
    assert promising_variants(SQUARES, (320, 320), [0, 0.3], within(32)) == []


def test_widening_takes_no_more_than_the_spare_time():
    assert widened((416, 416), within(440)) == Variant((416, 416), 0, 0.1)
