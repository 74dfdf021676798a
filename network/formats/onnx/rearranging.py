"""Following values through the operators that only move them, as in a channel shuffle, a Focus or an NHWC input.

Each such node is run on the indices of the values in place of the values. What a chain of them does can then be read
off its result, however the exporter spelled it.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yolo2dpu.common import limits
from yolo2dpu.network.formats.onnx.building import GraphBuilder, UnsupportedNode
from yolo2dpu.network.formats.onnx.pointwise import Pointwise
from yolo2dpu.network.graph import new_conv

OPS = (
    *("Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Expand", "Tile", "SpaceToDepth"),
    *("Split", "Slice", "Gather", "GatherND", "GatherElements", "ReverseSequence", "Concat"),
)
TO_NHWC = 0, 2, 3, 1
_MOST_INDICES = 1 << 27  # in one tensor


class Places(NamedTuple):
    """Where in a layer's result each value of a tensor comes from. Each array has the tensor's shape."""

    images: np.ndarray
    channels: np.ndarray
    pixels: np.ndarray  # counted row by row


class Rearranged(NamedTuple):
    """A tensor that holds values of `origin` in another order or shape. `indices` count those as NCHW."""

    origin: Pointwise
    indices: np.ndarray


def numbered(shape: tuple[int, ...]) -> np.ndarray:
    """An array of that shape, in which each element is its own flat index."""
    size = math.prod(shape)
    limits.enforce(size, _MOST_INDICES, "the values that it rearranges", "Export it with a smaller size or batch.")
    return np.arange(size, dtype=np.int32).reshape(shape)


def channels_first(source: str, builder: GraphBuilder) -> Rearranged:
    """A layer's result as an NCHW tensor."""
    return Rearranged(Pointwise(source), numbered(builder.onnx_shape(source)))


def channels_last(source: str, builder: GraphBuilder) -> Rearranged:
    """A layer's result as an NHWC tensor."""
    return Rearranged(Pointwise(source), numbered(builder.onnx_shape(source)).transpose(TO_NHWC))


def as_channels_last(tensor: Rearranged, builder: GraphBuilder) -> str | None:
    """The layer whose result a tensor holds as NHWC, or None if it holds something else."""
    if tensor.indices.ndim != len(TO_NHWC):
        return None
    transposed = tensor._replace(indices=tensor.indices.transpose(np.argsort(TO_NHWC)))
    layer = as_layer_if_nchw(transposed, builder)
    return layer.source if isinstance(layer, Pointwise) else None


def places_of(tensor: Rearranged, builder: GraphBuilder) -> Places:
    """The image, channel and pixel of its origin that each value of a tensor comes from."""
    height, width, channels = builder.shapes[tensor.origin.source]
    planes, pixels = np.divmod(tensor.indices, height * width)
    return Places(*np.divmod(planes, channels), pixels)


def placed(source: str, places: Places, builder: GraphBuilder) -> Rearranged:
    """The tensor that holds the values at those places of the layer `source`."""
    height, width, channels = builder.shapes[source]
    indices = (places.images * channels + places.channels) * (height * width) + places.pixels
    return Rearranged(Pointwise(source), indices.astype(np.int32))


def as_layer_if_nchw(tensor: Rearranged, builder: GraphBuilder) -> Pointwise | Rearranged:
    """The tensor as a layer, if it is NCHW again. Otherwise it stays as it is.

    The layer is a slice of the channels, or a Focus: the strided convolution that copies each block of pixels to them.
    """
    batch, channel_count, height, width = builder.onnx_shape(tensor.origin.source)
    shape = tensor.indices.shape
    if len(shape) != len(TO_NHWC) or shape[0] != batch or not tensor.indices.size:
        return tensor
    side = height // shape[2]  # of the block of pixels that each of the tensor's stands for
    covers_origin = (shape[2] * side, shape[3] * side) == (height, width)
    has_whole_blocks = side == 1 or shape[1] == channel_count * side**2
    if not (covers_origin and has_whole_blocks):
        return tensor
    # Every pixel must take from its block what the first takes from the first.
    images, channels, pixels = places_of(tensor._replace(indices=tensor.indices[0, :, 0, 0]), builder)
    rows, columns = np.divmod(pixels, width)
    if images.any() or max(rows.max(), columns.max()) >= side:
        return tensor
    corners = channels_first(tensor.origin.source, builder).indices[:, :1, ::side, ::side]
    if not np.array_equal(tensor.indices, corners + tensor.indices[:1, :, :1, :1]):
        return tensor
    if side == 1 and channels.tolist() == list(range(channel_count)):
        return tensor.origin  # which may be the first half of an activation
    if side == 1:
        return Pointwise(_selected(tensor.origin, channels.tolist(), builder))
    limits.enforce(shape[1] ** 2, limits.TENSOR_VALUES, "the weights of a Focus", "Check the model.")
    weights = np.zeros((side, side, channel_count, shape[1]), np.float32)
    weights[rows, columns, channels, np.arange(shape[1])] = 1
    focus = new_conv(builder.scope("focus"), builder.computed(tensor.origin), weights, None)
    return Pointwise(builder.add(replace(focus, stride=(side, side))))


def _selected(origin: Pointwise, kept: list[int], builder: GraphBuilder) -> str:
    """Add the layers that give the channels `kept` of `origin`."""
    return builder.selected(builder.computed(origin), kept)


def compacted(tensor: Rearranged, builder: GraphBuilder) -> Rearranged:
    """The same tensor, taken from a layer that has only the channels that it uses, in the order of their first use."""
    places = places_of(tensor, builder)
    _, first_uses = np.unique(places.channels, return_index=True)
    kept = places.channels.ravel()[np.sort(first_uses)]
    source = _selected(tensor.origin, kept.tolist(), builder)
    renumbered = np.zeros(kept.max() + 1, np.int32)
    renumbered[kept] = np.arange(len(kept))
    return placed(source, places._replace(channels=renumbered[places.channels]), builder)


def with_one_origin(tensors: Mapping[str, Rearranged], builder: GraphBuilder) -> dict[str, Rearranged]:
    """The same tensors, all taken from one layer: the concat of their origins, if those differ."""
    if len({(each.origin.source, each.origin.samples.tobytes()) for each in tensors.values()}) == 1:
        return dict(tensors)
    parts = {name: compacted(tensor, builder) for name, tensor in tensors.items()}
    sources = [part.origin.source for part in parts.values()]
    if len({builder.shapes[source][:2] for source in sources}) > 1:
        raise UnsupportedNode("joins the pixels of layers of different sizes")
    joined = builder.joined(sources)
    results = {}
    start = 0
    for name, part in parts.items():
        places = places_of(part, builder)
        results[name] = placed(joined, places._replace(channels=places.channels + start), builder)
        start += builder.shapes[part.origin.source].channels
    return results


def by_channel(constant: np.ndarray, tensor: Rearranged, builder: GraphBuilder) -> np.ndarray:
    """A constant operand of `tensor` as the same operand of its origin: [channels, 1, 1], or one value."""
    if constant.size == 1:
        return constant.reshape(())
    channels = places_of(tensor, builder).channels
    if np.broadcast_shapes(constant.shape, channels.shape) == channels.shape:
        values = np.zeros(builder.shapes[tensor.origin.source].channels, constant.dtype)
        values[channels] = constant
        if (values[channels] == constant).all():
            return values[:, None, None]
    raise UnsupportedNode("has a constant that differs from pixel to pixel")
