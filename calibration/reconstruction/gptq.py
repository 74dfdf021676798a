"""Back substitution for a solved problem, with GPTQ-style rounding if its unknowns are to be integers.

The unknowns are then rounded one at a time, and those still free make up for each error. This is Babai's nearest-plane
algorithm (1986), which GPTQ rediscovered (Frantar et al., 2023).
"""

import numpy as np

from yolo2dpu.calibration.reconstruction.least_squares import Solution
from yolo2dpu.common.machine import parallel_map, slices
from yolo2dpu.network.arithmetic import HIGHEST, LOWEST
from yolo2dpu.network.loops import compiled

_BLOCK = 64  # unknowns that get the changes of all earlier blocks in one matrix product
_OUTPUTS_AT_ONCE = 128


def real_solution(solution: Solution) -> np.ndarray:
    """The best real unknowns, as [problems, unknowns, outputs]."""
    return _back_substitute(solution, np.zeros(len(solution.order)))


def round_solution(solution: Solution, steps: np.ndarray) -> np.ndarray:
    """Round a solution to int8 values, each unknown in units of its own entry of `steps`.

    The unknowns are taken from the last of `solution.order` to the first. So the bias goes first, being the coarsest,
    and then the weights from that of the strongest input to that of the weakest.
    """
    integers = np.rint(_back_substitute(solution, steps) / steps[:, None].astype(np.float32))
    return np.asarray(integers + 0.0)  # no -0.0, which int8 storage would lose


def _back_substitute(solution: Solution, steps: np.ndarray) -> np.ndarray:
    """The unknowns, each rounded to its entry of `steps` unless that is 0."""
    factor = solution.factor
    order = solution.order
    ordered_steps = steps[order].astype(factor.dtype)
    unknowns = np.empty(solution.start.shape, np.float32)

    def substitute(outputs: slice) -> None:
        """Find the unknowns of some outputs, which do not depend on the others'."""
        start = solution.start[:, :, outputs][:, order].astype(factor.dtype, order="C")
        changes = solution.projected[:, :, outputs].copy()  # each row is replaced by its unknown's change
        for rows in reversed(slices(len(order), _BLOCK)):
            changes[:, rows] -= factor[:, rows, rows.stop :] @ changes[:, rows.stop :]
            _substitute_block(factor[:, rows, rows].copy(), rows.start, start, ordered_steps, changes)
        unknowns[:, order, outputs] = start + changes

    parallel_map(substitute, slices(solution.start.shape[2], _OUTPUTS_AT_ONCE))
    return unknowns


@compiled(approximate=True)
def _substitute_block(
    factor: np.ndarray, first: int, start: np.ndarray, steps: np.ndarray, changes: np.ndarray
) -> None:
    """Solve a diagonal block of the `factor`, whose rows are those from `first` on, in place in `changes`."""
    for problem in range(len(factor)):
        for row in range(factor.shape[1] - 1, -1, -1):
            own = changes[problem, first + row]
            origin = start[problem, first + row]
            step = steps[first + row]
            own /= factor[problem, row, row]
            if step:
                for output in range(len(own)):
                    integer = min(max(np.rint((origin[output] + own[output]) / step), LOWEST), HIGHEST)
                    own[output] = integer * step - origin[output]
            for earlier in range(row):
                other = changes[problem, first + earlier]
                weight = factor[problem, earlier, row]
                for output in range(len(own)):
                    other[output] -= weight * own[output]
