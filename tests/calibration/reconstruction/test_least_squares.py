from dataclasses import replace

import numpy as np
import pytest

from yolo2dpu.calibration.reconstruction.cholesky import factorize_in_place
from yolo2dpu.calibration.reconstruction.gptq import real_solution, round_solution
from yolo2dpu.calibration.reconstruction.least_squares import Damping, Rows, solve
from yolo2dpu.network.graph import new_conv

ROWS = 6000
INPUTS = 600  # more than one panel of the Gram matrix
TRUTH = np.random.default_rng(1).normal(0, 20, (INPUTS + 1, 5))  # the last row is the bias
SLIGHT = Damping(1e-4, 0)


def as_rows(patches, targets):
    return Rows((patches + 128).astype(np.uint8), targets.astype("f"), len(patches))


@pytest.fixture(scope="module")
def design():
    """Correlated int8 inputs that are far from 0, as after a zero point, with a last column of ones for the bias."""
    random = np.random.default_rng(0)
    own = random.normal(size=(ROWS, INPUTS)) * 4
    shared = random.normal(size=(ROWS, 20)) @ random.normal(size=(20, INPUTS)) * 3
    return np.column_stack([(own + shared - 50).round().clip(-128, 127), np.ones(ROWS)])


@pytest.fixture(scope="module")
def solution(design):
    conv = new_conv("c", "x", TRUTH[None, None, :-1].astype("f") * 0.97, np.zeros(5, "f"))
    return solve(conv, as_rows(design[:, None, :-1], design @ TRUTH), SLIGHT)


def test_the_solution_is_the_weights_that_made_the_targets(design, solution):
    (found,) = real_solution(solution)
    np.testing.assert_allclose(found[:-1], TRUTH[:-1], atol=0.05)
    assert np.abs(design @ (found - TRUTH)).mean() < 1e-3 * (design @ TRUTH).std()


def test_gptq_rounding_beats_rounding_to_nearest_even_with_a_corrected_bias(design, solution):
    rounded = design @ (round_solution(solution, np.ones(INPUTS + 1))[0] - TRUTH)
    nearest = design @ (np.rint(TRUTH) - TRUTH)
    assert np.square(rounded).mean() < nearest.var(axis=0).mean() / 3


def test_strong_damping_leaves_the_weights_and_corrects_only_the_bias(design):
    conv = new_conv("c", "x", TRUTH[None, None, :-1].astype("f") * 0.97, np.zeros(5, "f"))
    (found,) = real_solution(solve(conv, as_rows(design[:, None, :-1], design @ TRUTH), Damping(1e6, 0)))
    np.testing.assert_allclose(found[:-1], conv.weights[0, 0], atol=0.01)
    np.testing.assert_allclose((design @ found).mean(axis=0), (design @ TRUTH).mean(axis=0), atol=5)


def test_each_channel_of_a_depthwise_layer_is_solved_as_numpy_solves_it():
    random = np.random.default_rng(0)
    patches = random.integers(-128, 128, (500, 9, 4))
    targets = np.einsum("rtc,tc->rc", patches, TRUTH[:9, :4]) + random.normal(300, 200, (500, 4))
    conv = replace(new_conv("c", "x", np.zeros((3, 3, 1, 4), "f"), np.zeros(4, "f")), kind="depthwise")
    found = real_solution(solve(conv, as_rows(patches, targets), Damping(0, 0)))
    for channel in range(4):
        wanted, *_ = np.linalg.lstsq(np.column_stack([patches[..., channel], np.ones(500)]), targets[:, channel])
        np.testing.assert_allclose(found[channel, :, 0], wanted, rtol=1e-3)


def test_the_factor_in_blocks_is_lapacks():
    random = np.random.default_rng(0)
    rows = random.normal(size=(900, 520))
    gram = rows.T @ rows
    below = random.normal(size=(7, 520))
    matrix = np.vstack([np.tril(gram), below])
    factorize_in_place(matrix)
    lower = np.linalg.cholesky(gram)
    np.testing.assert_allclose(matrix, np.vstack([lower, np.linalg.solve(lower, below.T).T]), atol=1e-9)
