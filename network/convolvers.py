"""Exact convolution of int8 tensors. An ordinary one is a matrix product of unsigned patches and signed weights."""

from collections.abc import Callable

import numpy as np

from yolo2dpu.common.machine import slices
from yolo2dpu.network.graph import Conv, Shape, window_padding
from yolo2dpu.network.integer_products import PRODUCTS_IN_INT32, ZERO, product_with
from yolo2dpu.network.loops import depthwise_sums

Convolver = Callable[[np.ndarray], np.ndarray]


def convolver(layer: Conv) -> Convolver:
    """Build the function from a batch of int8 tensors to a quantized convolution's sums of products, without bias."""
    if layer.per_channel:
        return lambda integers: _depthwise(layer, integers)
    matrix = layer.weights.reshape(-1, layer.weights.shape[3])
    products = [(rows, product_with(matrix[rows])) for rows in slices(len(matrix), PRODUCTS_IN_INT32)]

    def run(integers: np.ndarray) -> np.ndarray:
        patches = _patches(layer, integers)
        flat = patches.reshape(-1, len(matrix))
        parts = [product(flat[:, rows]) for rows, product in products]
        total = parts[0]
        for part in parts[1:]:  # together they may pass int32
            total = total.astype(np.float64, copy=False) + part
        return total.reshape(*patches.shape[:3], -1)

    return run


def _patches(layer: Conv, integers: np.ndarray) -> np.ndarray:
    """Gather the inputs of each output pixel as unsigned bytes, in the order of the weights (im2col).

    The result is [images, rows, columns, kernel height * kernel width * channels].
    """
    count, height, width, channels = integers.shape
    (top, bottom), (left, right) = window_padding(layer, Shape(height, width, channels))
    padded = np.full((count, top + height + bottom, left + width + right, channels), ZERO, np.uint8)
    np.bitwise_xor(integers.view(np.uint8), ZERO, out=padded[:, top : top + height, left : left + width])
    if layer.size == layer.stride == (1, 1):
        return padded
    # A window's row is one run of bytes. As a single item, it is copied quickly even where the channels are three.
    starts = (count, padded.shape[1], padded.shape[2] - layer.size[1] + 1)
    runs = np.ndarray(starts, f"V{layer.size[1] * channels}", padded, strides=padded.strides[:3])
    last = padded.shape[1] - layer.size[0] + 1
    rows = [runs[:, row : last + row : layer.stride[0], :: layer.stride[1]] for row in range(layer.size[0])]
    return np.stack(rows, axis=3, out=np.empty((*rows[0].shape, len(rows)), runs.dtype)).view(np.uint8)


def _depthwise(layer: Conv, integers: np.ndarray) -> np.ndarray:
    """The int32 sums of products of a per-channel convolution, for a batch of int8 tensors."""
    padded = np.pad(integers, [(0, 0), *window_padding(layer, Shape(*integers.shape[1:])), (0, 0)])
    count, height, width, channels = padded.shape
    rows = (height - layer.size[0]) // layer.stride[0] + 1
    columns = width - layer.size[1] + 1  # all of them, whatever the stride, for a long inner loop
    sums = np.zeros((count, rows, columns * channels), np.int32)
    weights = np.tile(layer.weights[:, :, 0].astype(np.int8), columns)
    depthwise_sums(padded.reshape(count, height, -1), weights, layer.stride[0], channels, sums)
    return np.ascontiguousarray(sums.reshape(count, rows, columns, channels)[:, :, :: layer.stride[1]])
