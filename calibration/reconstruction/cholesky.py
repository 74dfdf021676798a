"""Cholesky's factorization in blocks, which are shared among the cores in the same way on any machine.

LAPACK's own threads would round differently by their number, and they spin when the machine is busy.
"""

from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from yolo2dpu.common.machine import parallel_map, slices

_COLUMNS_AT_ONCE = 128
_ROWS_AT_ONCE = 384


def factorize_in_place(matrix: np.ndarray) -> None:
    """Replace the lower triangle of a symmetric matrix by its factor L, and any further rows B by `B @ inverse(L.T)`.

    `matrix` is the square one with those rows below it. Nothing above the diagonal blocks is read or changed.
    """
    height, width = matrix.shape

    def rows_from(first: int) -> list[slice]:
        return [slice(first + part.start, first + part.stop) for part in slices(height - first, _ROWS_AT_ONCE)]

    def subtract_earlier(columns: slice, rows: slice) -> None:
        matrix[rows, columns] -= matrix[rows, : columns.start] @ matrix[columns, : columns.start].T

    def multiply(columns: slice, inverse: np.ndarray, rows: slice) -> None:
        matrix[rows, columns] = matrix[rows, columns] @ inverse.T

    for columns in slices(width, _COLUMNS_AT_ONCE):
        parallel_map(partial(subtract_earlier, columns), rows_from(columns.start))
        diagonal = np.linalg.cholesky(matrix[columns, columns])
        matrix[columns, columns] = diagonal
        identity = np.eye(len(diagonal), dtype=matrix.dtype)
        inverse = solve_triangular(diagonal, identity, lower=True, check_finite=False)
        parallel_map(partial(multiply, columns, inverse), rows_from(columns.stop))
