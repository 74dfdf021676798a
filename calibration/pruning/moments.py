"""Means and covariances of channels, gathered from weighted pixels a few at a time."""

import numpy as np

PIXELS_PER_IMAGE = 1024  # that are drawn to estimate a covariance


def gram(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted Gram matrix of `rows`, which is [pixels, channels]: the sum of weight * outer(row, row)."""
    rows = rows * np.sqrt(weights, dtype=np.float32)[:, None]
    return np.asarray(rows.T @ rows)


def moments_of(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted moments of `rows` up to the second, as one matrix. Those of several draws of pixels add up.

    It is the Gram matrix with a further channel of ones, whose row gathers the sums and the total weight.
    """
    return gram(np.pad(rows, [(0, 0), (0, 1)], constant_values=1), weights)


def mean_and_covariance(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The channels' weighted mean and covariance, from a sum of results of `moments_of`."""
    moments = moments / moments[-1, -1]
    mean = moments[-1, :-1]
    return mean, moments[:-1, :-1] - np.outer(mean, mean)
