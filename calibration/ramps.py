"""Least squares for a sum of ramps, `sum(delta * relu(x - breakpoint))`, on a grid of weighted points.

A product of two ramps is a polynomial above the later breakpoint. So sums of powers from each point up give the normal
equations for any breakpoints at once, and a search can afford thousands of them for each channel.
"""

import numpy as np

from yolo2dpu.network.loops import compiled

PRIOR_SCALE = 4  # of the Laplace distribution that stands for unseen inputs, in the smooth activation's own units
_TEMPERING = 0.7  # the power of the counts: rare values are those of objects, and so matter more than their number
_RIDGE = 1e-9  # of the diagonal, which settles the slopes of two ramps that are alike


def point_weights(counts: np.ndarray, prior: np.ndarray, prior_share: float) -> np.ndarray:
    """Each channel's weights for its fit, from a histogram and a `prior`, all as [channels, points]."""
    tempered = counts.astype(np.float64) ** _TEMPERING
    seen = tempered / tempered.sum(axis=-1, keepdims=True)
    return np.asarray(seen + prior_share * prior / prior.sum(axis=-1, keepdims=True))


@compiled()
def tail_sums(points: np.ndarray, weights: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """[points, 5]: the weighted sums of 1, x, x^2, y and x * y over the points from each one up."""
    tails = np.zeros((len(points) + 1, 5))
    for index in range(len(points) - 1, -1, -1):
        x = points[index]
        y = wanted[index]
        for column, term in enumerate((1.0, x, x * x, y, x * y)):
            tails[index, column] = tails[index + 1, column] + weights[index] * term
    return tails


@compiled(approximate=True)
def solve_deltas(
    points: np.ndarray, tails: np.ndarray, breakpoints: np.ndarray, rounds: bool, work: np.ndarray, deltas: np.ndarray
) -> float:
    """Write the best changes of slope to `deltas`, for `breakpoints` that are ascending indices of `points`.

    Returns the least squared error, less a constant. With `rounds`, they are integers by GPTQ-style rounding. The last
    is rounded first, so the first ramp, which the most points reach, makes up for all the others. `work` is room for
    the equations, [ramps, ramps + 1].
    """
    count = len(breakpoints)
    for row in range(count):
        first = points[breakpoints[row]]
        work[row, count] = tails[breakpoints[row], 4] - first * tails[breakpoints[row], 3]
        for column in range(row, count):
            later = breakpoints[column]
            second = points[later]
            work[row, column] = tails[later, 2] - (first + second) * tails[later, 1] + first * second * tails[later, 0]
        work[row, row] = abs(work[row, row]) * (1 + _RIDGE) + 1e-30

    error = 0.0
    for pivot in range(count):  # Gaussian elimination on the upper triangle
        error -= work[pivot, count] ** 2 / work[pivot, pivot]
        for row in range(pivot + 1, count):
            factor = work[pivot, row] / work[pivot, pivot]
            for column in range(row, count + 1):
                work[row, column] -= factor * work[pivot, column]
    for row in range(count - 1, -1, -1):
        rest = work[row, count]
        for column in range(row + 1, count):
            rest -= work[row, column] * deltas[column]
        deltas[row] = np.rint(rest / work[row, row]) if rounds else rest / work[row, row]
    return error
