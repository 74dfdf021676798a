"""One convolution's weights as a damped least-squares problem, solved in floats or on the int8 grid.

Arrays have a leading axis of independent problems: one for an ordinary convolution, and one per channel
for a depthwise one. The unknowns are a filter's weights and, last, its bias.
"""

from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky
from threadpoolctl import ThreadpoolController

from yolo2dpu.network.arithmetic import HIGHEST, LOWEST
from yolo2dpu.network.graph import Conv
from yolo2dpu.network.lazy_tensorflow import tf

_BLOCK = 96
_PANEL = 800
_FACTORING_THREADS = 2  # on every machine, since their number changes the rounding, and with it the integers
_THREAD_POOLS = ThreadpoolController()


class Damping(NamedTuple):
    """The pull toward the starting weights, as a share of the inputs' mean power."""

    least: float
    when_scarce: float  # more, times the unknowns per row of data


def as_unknowns(conv: Conv) -> np.ndarray:
    """[problems, unknowns, outputs]"""
    matrix = conv.weights.reshape(-1, conv.weights.shape[3])
    matrix = matrix if conv.bias is None else np.vstack([matrix, conv.bias])
    return matrix.T[:, :, None] if conv.per_channel else matrix[None]


def with_unknowns(conv: Conv, unknowns: np.ndarray) -> Conv:
    matrix = np.ascontiguousarray(unknowns[:, :, 0].T if conv.per_channel else unknowns[0], np.float32)
    if conv.bias is None:
        return replace(conv, weights=matrix.reshape(conv.weights.shape))
    return replace(conv, weights=matrix[:-1].reshape(conv.weights.shape), bias=matrix[-1])


@dataclass(frozen=True, eq=False)
class Solution:
    """`factor` is upper triangular, and `|factor @ (other - best)[order]|**2` is what `other` costs more."""

    best: np.ndarray
    factor: np.ndarray
    order: np.ndarray

    def rounded(self, steps: np.ndarray) -> np.ndarray:
        """Integers, in units of each unknown's step. Each rounding error is passed on to those still free.

        This is Babai's nearest-plane algorithm, which GPTQ rediscovered. The bias goes first, being the
        coarsest, and then the inputs from the strongest to the weakest.
        """
        wanted, steps = self.best[:, self.order], steps[self.order].astype(np.float32)
        leverage = self.factor / np.diagonal(self.factor, axis1=1, axis2=2)[:, :, None]
        integers, errors = np.zeros_like(wanted), np.zeros_like(wanted)
        for end in range(len(steps), 0, -_BLOCK):
            start = max(end - _BLOCK, 0)
            targets = wanted[:, start:end] + leverage[:, start:end, end:] @ errors[:, end:]
            for row in range(end - 1, start - 1, -1):
                owed = leverage[:, row : row + 1, row + 1 : end] @ errors[:, row + 1 : end]
                integers[:, row] = np.rint((targets[:, row - start] + owed[:, 0]) / steps[row]).clip(LOWEST, HIGHEST)
                errors[:, row] = wanted[:, row] - integers[:, row] * steps[row]
        return np.asarray(integers[:, np.argsort(self.order)] + 0.0)  # no -0.0, which int8 storage would lose


class Problem:
    """Feed it rows of inputs and of wanted sums. It keeps only their normal equations."""

    def __init__(self, conv: Conv) -> None:
        self._has_bias = conv.bias is not None
        self._start = np.ascontiguousarray(as_unknowns(conv))
        problems, unknowns, _ = self._start.shape
        self._gram = np.zeros((problems, unknowns, unknowns), np.float32)
        self._correlation = np.zeros(self._start.shape, np.float32)
        edges = np.linspace(0, unknowns, -(-unknowns // _PANEL) + 1).astype(int)
        self._panels = [slice(*ends) for ends in pairwise(edges)]
        self._mass = self._squared_mass = 0.0

    def add(self, patches: np.ndarray, targets: np.ndarray, masses: np.ndarray) -> None:
        """`patches` is [rows, taps, channels], `targets` [rows, outputs], and `masses` weigh the rows."""
        problems, unknowns, _ = self._start.shape
        roots = np.sqrt(masses, dtype=np.float32)[:, None]
        inputs = np.empty((problems, len(roots), unknowns), np.float32)
        arranged = patches.transpose(2, 0, 1) if problems > 1 else patches.reshape(1, len(roots), -1)
        np.multiply(arranged, roots, out=inputs[:, :, : arranged.shape[2]])
        inputs[:, :, arranged.shape[2] :] = roots
        wanted = (targets * roots).T[:, :, None] if problems > 1 else (targets * roots)[None]
        # Against the residual, since float32 could not tell the two large products apart.
        with tf.device("CPU"):
            panels = [(rows, tf.constant(inputs[:, :, rows])) for rows in self._panels]
            residual = wanted - tf.add_n([panel @ self._start[:, rows] for rows, panel in panels])
            for index, (rows, panel) in enumerate(panels):
                self._correlation[:, rows] += np.asarray(tf.matmul(panel, residual, transpose_a=True))
                for columns, other in panels[index:]:  # the matrix is symmetric, so half of it will do
                    self._gram[:, rows, columns] += np.asarray(tf.matmul(panel, other, transpose_a=True))
        self._mass += float(masses.sum())
        self._squared_mass += float(np.square(masses).sum())

    def solve(self, damping: Damping) -> Solution:
        """Call it once: it gives up the matrix, which can be 85 MB. The damping keeps it within float32's reach."""
        unknowns = self._gram.shape[1]
        weights = unknowns - self._has_bias
        diagonal = np.einsum("pii->pi", self._gram)
        order = np.append(diagonal[:, :weights].sum(axis=0).argsort(kind="stable"), np.arange(weights, unknowns))
        scarcity = unknowns * self._squared_mass / self._mass**2
        strength = diagonal[:, :weights].mean(axis=1, keepdims=True)
        diagonal[:, :weights] += (damping.least + damping.when_scarce * scarcity) * (
            strength + 1e-3 * strength.mean()
        ) + 1e-12
        diagonal[:, weights:] *= 1 + 1e-4
        del diagonal
        for rows, columns in combinations(self._panels, 2):
            self._gram[:, columns, rows] = self._gram[:, rows, columns].mT
        gram = self._gram.take(order, axis=1).take(order, axis=2)
        del self._gram
        with _THREAD_POOLS.limit(limits=_FACTORING_THREADS, user_api="blas"):
            factor = cholesky(gram.mT, overwrite_a=True, check_finite=False)
            change = cho_solve((factor, False), self._correlation[:, order], check_finite=False)
        return Solution(self._start + change[:, np.argsort(order)], factor, order)
