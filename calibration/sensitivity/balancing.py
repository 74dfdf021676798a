"""The balanced basis of a linear tensor, in which its variance and its sensitivity are equal and diagonal.

With S the second moments of its values and G those of its gradients, both become sqrt(eigenvalues of SG).
No basis loses less to rounding, and none loses less when its last channels are dropped. This is the balanced
realization of control theory (Moore, 1981).
"""

from typing import NamedTuple

import numpy as np
from scipy.fft import dct

_RIDGE = 1e-4  # of the mean of the diagonal, so that a dead channel leaves a matrix invertible


class Shrinkage(NamedTuple):
    """The share of its own diagonal that is added to each matrix, for directions that the images did not show."""

    values: float
    gradients: float


class BalancedBasis(NamedTuple):
    """A basis for a tensor's channels, with the most important direction first."""

    columns: np.ndarray  # [channels, directions]: `values @ columns` are the values in this basis
    errors: np.ndarray  # [directions]: the error from dropping each


def balance(value_moments: np.ndarray, gradient_moments: np.ndarray, shrinkage: Shrinkage) -> BalancedBasis:
    """The balanced basis for those second moments, each [channels, channels]. The total variance stays the same."""
    value_moments = _shrunk(value_moments, shrinkage.values)
    gradient_moments = _shrunk(gradient_moments, shrinkage.gradients)
    root = np.linalg.cholesky(value_moments)
    eigenvalues, eigenvectors = np.linalg.eigh(root.T @ gradient_moments @ root)
    errors = eigenvalues[::-1]
    columns = np.linalg.solve(root.T, eigenvectors[:, ::-1]) * errors**0.25
    scale = np.sqrt(value_moments.trace() / np.sqrt(errors).sum())
    return BalancedBasis(columns * scale, errors)


def _shrunk(matrix: np.ndarray, share: float) -> np.ndarray:
    """The matrix with its diagonal raised by `share` of itself, and by a small ridge."""
    diagonal = matrix.diagonal()
    return np.asarray(matrix + np.diag(share * diagonal + _RIDGE * diagonal.mean() + 1e-30))


def dct_rotate(basis: np.ndarray) -> np.ndarray:
    """Mix a basis's columns by a cosine transform, so that channels which share a position have equal variance."""
    return np.asarray(dct(basis, type=4, norm="ortho"))
