"""GPTQ-style rounding: weights are rounded one at a time, and those still free make up for each error.

This is Babai's nearest-plane algorithm (1986), which GPTQ rediscovered (Frantar et al., 2023).
"""

import numpy as np

from yolo2dpu.calibration.reconstruction.least_squares import Solution, with_unknowns
from yolo2dpu.network.arithmetic import HIGHEST, LOWEST
from yolo2dpu.network.graph import Conv

_BLOCK = 96  # unknowns that get the errors of all earlier blocks in one matrix product


def with_rounded_solution(conv: Conv, solution: Solution) -> Conv:
    """The convolution with the weights and bias of `solution`, rounded to integers at its own positions."""
    positions = np.full(solution.best.shape[1], conv.weights_position, float)
    if conv.bias is not None:
        positions[-1] = conv.bias_position
    return with_unknowns(conv, round_solution(solution, 2.0**-positions))


def round_solution(solution: Solution, steps: np.ndarray) -> np.ndarray:
    """Round a solution to int8 values, each unknown in units of its own entry of `steps`.

    The unknowns are taken from the last of `solution.order` to the first. So the bias goes first, being the coarsest,
    and then the weights from that of the strongest input to that of the weakest.
    """
    wanted = solution.best[:, solution.order]
    steps = steps[solution.order].astype(np.float32)
    # feedback[:, i, j] is how far unknown i should move for a unit of error in unknown j.
    feedback = solution.factor / np.diagonal(solution.factor, axis1=1, axis2=2)[:, :, None]
    integers = np.zeros_like(wanted)
    errors = np.zeros_like(wanted)
    for end in range(len(steps), 0, -_BLOCK):
        start = max(end - _BLOCK, 0)
        targets = wanted[:, start:end] + feedback[:, start:end, end:] @ errors[:, end:]
        for row in reversed(range(start, end)):
            within_block = feedback[:, row : row + 1, row + 1 : end] @ errors[:, row + 1 : end]
            target = targets[:, row - start] + within_block[:, 0]
            integers[:, row] = np.rint(target / steps[row]).clip(LOWEST, HIGHEST)
            errors[:, row] = wanted[:, row] - integers[:, row] * steps[row]
    return np.asarray(integers[:, np.argsort(solution.order)] + 0.0)  # no -0.0, which int8 storage would lose
