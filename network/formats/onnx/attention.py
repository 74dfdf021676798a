"""Reading self-attention: a product of two tensors, a softmax, and a product with a third.

It is recognised by where each value comes from, as in rearranging.py, and not by the order of the nodes. So attention
within parts of the picture, or among channels, is never taken for attention among all pixels.
"""

import math
from typing import NamedTuple

import numpy as np

from yolo2dpu.network.formats.onnx.building import GraphBuilder, UnsupportedNode
from yolo2dpu.network.formats.onnx.rearranging import Places, Rearranged, numbered, placed, places_of
from yolo2dpu.network.graph import Attention

_NO_ATTENTION = "is no part of a self-attention among all pixels"


class AreaAttention(Exception):
    """An attention in which each pixel meets only those of its own part of the picture, as in YOLO12."""


class _Vectors(NamedTuple):
    """A stack of matrices, each of which has some channels of one image for every pixel of the layer `source`."""

    source: str
    images: tuple[int, ...]  # one for each matrix
    channels: tuple[tuple[int, ...], ...]  # a tuple for each matrix


class Scores(NamedTuple):
    """A tensor of `gain` times the dot products of two pixels' vectors, or of their softmax over the second pixel.

    `indices` count its values as [matrix, pixel of `first`, pixel of `second`].
    """

    first: _Vectors
    second: _Vectors
    pixel_count: int
    gain: float
    indices: np.ndarray
    is_softmax: bool = False  # then `first` has the queries, and `second` the keys


def product(left: Rearranged | Scores, right: Rearranged | Scores, builder: GraphBuilder) -> Rearranged | Scores:
    """Translate a MatMul: of queries and keys, or of their softmax and the values, in either order."""
    if min(left.indices.ndim, right.indices.ndim) < 2 or left.indices.shape[:-2] != right.indices.shape[:-2]:
        raise UnsupportedNode(_NO_ATTENTION)
    match left, right:
        case Rearranged(), Rearranged():
            return _scores(left, _transposed(right), builder)
        case Scores(is_softmax=True), Rearranged():
            return _attended(left, right, builder)
        case Rearranged(), Scores(is_softmax=True):
            weights = right._replace(indices=right.indices.swapaxes(-1, -2))
            return _transposed(_attended(weights, _transposed(left), builder))
    raise UnsupportedNode(_NO_ATTENTION)


def scaled_dot_product(
    queries: Rearranged, keys: Rearranged, values: Rearranged, factor: float | None, builder: GraphBuilder
) -> Rearranged | Scores:
    """Translate a whole attention of tensors that have a row for each pixel. The usual factor stands in for None."""
    scores = product(queries, _transposed(keys), builder)
    assert isinstance(scores, Scores)
    scores = rescaled(scores, "Mul", np.array(factor or queries.indices.shape[-1] ** -0.5))
    return product(softmax(scores, -1, flattens=False), values, builder)


def rescaled(scores: Scores, op: str, constant: np.ndarray) -> Scores:
    """Translate a Mul or a Div of the scores by one number."""
    if op not in ("Mul", "Div") or constant.size != 1 or not constant.any() or scores.is_softmax:
        raise UnsupportedNode("does more to an attention's scores than scale them")
    factor = float(constant.item())
    return scores._replace(gain=scores.gain * factor if op == "Mul" else scores.gain / factor)


def softmax(scores: object, axis: int, flattens: bool) -> Scores:
    """Translate a Softmax of scores. With `flattens`, as before opset 13, it also runs over all axes after `axis`."""
    if not isinstance(scores, Scores) or scores.is_softmax:
        raise UnsupportedNode(_NO_ATTENTION)
    count = scores.pixel_count
    axis %= scores.indices.ndim
    matrices, places = np.divmod(scores.indices, count * count)
    firsts, seconds = np.divmod(places, count)
    swapped = (matrices * count + seconds) * count + firsts
    readings = [scores, scores._replace(first=scores.second, second=scores.first, indices=swapped)]
    if axis != scores.indices.ndim - 1:  # with a single pixel both readings fit, and only the axis tells them apart
        readings.reverse()
    for reading in readings:
        indices = reading.indices
        rows = indices.reshape(math.prod(indices.shape[:axis]), -1) if flattens else np.moveaxis(indices, axis, -1)
        if _are_runs(rows, count):
            return reading._replace(is_softmax=True)
    raise UnsupportedNode(_NO_ATTENTION)


def _are_runs(rows: np.ndarray, length: int) -> bool:
    """Whether each row has `length` consecutive numbers, from a multiple of that length on."""
    return rows.shape[-1] == length and bool((rows == rows[..., :1] // length * length + np.arange(length)).all())


def _transposed(tensor: Rearranged) -> Rearranged:
    """The tensor with its last two axes swapped."""
    return tensor._replace(indices=tensor.indices.swapaxes(-1, -2))


def _vectors(source: str, tensor: Rearranged, builder: GraphBuilder) -> _Vectors:
    """Read a tensor as matrices of [pixels, channels] of the layer `source`, which has the shape of its origin."""
    height, width, _ = builder.shapes[source]
    stacked = tensor._replace(indices=tensor.indices.reshape(-1, *tensor.indices.shape[-2:]))
    images, channels, pixels = places_of(stacked, builder)
    is_by_pixel = (images == images[:, :1, :1]).all() and (pixels == pixels[:, :, :1]).all()
    if not is_by_pixel or (channels != channels[:, :1]).any():
        raise UnsupportedNode(_NO_ATTENTION)
    if pixels.shape[1] < height * width:
        raise AreaAttention
    if not _are_runs(pixels[:, :, 0], height * width):
        raise UnsupportedNode(_NO_ATTENTION)
    return _Vectors(source, tuple(images[:, 0, 0].tolist()), tuple(map(tuple, channels[:, 0].tolist())))


def _without_gain(tensor: Rearranged, builder: GraphBuilder) -> tuple[_Vectors, float]:
    """Read the queries or the keys, apart from any factor that they have been multiplied by."""
    line = tensor.origin.as_line()
    if line and line[1] == 0:
        return _vectors(tensor.origin.source, tensor, builder), line[0]
    return _vectors(builder.computed(tensor.origin), tensor, builder), 1


def _scores(left: Rearranged, right: Rearranged, builder: GraphBuilder) -> Scores:
    """The dot product of each row of `left` with each row of `right`."""
    first, first_gain = _without_gain(left, builder)
    second, second_gain = _without_gain(right, builder)
    _require_same_pixels(first, second, builder)
    count = left.indices.shape[-2]
    return Scores(first, second, count, first_gain * second_gain, numbered((*left.indices.shape[:-1], count)))


def _require_same_pixels(first: _Vectors, second: _Vectors, builder: GraphBuilder) -> None:
    """Refuse two stacks of matrices unless each pair is of one image, on one grid."""
    if first.images != second.images or builder.shapes[first.source][:2] != builder.shapes[second.source][:2]:
        raise UnsupportedNode(_NO_ATTENTION)


def _attended(weights: Scores, tensor: Rearranged, builder: GraphBuilder) -> Rearranged:
    """Add an `Attention` for each head, and their concat. `weights` is [queries, keys], and `tensor` the values."""
    count = weights.pixel_count
    values = _vectors(builder.computed(tensor.origin), tensor, builder)
    matrices = weights.indices.reshape(len(values.images), -1)
    if not _are_runs(matrices, count * count) or weights.indices.shape[-1] != count:
        raise UnsupportedNode(_NO_ATTENTION)
    order = (matrices[:, 0] // (count * count)).tolist()
    queries = _reordered(weights.first, order)
    keys = _reordered(weights.second, order)
    _require_same_pixels(queries, values, builder)

    head_of_matrix = list(zip(queries.channels, keys.channels, values.channels, strict=True))
    heads = list(dict.fromkeys(head_of_matrix))  # the images of a batch have the same ones
    scope = builder.scope("attention")
    layers = []
    for number, (of_queries, of_keys, of_values) in enumerate(heads, 1):
        query = builder.selected(queries.source, of_queries)
        if weights.gain != 1:
            query = builder.scaled(query, weights.gain, 0)
        inputs = query, builder.selected(keys.source, of_keys), builder.selected(values.source, of_values)
        layers.append(builder.add(Attention(name=f"{scope}/head_{number}", inputs=inputs)))

    depth = tensor.indices.shape[-1]
    starts = np.array([heads.index(head) * depth for head in head_of_matrix])
    places = Places(
        images=np.reshape(values.images, (-1, 1, 1)),
        channels=starts[:, None, None] + np.arange(depth),
        pixels=np.arange(count)[:, None],
    )
    result = placed(builder.joined(layers), places, builder)
    return result._replace(indices=result.indices.reshape(tensor.indices.shape))


def _reordered(vectors: _Vectors, order: list[int]) -> _Vectors:
    """The matrices of those indices."""
    images = tuple(vectors.images[index] for index in order)
    return _Vectors(vectors.source, images, tuple(vectors.channels[index] for index in order))
