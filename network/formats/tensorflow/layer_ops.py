"""Each layer's main op as TensorFlow 1.12 spells it, for the frozen, eval and deploy writers."""

from typing import Any, assert_never

import numpy as np

from yolo2dpu.network.formats.tensorflow.serializing import FLOAT32, INT32
from yolo2dpu.network.graph import (
    Activate,
    Add,
    ChannelSlice,
    Concat,
    Conv,
    Input,
    Layer,
    Pad,
    PiecewiseLinear,
    Pool,
    Reshape,
    Upsample,
)

FLOAT = {"T": FLOAT32}
RELU_OPS = {"relu": "Relu", "relu6": "Relu6"}


def main_op(layer: Layer) -> tuple[str, dict[str, Any]]:
    match layer:
        case Conv(kind="dense"):
            return "MatMul", {"transpose_a": False, "transpose_b": False}
        case Conv(kind="scale"):
            return "Mul", {}
        case Conv(kind="depthwise"):
            return "DepthwiseConv2dNative", {**_window(layer), "dilations": [1] * 4}
        case Conv():
            return "Conv2D", {**_window(layer), "dilations": [1] * 4, "use_cudnn_on_gpu": True}
        case Pool():
            return "MaxPool" if layer.kind == "max" else "AvgPool", {**_window(layer), "ksize": [1, *layer.size, 1]}
        case Add():
            return "Add", {}
        case Concat():
            return "ConcatV2", {"N": len(layer.inputs), "Tidx": INT32}
        case Pad():
            return "Pad", {"Tpaddings": INT32}
        case Reshape():
            return "Reshape", {"Tshape": INT32}
        case Upsample():
            return "ResizeNearestNeighbor", {"align_corners": False}
        case Input():
            return "Placeholder", {}
        case Activate():
            return "Identity", {}
        case PiecewiseLinear() | ChannelSlice():
            raise AssertionError("the graph must be spelled out first")
        case _:
            assert_never(layer)


def integer_argument(layer: Layer, batch: int) -> dict[str, np.ndarray]:
    """What TensorFlow takes as a last, constant input, and a deploy model as an attribute."""
    match layer:
        case Concat():
            return {"axis": np.array(3, np.int32)}
        case Pad():
            return {"paddings": np.array([(0, 0), layer.rows, layer.columns, (0, 0)], np.int32)}
        case Reshape():
            return {"shape": np.array([batch, *layer.shape], np.int32)}
    return {}


def kernel_layout(layer: Conv, weights: np.ndarray) -> np.ndarray:
    match layer.kind:
        case "dense":
            return np.asarray(weights[0, 0])
        case "scale":
            return weights.ravel()
        case "depthwise":
            return weights.transpose(0, 1, 3, 2)
    return weights


def _window(layer: Conv | Pool) -> dict[str, Any]:
    return {"strides": [1, *layer.stride, 1], "padding": layer.padding, "data_format": "NHWC"}
