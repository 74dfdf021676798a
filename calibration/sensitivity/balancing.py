"""The basis of a linear tensor in which spread and stakes are equal and diagonal, as in a balanced realization.

With S the second moments of its values and G those of its gradients, both become sqrt(eigenvalues of SG).
No basis loses less to rounding, and none loses less when its last channels are dropped.
"""

import numpy as np
from scipy.fft import dct


def balance(spread: np.ndarray, stakes: np.ndarray, shrinkage: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
    """The basis's columns, most important first, and the error from losing each.

    Each matrix is shrunk toward its diagonal, for the directions that the images did not show.
    """
    spread, stakes = (
        matrix + np.diag(share * matrix.diagonal() + 1e-4 * matrix.diagonal().mean() + 1e-30)
        for matrix, share in zip((spread, stakes), shrinkage, strict=True)
    )
    root = np.linalg.cholesky(spread)
    errors, directions = (part[..., ::-1] for part in np.linalg.eigh(root.T @ stakes @ root))
    basis = np.linalg.solve(root.T, directions) * errors**0.25
    return basis * np.sqrt(spread.trace() / np.sqrt(errors).sum()), errors


def dct_rotate(basis: np.ndarray) -> np.ndarray:
    """A cosine transform gives every channel an equal share, since they all have one position."""
    return np.asarray(dct(basis, type=4, norm="ortho"))
