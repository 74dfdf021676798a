"""Finding known values in a file's outputs, however its exporter has divided, joined and transposed them.

A table has a row for each box. An output is viewed as a table in every way that its size allows. The wrong views do no
harm, since no known values are found in them.
"""

from collections.abc import Sequence

import numpy as np

_TOLERANCE = 0.002  # relative. A file in half precision rounds its constants, and whatever it casts, to 0.0005
_SMALLEST_ERROR = 1e-4


def table_of(outputs: Sequence[np.ndarray], length: int, rows: np.ndarray) -> np.ndarray:
    """Those `rows` of all the views of the outputs that have `length` rows, side by side."""
    views = [np.empty((len(rows), 0))]
    for output in outputs:
        if output.size and output.size % length == 0:
            views.append(output.reshape(length, -1)[rows])
            views.append(output.reshape(-1, length).T[rows])
    return np.hstack(views)


def table_of_cells(outputs: Sequence[np.ndarray], lengths: Sequence[int], grid: int, cells: np.ndarray) -> np.ndarray:
    """All that the outputs may hold for some cells of one grid. `lengths` has the number of cells in each grid.

    An output may be that grid's own, or may join all the grids, in their order or in the reverse.
    """
    own = table_of(outputs, lengths[grid], cells)
    in_order = table_of(outputs, sum(lengths), sum(lengths[:grid]) + cells)
    in_reverse = table_of(outputs, sum(lengths), sum(lengths[grid + 1 :]) + cells)
    return np.hstack([own, in_order, in_reverse])


def has_columns(table: np.ndarray, columns: np.ndarray) -> bool:
    """Whether `columns` stand side by side somewhere in a table of the same rows."""
    starts = np.arange(table.shape[1] - columns.shape[1] + 1)
    for offset, column in enumerate(columns.T):
        allowed = _TOLERANCE * (np.abs(column) + np.abs(column).mean()) + _SMALLEST_ERROR
        errors = np.abs(table[:, starts + offset] - column[:, None])
        starts = starts[(errors < allowed[:, None]).all(axis=0)]
        if not len(starts):
            return False
    return True


def rows_by_score(outputs: Sequence[np.ndarray], scores: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each way to read the outputs as a selection of the boxes that have `scores`, as TopK or suppression leaves.

    A reading is a table, and the index in `scores` of each of its rows. It has a column that holds the best score, and
    in which all the values that are not near zero are among the scores, each once.
    """
    readings = []
    for length in sorted({side for output in outputs for side in output.shape if side}):
        # A selection is a plain list, so the prototypes and the like are left out.
        lists = [output for output in outputs if length in output.shape and np.squeeze(output).ndim <= 2]
        table = table_of(lists, length, np.arange(length))
        is_confident = table > scores.min() / 2
        has_best = np.abs(table.max(axis=0) - scores.max()) < _TOLERANCE
        for column in np.flatnonzero(has_best & (is_confident.sum(axis=0) <= len(scores))):
            rows = table[is_confident[:, column]]
            errors = np.abs(rows[:, column, None] - scores)
            indices = errors.argmin(axis=1)
            if errors.min(axis=1).max() < _TOLERANCE and len(set(indices)) == len(indices):
                readings.append((rows, indices))
    return readings
