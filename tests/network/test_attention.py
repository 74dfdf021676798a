"""Attention in int8, against a float softmax and against a slow reading of the method in Python's own integers."""

import numpy as np
import pytest

from yolo2dpu.network import softmax
from yolo2dpu.network.attention import ScoreShifts, attend


def random_inputs(pixels, channels=32, seed=0):
    """Queries and keys whose products are about 5000, and values whose channels have means of their own."""
    random = np.random.default_rng(seed)
    queries, keys = random.normal(0, 30, (2, pixels, channels))
    values = random.normal(0, 25, (pixels, 16)) + random.normal(0, 25, 16)
    return [each.round().clip(-128, 127).astype(np.int8) for each in (queries, keys, values)]


def error(inputs, positions, position):
    """The norm of the int8 result's error, as a share of the norm of a float softmax's result."""
    queries, keys, values = (np.ldexp(each.astype(float), -at) for each, at in zip(inputs, positions, strict=True))
    scores = queries @ keys.T
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    wanted = weights / weights.sum(axis=1, keepdims=True) @ values
    found = np.ldexp(attend(inputs, positions, position), -(position or 0))
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


@pytest.mark.parametrize("pixels", [1, 4, 12, 169, 256, 400, 1024])
@pytest.mark.parametrize(
    "products", [40, 16, 12, 11, 7, 6], ids=["uniform", "flat", "usual", "sharp", "wild", "wilder"]
)
def test_it_is_near_a_float_softmax(pixels, products):
    assert error(random_inputs(pixels), (products - products // 2, products // 2, 4), 4) < 0.07


def test_scores_beyond_every_shift_still_pick_a_key_that_is_clearly_the_best():
    queries, keys, values = inputs = random_inputs(169)
    products = queries.astype(int) @ keys.T
    second, best = np.sort(products)[:, -2:].T
    is_clear = best - second > 400
    assert is_clear.mean() > 0.7
    found = attend(inputs, (-3, -2, 4), 4)
    np.testing.assert_allclose(found[is_clear], values[products.argmax(axis=1)][is_clear], rtol=0.05, atol=1)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("channels", [32, 36])
def test_no_maximum_clips(sign, channels):
    queries, keys, values = random_inputs(30, channels)
    queries[:] = -128
    keys[:, 1:] = -128 if sign > 0 else 127
    assert error((queries, keys, values), (7, 4, 4), 4) < 0.05


def test_calibration_gets_real_values():
    assert error(random_inputs(169), (7, 5, 3), None) < 0.03


@pytest.mark.parametrize("pixels", [256, 2900])
def test_the_logarithm_is_within_a_step_and_a_half(pixels):
    totals = np.arange(117, 117 * pixels)
    wanted = 32 * np.log(totals / 117) - 128
    assert np.abs(softmax.logarithm(pixels)(totals) - wanted).max() < 1.5


def rounded(total, shift):
    return max(-128, min(127, (2 * total + 2**shift) // 2 ** (shift + 1)))


def dot(first, second):
    return sum(int(a) * int(b) for a, b in zip(first, second, strict=True))


def curved(curve, key, value):
    variant = key % len(curve.breakpoints)
    pieces = [max(0, value - int(breakpoint)) for breakpoint in curve.breakpoints[variant]]
    return rounded(dot(pieces, curve.slope_deltas[variant]), 5)


def slow_row(query, keys, values, shifts, output_shift):
    """One pixel's result, one int8 after another in the order in which the DPU makes them."""
    sums = [dot(query, key) for key in keys]
    for shift in shifts.maxima:
        maximum = max(rounded(each, shift) for each in sums)
        sums = [each - maximum * 2**shift for each in sums]

    def exponentials(curve, bias):
        scores = [rounded(each + bias * 2**shifts.scores, shifts.scores) for each in sums]
        return [curved(curve, key, score) for key, score in enumerate(scores)]

    total = sum(exponentials(softmax.EXPONENTIAL, 124))
    all_ramps, weights, bias = softmax.logarithm(len(keys))
    ramps = [
        rounded(total * int(weight) + int(offset) * 2**each.shift, each.shift)
        for each in all_ramps
        for weight, offset in zip(each.weights, each.biases, strict=True)
    ]
    logarithm = rounded(dot(ramps, weights) + bias * 256, 8)
    row = [0] * values.shape[1]
    for band in softmax.bands(len(keys)):
        probabilities = exponentials(band.curve, band.bias - logarithm)
        terms = [rounded(dot(probabilities, column), band.position + output_shift) for column in values.T]
        row = [rounded(before + term, 0) for before, term in zip(row, terms, strict=True)]
    return row


@pytest.mark.parametrize(("pixels", "queries_position"), [(3, 7), (35, 7), (35, 3), (270, 8)])
def test_it_equals_the_slow_reference(pixels, queries_position):
    queries, keys, values = inputs = random_inputs(pixels)
    shifts = ScoreShifts.of(32, queries_position, 4)
    wanted = [slow_row(query, keys, values, shifts, output_shift=-1) for query in queries[:12]]
    assert attend(inputs, (queries_position, 4, 4), 5)[:12].tolist() == wanted
