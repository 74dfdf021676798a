"""Exact convolution of int8 tensors, by the fastest means that this processor has.

Float32 is exact on integers up to 2**24, and works everywhere. Where oneDNN has int8 dot products (VNNI, AMX)
they are three times as fast. Without those it saturates pairs of products in 16 bits, so it is tried first.
For the picture or two that `compile` and `package` need, numpy is done before TensorFlow would have started.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from yolo2dpu.network._arithmetic import HIGHEST, LOWEST
from yolo2dpu.network._float import convolve
from yolo2dpu.network._graph import Conv, Shape, new_conv, window_padding
from yolo2dpu.network._tensorflow import is_imported, tf

_WORTH_A_GRAPH = 4096  # weights; smaller layers are bound by memory, and gain less than their graph costs


class Convolver(NamedTuple):
    """`run(integers) + offsets` is the sum of products."""

    run: Callable[[np.ndarray], np.ndarray]
    offsets: np.ndarray


def convolver(layer: Conv, weights: np.ndarray) -> Convolver:
    """For some of the layer's input channels, few enough to be exact."""
    if not is_imported():
        return _in_numpy(layer, weights)
    if weights.size >= _WORTH_A_GRAPH and not layer.per_channel and has_int8_kernels():
        return _in_int8(layer, weights)
    return _in_float32(layer, weights)


@cache
def has_int8_kernels() -> bool:
    extremes = np.broadcast_to(np.array([LOWEST, HIGHEST] * 16, np.float32), (3, 3, 32, 32))
    layer, brightest = new_conv("trial", "", extremes, None), np.full((1, 8, 8, 32), HIGHEST, np.int8)
    try:
        run, offsets = _in_int8(layer, extremes)
        return np.array_equal(run(brightest) + offsets, _in_float32(layer, extremes).run(brightest))
    except tf.errors.OpError:  # this TensorFlow has no oneDNN, or has it switched off
        return False


def _in_numpy(layer: Conv, weights: np.ndarray) -> Convolver:
    def run(integers: np.ndarray) -> np.ndarray:
        padded = np.pad(integers, [(0, 0), *window_padding(layer, Shape(*integers.shape[1:])), (0, 0)])
        windows = sliding_window_view(padded, layer.size, axis=(1, 2))[:, :: layer.stride[0], :: layer.stride[1]]
        if layer.per_channel:
            return np.asarray(sum(windows[..., *tap] * weights[*tap, 0] for tap in np.ndindex(layer.size)))
        patches = np.ascontiguousarray(windows.transpose(0, 1, 2, 4, 5, 3), np.float32)
        return np.tensordot(patches, weights, 3)

    return Convolver(run, np.zeros(weights.shape[3]))


def _in_float32(layer: Conv, weights: np.ndarray) -> Convolver:
    with tf.device("CPU"):  # a GPU may use Winograd or TF32, and neither is exact
        kernel = tf.constant(weights)

    def run(integers: np.ndarray) -> np.ndarray:
        with tf.device("CPU"):
            return np.asarray(convolve(layer, integers.astype(np.float32), kernel))

    return Convolver(run, np.zeros(weights.shape[3]))


def _in_int8(layer: Conv, weights: np.ndarray) -> Convolver:
    """The kernel takes unsigned inputs, so 128 is added to each and to the padding. It insists on a graph."""
    with tf.Graph().as_default() as graph:
        feed = tf.compat.v1.placeholder(tf.uint8, [None] * 4)
        sums, _, _ = tf.raw_ops.QuantizedConv2DPerChannel(
            input=tf.bitcast(feed, tf.quint8),
            filter=tf.constant(weights.astype(np.int8).view(tf.qint8.as_numpy_dtype), tf.qint8),
            min_input=0.0,
            max_input=255.0,
            min_filter=-127.0,
            max_filter=127.0,
            strides=[1, *layer.stride, 1],
            padding="VALID",
        )
        fetch = tf.bitcast(sums, tf.int32)
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True  # it would take a second, and find nothing
    session = tf.compat.v1.Session(graph=graph, config=config)

    def run(integers: np.ndarray) -> np.ndarray:
        count, height, width, channels = integers.shape
        (top, bottom), (left, right) = window_padding(layer, Shape(height, width, channels))
        unsigned = np.full((count, top + height + bottom, left + width + right, channels), -LOWEST, np.uint8)
        np.bitwise_xor(integers.view(np.uint8), -LOWEST, out=unsigned[:, top : top + height, left : left + width])
        return np.asarray(session.run(fetch, {feed: unsigned}))

    return Convolver(run, LOWEST * weights.sum(axis=(0, 1, 2), dtype=np.float64))
