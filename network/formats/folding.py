"""Folding batch norms and groups into a convolution's weights, as every reader does."""

from dataclasses import replace

import numpy as np

from yolo2dpu.common.errors import UserError
from yolo2dpu.network.graph import Conv

_VARIANCE_NOISE = 1e-2  # how far below zero the rounding of another framework may have left a variance


def usable_variance(variance: np.ndarray, epsilon: float, layer: str) -> tuple[np.ndarray, list[str]]:
    """Zero those variances of a batch norm that are too negative for a square root, even with `epsilon` added.

    Returns the variances, and a note if any changed. One too negative to be a rounding error is refused.
    """
    negative = (variance < 0) & (variance + np.float32(epsilon) <= 0)
    if not negative.any():
        return variance, []
    lowest = variance[negative].min()
    if lowest < -_VARIANCE_NOISE:
        raise UserError(
            f"the batch norm of {layer} has a negative variance, {lowest:g}. The weights are damaged, or belong to "
            "another network: convert or copy them again."
        )
    note = f"Took {negative.sum()} slightly negative variance(s) in the batch norm of {layer} for zero."
    return np.where(negative, np.float32(0), variance), [note]


def batch_norm_terms(
    gamma: np.ndarray, beta: np.ndarray, mean: np.ndarray, variance: np.ndarray, epsilon: float
) -> tuple[np.ndarray, np.ndarray]:
    """The scale and offset that a batch norm amounts to at inference.

    They are computed in float32 and in the vendor's order, so that the same integers result.
    """
    with np.errstate(all="ignore"):  # readers report NaN themselves, with the file's name
        scale = (np.float32(1) / np.sqrt(variance + np.float32(epsilon))) * gamma
        return scale, -mean * scale + beta


def fold_affine(layer: Conv, scale: np.ndarray | None, offset: np.ndarray | None) -> Conv:
    """The convolution that gives `layer(x) * scale + offset`, where each has a value for every output channel."""
    weights = layer.weights
    bias = layer.bias
    with np.errstate(all="ignore"):  # readers report NaN themselves, with the file's name
        if scale is not None:
            weights = weights * scale
            bias = None if bias is None else bias * scale
        if offset is not None:
            bias = offset.copy() if bias is None else bias + offset
    return replace(layer, weights=weights, bias=bias)


def ungrouped(weights: np.ndarray, groups: int) -> np.ndarray:
    """A grouped convolution's weights as the block-diagonal ones of an ordinary convolution."""
    if groups == 1:
        return weights
    height, width, inputs, outputs = weights.shape
    full = np.zeros((height, width, groups, inputs, groups, outputs // groups), np.float32)
    for group, block in enumerate(np.split(weights, groups, axis=3)):
        full[:, :, group, :, group] = block
    return full.reshape(height, width, groups * inputs, outputs)
