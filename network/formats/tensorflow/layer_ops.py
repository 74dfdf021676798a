"""Each layer as an op of TensorFlow 1.12, for the writers of frozen.pb, quantize_eval_model.pb and deploy_model.pb."""

from typing import Any, assert_never

import numpy as np

from yolo2dpu.network.formats.tensorflow.serializing import INT32
from yolo2dpu.network.graph import (
    Activate,
    Add,
    Attention,
    Concat,
    Conv,
    DepthToSpace,
    Input,
    Layer,
    Lowered,
    Pad,
    PiecewiseLinear,
    Pool,
    Reshape,
    Upsample,
)

RELU_OPS = {"relu": "Relu", "relu6": "Relu6"}
_CHANNEL_AXIS = 3


def main_op(layer: Layer) -> tuple[str, dict[str, Any]]:
    """The op that computes a layer before its bias and activation, and that op's attributes."""
    match layer:
        case Conv(kind="dense"):
            return "MatMul", {"transpose_a": False, "transpose_b": False}
        case Conv(kind="scale"):
            return "Mul", {}
        case Conv(kind="depthwise"):
            return "DepthwiseConv2dNative", {**_window(layer), "dilations": [1, 1, 1, 1]}
        case Conv():
            return "Conv2D", {**_window(layer), "dilations": [1, 1, 1, 1], "use_cudnn_on_gpu": True}
        case Pool():
            op = "MaxPool" if layer.kind == "max" else "AvgPool"
            return op, {**_window(layer), "ksize": [1, *layer.size, 1]}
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
        case DepthToSpace():  # of the concat of its inputs
            return "DepthToSpace", {"block_size": layer.factor, "data_format": "NHWC"}
        case Input():
            return "Placeholder", {}
        case Activate():
            return "Identity", {}
        case PiecewiseLinear() | Lowered() | Attention():
            raise AssertionError("it takes several ops, and must be spelled out first")
        case _:
            assert_never(layer)


def integer_argument(layer: Layer, batch: int) -> dict[str, np.ndarray]:
    """A concat's axis, a pad's paddings or a reshape's shape, under that name. Other layers have none.

    TensorFlow takes it as a last, constant input, and a deploy model as an attribute. A shape begins with `batch`.
    """
    match layer:
        case Concat():
            return {"axis": np.array(_CHANNEL_AXIS, np.int32)}
        case Pad():
            return {"paddings": np.array([(0, 0), layer.rows, layer.columns, (0, 0)], np.int32)}
        case Reshape():
            return {"shape": np.array([batch, *layer.shape], np.int32)}
    return {}


def in_tensorflow_layout(layer: Conv, weights: np.ndarray) -> np.ndarray:
    """Rearrange weights that are laid out as `layer.weights` into the shape that the layer's op takes."""
    match layer.kind:
        case "dense":
            return np.asarray(weights[0, 0])
        case "scale":
            return weights.ravel()
        case "depthwise":
            return weights.transpose(0, 1, 3, 2)
    return weights


def _window(layer: Conv | Pool) -> dict[str, Any]:
    """The attributes that a convolution's op and a pool's share: strides, padding and layout."""
    return {"strides": [1, *layer.stride, 1], "padding": layer.padding, "data_format": "NHWC"}
