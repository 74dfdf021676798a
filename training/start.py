"""The model that training starts from: with an input size, anchors and classes that suit the labelled set."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, product

import numpy as np
from scipy.cluster.vq import kmeans2

from yolo2dpu.board.model.preprocessing import STRETCH, Preprocessor, Size
from yolo2dpu.common.errors import UserError
from yolo2dpu.dpu.cycles import total_cycles
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.graph import Conv
from yolo2dpu.network.model import Model, channels_for_classes, total_stride

LONGEST_SIDE = 416
_LEAST_DETAIL = 0.97  # of what a square would keep
_MOST_PICTURES = 1000  # that are looked at
_SIZES_COMPARED = 6  # by their cycles

_MOST_BOXES = 10_000  # that are looked at
_GOOD_IOU = 0.55  # the mean of a box with its best anchor
_CLEAR_IOU_GAIN = 0.08
_LOG_JITTER = 0.05  # on the boxes' sides, so that no two anchors come out the same
_K_MEANS_ITERATIONS = 20
_SHORTEST_ANCHOR_SIDE = 2

_UNLIKELY = -4.0  # a logit
_LEAST_ODDS_AGAINST = 0.1  # a class, so that a single one does not start at infinity


def suited_size(model: Model, pictures: np.ndarray, dpu: Dpu) -> tuple[int, int]:
    """The input's width and height that is quickest on the DPU and shows the pictures as large as a square does.

    `pictures` has the width and height of each. The square's side is the model's own longer one, up to 416.
    """
    stride = total_stride(model.graph.layers)
    square = min(max(model.graph.input.shape[:2]), LONGEST_SIDE)
    square = max(square // stride, 1) * stride
    pictures = thinned(pictures, _MOST_PICTURES)
    scales_in_square = np.minimum(square / pictures.max(axis=1), 1)  # there is nothing to gain by enlarging

    def keeps_detail(size: Size) -> bool:
        """Whether an input of `size` shows the pictures, on average, almost as large as the square does."""
        scales = (size / pictures).min(axis=1)
        return bool(np.minimum(scales / scales_in_square, 1).mean() >= _LEAST_DETAIL)

    sides = range(stride, 2 * square + 1, stride)
    smallest = sorted(filter(keeps_detail, product(sides, sides)), key=np.prod)[:_SIZES_COMPARED]
    return min(smallest, key=lambda size: total_cycles(model.resized(*size).graph, dpu))


def thinned(rows: np.ndarray, most: int) -> np.ndarray:
    """No more than `most` of `rows`, evenly spaced."""
    return rows[:: len(rows) // most + 1]


def preprocessed_sides(sides: np.ndarray, pictures: np.ndarray, preprocessor: Preprocessor) -> np.ndarray:
    """Boxes' widths and heights after preprocessing. `pictures` has the size of the picture that each is in."""
    scales = (preprocessor.width, preprocessor.height) / pictures
    if preprocessor.resize != STRETCH:
        scales = scales.min(axis=1, keepdims=True)
    return np.asarray(sides * scales)


def with_suited_anchors(model: Model, sides: np.ndarray) -> tuple[Model, str]:
    """The model with anchors that suit boxes of those `sides`, and a sentence on what was done.

    Its own anchors stay unless they match the boxes poorly and k-means finds clearly better ones. A model without
    anchors gets no sentence.
    """
    if not model.heads[0].coding.has_anchors:
        return model, ""
    sides = thinned(sides, _MOST_BOXES)
    own = np.concatenate([head.anchors for head in model.heads])
    found = _cluster_sides(sides, len(own))
    before = _mean_best_iou(sides, own)
    after = _mean_best_iou(sides, found)
    if before >= _GOOD_IOU or after < before + _CLEAR_IOU_GAIN:
        return model, f"The model's anchors stay: they fit the boxes with a mean IoU of {before:.2f}."
    note = f"The anchors are new: they fit the boxes with a mean IoU of {after:.2f}, and the model's with {before:.2f}."

    # Each takes the place of the one that has its rank by area.
    placed = np.empty_like(found)
    placed[np.argsort(own.prod(axis=1))] = found[np.argsort(found.prod(axis=1))]
    anchors = map(tuple, placed.tolist())
    heads = [head._replace(anchors=tuple(islice(anchors, len(head.anchors)))) for head in model.heads]
    return replace(model, heads=tuple(heads)), note


def _cluster_sides(sides: np.ndarray, count: int) -> np.ndarray:
    """`count` anchors for boxes of those `sides`, in whole pixels, by k-means on the sides' logarithms."""
    logs = np.log(sides) + np.random.default_rng(0).normal(0, _LOG_JITTER, sides.shape)
    # It starts from the middle box of each of `count` equal shares by area.
    by_area = np.argsort(logs.sum(axis=1))
    middles = np.linspace(0, len(logs) - 1, 2 * count + 1).astype(int)[1::2]
    starts = logs[by_area[middles]]
    centres, _ = kmeans2(np.vstack([logs, starts]), starts, _K_MEANS_ITERATIONS, minit="matrix")
    return np.asarray(np.exp(centres).round().clip(_SHORTEST_ANCHOR_SIDE))


def _mean_best_iou(sides: np.ndarray, anchors: np.ndarray) -> float:
    """The mean IoU of boxes of those `sides` with their best anchor, when both have the same centre."""
    intersections = np.minimum(sides[:, None], anchors).prod(axis=2)
    unions = sides.prod(axis=1)[:, None] + anchors.prod(axis=1) - intersections
    return float((intersections / unions).max(axis=1).mean())


def with_one_to_many_heads(model: Model) -> tuple[Model, str]:
    """The model with heads whose boxes are suppressed, and a sentence if that is a change.

    Label assignment gives each box to several cells, so a head that was one-to-one learns to give duplicates.
    """
    if not model.heads[0].one_to_one:
        return model, ""
    heads = tuple(head._replace(one_to_one=False) for head in model.heads)
    note = "Its one-to-one heads are trained as one-to-many ones, so the trained model's boxes are suppressed."
    return replace(model, heads=heads), note


def with_box_voting(model: Model) -> Model:
    """The model with box voting. Label assignment gives each object several good boxes, which voting averages."""
    return replace(model, heads=tuple(head._replace(voting=True) for head in model.heads))


def with_new_classes(model: Model, classes: Sequence[str], known: Sequence[int | None]) -> Model:
    """The model with heads for `classes`. `known` has each one's index in the model, or None for a new class.

    Boxes, objectness and known classes keep their filters. A new class starts with zero weights, at its prior odds.
    """
    for name in model.graph.outputs:
        layer = model.graph[name]
        if not isinstance(layer, Conv) or layer.kind != "conv" or layer.activation or model.graph.consumers[name]:
            raise UserError(
                f"head {name} is not a plain final convolution, so it cannot be trained. Use another model=."
            )
    # With objectness, a class is one of the few that there are. Without, it is almost never there.
    odds_against = max(len(classes) - 1, _LEAST_ODDS_AGAINST)
    prior = -np.log(odds_against) if model.heads[0].coding.has_objectness else _UNLIKELY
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
