"""One convolution's weights as a damped least-squares problem (ridge regression toward the weights that it has).

Arrays have a leading axis of independent problems: one for an ordinary convolution, and one per channel
for a depthwise one. The unknowns are a filter's weights and, last, its bias.
"""

import math
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky
from threadpoolctl import ThreadpoolController

from yolo2dpu.network.graph import Conv
from yolo2dpu.network.lazy_tensorflow import tf

_PANEL = 800  # the most unknowns on a side of one block of the Gram matrix
_LEAST_POWER = 1e-3  # as a share of all problems' mean, so that a dead depthwise channel is damped too
_BIAS_DAMPING = 1e-4
_CHOLESKY_THREADS = 2  # on every machine, since their number changes the rounding, and with it the integers
_THREAD_POOLS = ThreadpoolController()


class Damping(NamedTuple):
    """The pull toward the starting weights, as a share of the inputs' mean power."""

    least: float
    when_scarce: float  # more, times the unknowns per row of data


def as_unknowns(conv: Conv) -> np.ndarray:
    """A convolution's weights and bias as [problems, unknowns, outputs]."""
    matrix = conv.weights.reshape(-1, conv.weights.shape[3])
    if conv.bias is not None:
        matrix = np.vstack([matrix, conv.bias])
    return matrix.T[:, :, None] if conv.per_channel else matrix[None]


def with_unknowns(conv: Conv, unknowns: np.ndarray) -> Conv:
    """The convolution with the weights and bias in `unknowns`, which is [problems, unknowns, outputs]."""
    matrix = np.ascontiguousarray(unknowns[:, :, 0].T if conv.per_channel else unknowns[0], np.float32)
    if conv.bias is None:
        return replace(conv, weights=matrix.reshape(conv.weights.shape))
    return replace(conv, weights=matrix[:-1].reshape(conv.weights.shape), bias=matrix[-1])


@dataclass(frozen=True, eq=False)
class Solution:
    """The best real unknowns, and the cost of any others: `|factor @ (other - best)[order]|**2` more."""

    best: np.ndarray  # [problems, unknowns, outputs]
    factor: np.ndarray  # [problems, unknowns, unknowns]: the upper Cholesky factor of the damped Gram matrix
    order: np.ndarray  # of the unknowns in `factor`: from the weakest input to the strongest, and then the bias


class NormalEquations:
    """Accumulates a convolution's normal equations from rows of inputs and wanted sums, and keeps none of the rows."""

    def __init__(self, conv: Conv) -> None:
        self._weight_count = conv.weights[..., 0].size  # of one filter
        self._start = np.ascontiguousarray(as_unknowns(conv))
        problems, unknowns, _ = self._start.shape
        self._gram = np.zeros((problems, unknowns, unknowns), np.float32)
        self._correlation = np.zeros(self._start.shape, np.float32)  # of the inputs with the residuals of the start
        bounds = np.linspace(0, unknowns, math.ceil(unknowns / _PANEL) + 1).astype(int)
        self._panels = [slice(first, stop) for first, stop in pairwise(bounds)]
        self._total_weight = 0.0
        self._total_squared_weight = 0.0

    def add(self, patches: np.ndarray, targets: np.ndarray, row_weights: np.ndarray) -> None:
        """Add weighted rows of data: inputs as [rows, taps, channels], and the sums wanted as [rows, outputs]."""
        problems, unknowns, _ = self._start.shape
        roots = np.sqrt(row_weights, dtype=np.float32)[:, None]
        if problems > 1:
            patches = patches.transpose(2, 0, 1)
            wanted = (targets * roots).T[:, :, None]
        else:
            patches = patches.reshape(1, len(roots), -1)
            wanted = (targets * roots)[None]
        inputs = np.empty((problems, len(roots), unknowns), np.float32)
        np.multiply(patches, roots, out=inputs[:, :, : self._weight_count])
        inputs[:, :, self._weight_count :] = roots  # the bias's input is 1

        # Against the residual, since float32 could not tell the two large products apart.
        with tf.device("CPU"):
            panels = [(rows, tf.constant(inputs[:, :, rows])) for rows in self._panels]
            residual = wanted - tf.add_n([panel @ self._start[:, rows] for rows, panel in panels])
            for index, (rows, panel) in enumerate(panels):
                self._correlation[:, rows] += np.asarray(tf.matmul(panel, residual, transpose_a=True))
                for columns, other in panels[index:]:  # the matrix is symmetric, so half of it will do
                    self._gram[:, rows, columns] += np.asarray(tf.matmul(panel, other, transpose_a=True))
        self._total_weight += float(row_weights.sum())
        self._total_squared_weight += float(np.square(row_weights).sum())

    def solve(self, damping: Damping) -> Solution:
        """Solve the damped equations by Cholesky's method. This uses up the Gram matrix, which can be 85 MB."""
        order = self._weakest_first()
        self._damp(damping)
        for rows, columns in combinations(self._panels, 2):
            self._gram[:, columns, rows] = self._gram[:, rows, columns].mT
        gram = self._gram.take(order, axis=1).take(order, axis=2)
        del self._gram
        with _THREAD_POOLS.limit(limits=_CHOLESKY_THREADS, user_api="blas"):
            factor = cholesky(gram.mT, overwrite_a=True, check_finite=False)
            change = cho_solve((factor, False), self._correlation[:, order], check_finite=False)
        return Solution(self._start + change[:, np.argsort(order)], factor, order)

    def _weakest_first(self) -> np.ndarray:
        """The indices of the unknowns: the weights by the rising power of their inputs, and then any bias."""
        powers = np.einsum("pii->pi", self._gram)[:, : self._weight_count].sum(axis=0)
        return np.append(powers.argsort(kind="stable"), np.arange(self._weight_count, self._gram.shape[1]))

    def _damp(self, damping: Damping) -> None:
        """Raise the Gram matrix's diagonal in place, which also keeps its condition within float32's reach."""
        diagonal = np.einsum("pii->pi", self._gram)  # writing to it changes the matrix
        unknowns_per_row = diagonal.shape[1] * self._total_squared_weight / self._total_weight**2
        share = damping.least + damping.when_scarce * unknowns_per_row
        power = diagonal[:, : self._weight_count].mean(axis=1, keepdims=True)
        diagonal[:, : self._weight_count] += share * (power + _LEAST_POWER * power.mean()) + 1e-12
        diagonal[:, self._weight_count :] *= 1 + _BIAS_DAMPING
