from dataclasses import replace

import numpy as np
import pytest

from yolo2dpu.calibration.channel_maps import ChannelMap
from yolo2dpu.calibration.positions import with_rounded_parameters
from yolo2dpu.calibration.reconstruction.pieces import input_histogram, with_best_integers
from yolo2dpu.calibration.sensitivity.tensors import pixel_weights
from yolo2dpu.network.arithmetic import round_breakpoints
from yolo2dpu.network.graph import Activate, Activation, PiecewiseLinear, Shape
from yolo2dpu.network.simulator import Fixed, simulate_layer

POSITION = 3
SCALES = np.linspace(0.6, 1.1, 12)
SILU = Activate(name="pieces", activation=Activation("silu", "silu"))
SCALED = ChannelMap.selecting(np.arange(12)).scaled(SCALES)


@pytest.fixture(scope="module")
def nearest():
    """A SiLU's pieces for inputs and results that are multiplied by `SCALES`, rounded to the nearest integers."""
    layer = PiecewiseLinear(
        name="pieces",
        inputs=("sums",),
        breakpoints=np.outer([-5.416, -0.671, 0.659, 5.134], SCALES).astype("f"),
        slopes=np.outer([-0.063, 0.4954, 1.063, 1.0027], np.ones(12)).astype("f"),
        position=POSITION + 1,
        weights_position=6,
    )
    return with_rounded_parameters(replace(layer, breakpoints=round_breakpoints(layer, POSITION)))


def solved(layer, integers, channel_map=SCALED):
    histogram = input_histogram(integers, pixel_weights(np.ones(integers.shape[:3])))
    return with_best_integers(layer, SILU, (channel_map, channel_map), histogram, POSITION)


def squared_errors(layer, integers):
    """Each channel's mean squared distance from the SiLU, as far as int8 holds that. Copies are averaged."""
    inputs = Fixed(integers, POSITION)
    results = simulate_layer(layer, [inputs], Shape(*integers.shape[1:])).real()
    found = results.reshape(*integers.shape[:3], 12, -1).mean(axis=-1)
    values = inputs.real().reshape(*found.shape, -1)[..., 0]
    wanted = np.minimum(values / (1 + np.exp(-values / SCALES)), 127 / 2**layer.position)
    return np.mean((found - wanted) ** 2, axis=(0, 1, 2))


def test_the_chosen_integers_are_never_worse_than_the_nearest_ones_on_their_inputs(nearest):
    seen = np.random.default_rng(0).normal(0, 14, (1, 30, 30, 12)).round().astype(np.int8)
    assert (squared_errors(solved(nearest, seen), seen) <= squared_errors(nearest, seen)).all()


def test_the_chosen_integers_beat_the_nearest_ones_on_other_inputs(nearest):
    seen, unseen = np.random.default_rng(0).normal(0, 14, (2, 1, 100, 100, 12)).round().astype(np.int8)
    shares = squared_errors(solved(nearest, seen), unseen) / squared_errors(nearest, unseen)
    assert shares.max() < 1.05
    assert shares.min() < 0.6  # four pieces leave the rest, however they are rounded


@pytest.mark.parametrize("value", [-128, 0, 127])
def test_a_channel_that_was_constant_keeps_a_sound_function_that_the_dpu_can_run(nearest, value):
    layer = solved(nearest, np.full((1, 2, 2, 12), value, np.int8))
    every_input = np.arange(-128, 128).astype(np.int8).repeat(12).reshape(1, 1, 256, 12)
    assert squared_errors(layer, every_input).max() < 0.2**2
    assert not (layer.breakpoints * 2**POSITION % 2).any()
    assert not (layer.slopes % 1).any()


def test_the_mean_of_two_copies_is_much_closer_than_one_channel_can_be(nearest):
    integers = np.random.default_rng(0).normal(0, 14, (1, 30, 30, 12)).round().astype(np.int8)
    twice = np.arange(12).repeat(2)
    copied = integers[..., twice]
    layer = solved(nearest.take_outputs(twice), copied, SCALED.take(twice))
    assert squared_errors(layer, copied).mean() < 0.5 * squared_errors(solved(nearest, integers), integers).mean()
