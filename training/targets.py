"""Label assignment: which places are trained to find each of a picture's true boxes.

Each family has the rule that it was trained with. Two of them choose by the model's present predictions.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from yolo2dpu.board.model.codings import BoxCoding
from yolo2dpu.board.model.detections import Detections
from yolo2dpu.training.iou import iou
from yolo2dpu.training.places import Places

_MOST_PLACES = 10  # for one box
_TINY = 1e-7

_LARGEST_RATIO = 2.5  # between a side of a box and that of an anchor which it goes to
_JUST_OVER = 1.0001  # so that a middle on the edge of a cell is within it

_RADIUS = 1.5  # in cells, from the box's middle
_IOU_COST = 3

_SCORE_POWER = 0.5
_IOU_POWER = 6
_IOU_FLOOR = 1e-3  # so that the scores decide among places that all miss the box
_LEAST_WEIGHT = 0.02  # so that such places still learn
_ALIGNED_WEIGHT = 2  # makes up for scores that are about a half on average


class Predictions(NamedTuple):
    """What a model says at present for some places."""

    corners: np.ndarray
    scores: np.ndarray  # [places, classes]


class Targets(NamedTuple):
    """The places that have a box, with a row for each."""

    places: np.ndarray
    boxes: np.ndarray  # indices of the true ones
    # What a place should say. One of the two grows with the IoU, so that better boxes win suppression.
    objectness: np.ndarray
    scores: np.ndarray  # of the box's class
    weights: np.ndarray  # of the loss of the box


Predict = Callable[[np.ndarray], Predictions]  # for the places with those indices


def assign(coding: type[BoxCoding], places: Places, predict: Predict, truth: Detections) -> Targets:
    """The targets for a picture's true boxes, by the rule of the family that codes its boxes so."""
    if coding.has_anchors:
        return _by_anchors(places, predict, truth)
    if coding.has_objectness:
        return _simota(places, predict, truth)
    return _task_aligned(places, predict, truth)


def _by_anchors(places: Places, predict: Predict, truth: Detections) -> Targets:
    """YOLOv5's rule, which also serves v3, v4 and v7: a box gets the anchors near its size, and always the nearest.

    They are those of the cell under its middle, and of the nearest cells across and down if the head reaches that far.
    """
    half = _JUST_OVER * places.strides / 2
    far = np.where(places.priors[:, 2] >= 2 * places.strides, places.strides, half)  # at a scale_x_y of 2
    middles = _middles(truth)
    boxes, candidates = np.nonzero(
        places.near(middles, np.stack([far, half])) | places.near(middles, np.stack([half, far]))
    )
    ratios = truth.sizes[boxes] / (2 * places.priors[candidates, 4:6])
    misfits = np.maximum(ratios, 1 / ratios).max(axis=1)
    best_misfits = 1 / _largest(boxes, 1 / misfits)
    chosen = np.flatnonzero(misfits <= np.maximum(_JUST_OVER * best_misfits, _LARGEST_RATIO))
    areas = truth.sizes.prod(axis=1)
    chosen = chosen[_ranks(candidates[chosen], areas[boxes[chosen]]) == 0]  # a small box wins a shared place
    overlaps = iou(predict(candidates[chosen]).corners, truth.corners[boxes[chosen]])
    ones = np.ones(len(chosen))
    return Targets(candidates[chosen], boxes[chosen], objectness=overlaps, scores=ones, weights=ones)


def _simota(places: Places, predict: Predict, truth: Detections) -> Targets:
    """SimOTA, by which YOLOX was trained (Ge et al., 2021).

    A box gets the places near its middle with the lowest cost, and as many as their best IoUs add up to.
    """
    boxes, candidates = np.nonzero(places.near(_middles(truth), _RADIUS * places.strides))
    found = predict(candidates)
    overlaps = iou(found.corners, truth.corners[boxes])
    chances = np.sqrt(found.scores).clip(_TINY, 1 - _TINY)
    own = chances[np.arange(len(boxes)), truth.class_indices[boxes]]
    cross_entropy = np.log1p(-own) - np.log(own) - np.log1p(-chances).sum(axis=1)
    costs = cross_entropy - _IOU_COST * np.log(overlaps + _TINY)

    is_among_best = _ranks(boxes, -overlaps) < _MOST_PLACES
    quotas = np.bincount(boxes, overlaps * is_among_best).astype(int).clip(1)
    chosen = np.flatnonzero(_ranks(boxes, costs) < quotas[boxes])
    chosen = chosen[_ranks(candidates[chosen], costs[chosen]) == 0]
    ones = np.ones(len(chosen))
    return Targets(candidates[chosen], boxes[chosen], objectness=ones, scores=overlaps[chosen], weights=ones)


def _task_aligned(places: Places, predict: Predict, truth: Detections) -> Targets:
    """Task-aligned assignment, by which YOLOv8 and later were trained (Feng et al., 2021).

    A box gets the places inside it that are best by a product of their score and their IoU.
    """
    half_cell = _JUST_OVER * places.strides.min() / 2  # so that the smallest box has a place
    reach = np.maximum(truth.sizes / 2, half_cell)[..., None]
    boxes, candidates = np.nonzero(places.near(_middles(truth), reach))
    found = predict(candidates)
    overlaps = iou(found.corners, truth.corners[boxes])
    own = found.scores[np.arange(len(boxes)), truth.class_indices[boxes]]
    alignments = (own + _TINY) ** _SCORE_POWER * (overlaps + _IOU_FLOOR) ** _IOU_POWER

    chosen = np.flatnonzero(_ranks(boxes, -alignments) < _MOST_PLACES)
    chosen = chosen[_ranks(candidates[chosen], -overlaps[chosen]) == 0]
    boxes = boxes[chosen]
    scores = alignments[chosen] / _largest(boxes, alignments[chosen]) * _largest(boxes, overlaps[chosen])
    weights = _ALIGNED_WEIGHT * np.maximum(scores, _LEAST_WEIGHT)
    return Targets(candidates[chosen], boxes, objectness=np.ones(len(chosen)), scores=scores, weights=weights)


def is_under(places: Places, truth: Detections) -> np.ndarray:
    """Whether the cell of each place touches any of the boxes."""
    reach = truth.sizes[..., None] / 2 + places.strides / 2
    return np.asarray(places.near(_middles(truth), reach).any(axis=0))


def _middles(truth: Detections) -> np.ndarray:
    """The x and y of each box's middle."""
    return np.asarray(truth.corners[:, :2] + truth.sizes / 2)


def _ranks(groups: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """For each entry, how many of its group come before it by their `keys`."""
    order = np.lexsort((keys, groups))
    ordered = groups[order]
    ranks = np.empty(len(order), int)
    ranks[order] = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    return ranks


def _largest(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each entry, the largest of its group's `values`, which are not negative."""
    largest = np.zeros(groups.max(initial=0) + 1)
    np.maximum.at(largest, groups, values)
    return np.asarray(largest[groups])
