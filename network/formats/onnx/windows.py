"""Translating the operators that slide a window over a layer: convolutions, pools and upsamplings.

Each function takes the node's attributes as `given`, adds layers, and names the last.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from yolo2dpu.common import limits
from yolo2dpu.network.formats.folding import ungrouped
from yolo2dpu.network.formats.onnx.building import GraphBuilder, UnsupportedNode
from yolo2dpu.network.graph import Conv, Pair, Pool, Shape, Upsample, new_conv, window_padding

# The pairs of a Resize's coordinate_transformation_mode and nearest_mode that repeat each pixel.
_REPEATING_MODES = (
    ("asymmetric", "floor"),
    ("half_pixel", "round"),
    ("pytorch_half_pixel", "round"),
    ("tf_half_pixel_for_nn", "floor"),
)


def convolution(
    source: str, weights: np.ndarray, bias: np.ndarray | None, given: Mapping[str, Any], builder: GraphBuilder
) -> str:
    """Add a Conv, after a `Pad` if it pads otherwise than TensorFlow would. A grouped one is ungrouped."""
    groups = given.get("group", 1)
    weights = np.ascontiguousarray(weights.transpose(2, 3, 1, 0))
    is_depthwise = 1 < groups == weights.shape[3] == builder.shapes[source].channels
    blocks = 1 if is_depthwise else groups
    limits.enforce(weights.size * blocks, limits.PARAMETERS, "parameters", "Check the model.")
    layer = replace(
        new_conv(builder.scope("conv2d"), source, ungrouped(weights, blocks), bias),
        kind="depthwise" if is_depthwise else "conv",
        stride=tuple(given.get("strides", (1, 1))),
    )
    padding = _padding_reached(given, layer, builder.shapes[source])
    if padding != window_padding(layer, builder.shapes[source]):
        layer = replace(layer, inputs=(builder.padded(source, *padding),), padding="VALID")
    return builder.add(layer)


def pool(source: str, is_max: bool, given: Mapping[str, Any], builder: GraphBuilder) -> str:
    """Add a MaxPool or an AveragePool. Only a maximum may be padded, and by TensorFlow's rule or centred."""
    kind, op = ("max_pooling2d", "MaxPool") if is_max else ("average_pooling2d", "AvgPool")
    name = f"{builder.scope(kind)}/{op}"
    size = tuple(given["kernel_shape"])
    layer = Pool(name=name, inputs=(source,), size=size, stride=tuple(given.get("strides", (1, 1))), padding="SAME")
    padding = _padding_reached(given, layer, builder.shapes[source])
    if is_max and padding == window_padding(layer, builder.shapes[source]):
        return builder.add(layer)
    if not np.any(padding):
        return builder.add(replace(layer, kind="max" if is_max else "average", padding="VALID"))
    is_centred = given.get("pads") == [side // 2 for side in size * 2] and all(side % 2 for side in size)
    overhangs = any(after > side // 2 for (_, after), side in zip(padding, size, strict=True))  # with ceil_mode
    if is_max and is_centred and not overhangs:  # pool at every pixel, then subsample
        dense = builder.add(replace(layer, name=f"{name}_dense", stride=(1, 1)))
        return builder.add(replace(layer, inputs=(dense,), size=(1, 1)))
    raise UnsupportedNode("pads in a way that the DPU does not")


def upsampling(
    source: str, factors: Sequence[float], has_modes: bool, given: Mapping[str, Any], builder: GraphBuilder
) -> str:
    """Add a Resize or an Upsample, which must repeat each pixel a whole number of times.

    `has_modes` says that the opset lets it choose how coordinates are mapped and rounded.
    """
    rows, columns = factors
    coordinates = given.get("coordinate_transformation_mode", "half_pixel")
    rounding = given.get("nearest_mode", "round").split("_")[0]  # which way ties go does not matter
    repeats = not has_modes or (coordinates, rounding) in _REPEATING_MODES
    if given.get("mode", "nearest") != "nearest" or not repeats or rows % 1 or columns % 1:
        raise UnsupportedNode("is no nearest-neighbour upsampling by a whole factor")
    name = f"{builder.scope('up_sampling2d')}/ResizeNearestNeighbor"
    return builder.add(Upsample(name=name, inputs=(source,), factor=(int(rows), int(columns))))


def _padding_reached(given: Mapping[str, Any], layer: Conv | Pool, source: Shape) -> tuple[Pair, Pair]:
    """The rows and columns of padding, before and after, that the windows of a Conv or a pool really read."""
    if set(given.get("dilations", [1])) != {1}:
        raise UnsupportedNode("is dilated")
    limits.enforce(max(layer.size + layer.stride), limits.KERNEL_SIDE, "a kernel's side", "Check the model.")
    automatic = given.get("auto_pad", "")
    if automatic.startswith("SAME"):
        rows, columns = window_padding(replace(layer, padding="SAME"), source)
        return (rows, columns) if automatic == "SAME_UPPER" else (rows[::-1], columns[::-1])

    def reached(length: int, size: int, stride: int, before: int, after: int) -> Pair:
        """The padding read along one axis: less where the last window stops short, and more with ceil_mode."""
        unread = (length + before + after - size) % stride
        overhang = (stride - unread) % stride if given.get("ceil_mode") else -unread
        return before, max(after + overhang, 0)

    top, left, bottom, right = given.get("pads", [0, 0, 0, 0])
    rows = reached(source.height, layer.size[0], layer.stride[0], top, bottom)
    columns = reached(source.width, layer.size[1], layer.stride[1], left, right)
    return rows, columns
