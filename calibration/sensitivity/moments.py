"""Means and covariances of channels, gathered from weighted pixels a few at a time."""

import numpy as np

from yolo2dpu.network.lazy_tensorflow import tf

PIXELS_PER_IMAGE = 1024  # that are drawn


def gram(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    rows = rows * np.sqrt(weights, dtype=np.float32)[:, None]
    with tf.device("CPU"):
        return np.asarray(tf.matmul(rows, rows, transpose_a=True))


def moments_of(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """With a last channel of ones, which gathers the sums and the total weight. Those of several draws add up."""
    return gram(np.pad(rows, [(0, 0), (0, 1)], constant_values=1), weights)


def mean_and_covariance(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    moments = moments / moments[-1, -1]
    mean = moments[-1, :-1]
    return mean, moments[:-1, :-1] - np.outer(mean, mean)
