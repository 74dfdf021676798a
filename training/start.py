"""The model that training starts from: at a shape that suits the pictures, with heads for the set's classes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.cluster.vq import kmeans2

from yolo2dpu.board.model.preprocessing import STRETCH, Preprocessor
from yolo2dpu.common.errors import UserError
from yolo2dpu.dpu.cycles import total_cycles
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.graph import Conv
from yolo2dpu.network.model import Model, channels_for_classes, total_stride

_LONGEST_SIDE = 416
_LEAST_DETAIL = 0.97  # of what a square would keep
_POOR_FIT, _CLEAR_GAIN = 0.55, 0.08  # in the mean IoU of a box with its best anchor
_UNLIKELY = -4.0  # a logit


def suited_size(model: Model, pictures: np.ndarray, dpu: Dpu) -> tuple[int, int]:
    """The quickest on the DPU of those that show pictures of these sizes as large as the model's own square does."""
    stride = total_stride(model.graph.layers)
    longest = max(min(max(model.graph.input.shape[:2]), _LONGEST_SIDE) // stride, 1) * stride
    sides = range(stride, 2 * longest + 1, stride)
    pictures = pictures[:: len(pictures) // 1000 + 1]
    usual = np.minimum(longest / pictures.max(axis=1), 1)  # there is nothing to gain by enlarging
    enough = [
        size
        for size in product(sides, sides)
        if (np.minimum((size / pictures).min(axis=1) / usual, 1)).mean() >= _LEAST_DETAIL
    ]
    smallest = sorted(enough, key=np.prod)[:6]
    return min(smallest, key=lambda size: total_cycles(model.resized(*size).graph, dpu))


def as_fitted(sides: np.ndarray, pictures: np.ndarray, preprocessor: Preprocessor) -> np.ndarray:
    """Boxes' widths and heights in the input's pixels. `pictures` has the size of each one's picture."""
    scales = (preprocessor.width, preprocessor.height) / pictures
    return np.asarray(sides * (scales if preprocessor.resize == STRETCH else scales.min(axis=1, keepdims=True)))


def _fit(sides: np.ndarray, anchors: np.ndarray) -> float:
    shared = np.minimum(sides[:, None], anchors).prod(axis=2)
    return float((shared / (sides.prod(axis=1)[:, None] + anchors.prod(axis=1) - shared)).max(axis=1).mean())


def with_suited_anchors(model: Model, sides: np.ndarray) -> tuple[Model, str]:
    """Also returns a sentence on what was done."""
    if not model.heads[0].coding.has_anchors:
        return model, ""
    sides, own = sides[:: len(sides) // 10_000 + 1], np.concatenate([head.anchors for head in model.heads])
    logs = np.log(sides) + np.random.default_rng(0).normal(0, 0.05, sides.shape)  # so that no two anchors are one
    starts = logs[np.argsort(logs.sum(axis=1))[np.linspace(0, len(logs) - 1, 2 * len(own) + 1).astype(int)[1::2]]]
    found = np.exp(kmeans2(np.vstack([logs, starts]), starts, 20, minit="matrix")[0]).round().clip(2)
    before, after = _fit(sides, own), _fit(sides, found)
    if before >= _POOR_FIT or after < before + _CLEAR_GAIN:
        return model, f"The model's anchors stay: they fit the boxes with a mean IoU of {before:.2f}."
    # Each takes the place of the one that has its rank by area.
    ranked = iter(found[np.argsort(found.prod(axis=1))][np.argsort(np.argsort(own.prod(axis=1)))].tolist())
    heads = tuple(head._replace(anchors=tuple(tuple(next(ranked)) for _ in head.anchors)) for head in model.heads)
    note = f"The anchors are new: they fit the boxes with a mean IoU of {after:.2f}, and the model's with {before:.2f}."
    return replace(model, heads=heads), note


def with_new_classes(model: Model, classes: Sequence[str], known: Sequence[int | None]) -> Model:
    """Boxes and objectness start as they were, and so does each class that the model has: `known` has their indices."""
    for name in model.graph.outputs:
        layer = model.graph[name]
        if not isinstance(layer, Conv) or layer.kind != "conv" or layer.activation or model.graph.consumers[name]:
            raise UserError(
                f"head {name} is not a plain final convolution, so it cannot be trained. Use another model=."
            )
    # With objectness, a class is one of the few that there are. Without, it is almost never there.
    prior = -np.log(max(len(classes) - 1, 0.1)) if model.heads[0].coding.has_objectness else _UNLIKELY
    copied = [0 if index is None else index for index in known]  # a new class copies any, and is then cleared
    new = [place - len(known) for place, index in enumerate(known) if index is None]  # counted from the end
    convs = []
    for head in range(len(model.heads)):
        name, channels = channels_for_classes(model, head, copied)
        conv = model.graph[name]
        assert isinstance(conv, Conv)
        is_new = np.zeros(channels.shape, bool)
        is_new[:, new] = True
        conv = conv.take_outputs(channels.ravel())
        weights = np.where(is_new.ravel(), np.float32(0), conv.weights)
        bias = np.where(is_new.ravel(), np.float32(prior), conv.bias_or_zeros)
        convs.append(replace(conv, weights=weights, bias=bias))
    return replace(model, graph=model.graph.replacing(convs), classes=tuple(classes), notes=(), warnings=())
