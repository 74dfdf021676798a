import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from yolo2dpu.calibration.reconstruction.gptq import round_solution
from yolo2dpu.calibration.reconstruction.least_squares import Damping, NormalEquations
from yolo2dpu.network.graph import new_conv

ROWS = 6000
INPUTS = 900  # more than one panel of the Gram matrix
TRUTH = np.random.default_rng(1).normal(0, 0.2, (INPUTS + 1, 5))  # the last row is the bias


@pytest.fixture(scope="module")
def design():
    """Correlated inputs, with a last column of ones for the bias."""
    random = np.random.default_rng(0)
    own = random.normal(size=(ROWS, INPUTS)) * 0.3
    shared = random.normal(size=(ROWS, 20)) @ random.normal(size=(20, INPUTS)) / 4
    return np.column_stack([own + shared, np.ones(ROWS)]).astype("f")


@pytest.fixture(scope="module")
def solution(design):
    equations = NormalEquations(new_conv("c", "x", TRUTH[None, None, :-1].astype("f") * 0.9, np.zeros(5, "f")))
    for rows in np.split(design, [2500]):
        equations.add(rows[:, None, :-1], (rows @ TRUTH).astype("f"), np.ones(len(rows)))
    return equations.solve(Damping(1e-3, 0))


def test_the_solution_is_the_weights_that_made_the_targets(solution):
    np.testing.assert_allclose(solution.best[0], TRUTH, atol=0.02)


def test_gptq_rounding_beats_rounding_to_nearest(design, solution):
    step = 1 / 16

    def error(integers):
        return np.square(design @ (integers[0] * step - TRUTH)).mean()

    assert error(round_solution(solution, np.full(INPUTS + 1, step))) < error(np.rint(solution.best / step)) / 4


def test_the_solution_is_the_same_with_any_number_of_threads():
    def solved(threads):
        random = np.random.default_rng(0)
        equations = NormalEquations(new_conv("c", "x", np.zeros((1, 1, INPUTS, 8), "f"), np.zeros(8, "f")))
        equations.add(random.random((1200, 1, INPUTS), "f"), random.random((1200, 8), "f"), np.ones(1200, "f"))
        with threadpool_limits(threads):
            return equations.solve(Damping(0.01, 5)).best

    np.testing.assert_array_equal(solved(1), solved(3))
