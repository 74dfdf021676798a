"""Boxes in the right places but of the wrong size: measuring by how much, and the anchors that would be right."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yolo2dpu.board.model.codings import NUMPY
from yolo2dpu.board.model.decoder import DEFAULT_SCORE
from yolo2dpu.board.model.description import BOX, OBJECTNESS, Description
from yolo2dpu.board.model.preprocessing import size_of
from yolo2dpu.common.console import track_each
from yolo2dpu.network.model import Model
from yolo2dpu.network.runner import runner
from yolo2dpu.pipeline.evaluation.diagnosis.case import Case, rows_by_picture
from yolo2dpu.pipeline.evaluation.diagnosis.remedy import Remedy
from yolo2dpu.pipeline.evaluation.scoring import confident

_PICTURES = 48
_SAME_PLACE = 0.2  # between two centres, in sides of the true box
_FEWEST_OBJECTS = 4
# Errors are natural logarithms of a found side over the true one.
_LEAST_ERROR = 0.04
_GROSS_ERROR = 0.15
_MANY_GROSS_ERRORS = 0.4  # of the sides. A small model on COCO has about a quarter
_STANDARD_ERRORS = 3
_MEDIAN_ERROR_OF_MAD = 1.86  # a normal sample's median has this standard error, times its MAD over the root of its size


class SizeErrors(NamedTuple):
    """Boxes that have their centres on objects: the errors of their widths and heights, and each one's object."""

    errors: np.ndarray  # [boxes, 2]
    objects: np.ndarray

    def among(self, rows: np.ndarray) -> "SizeErrors":
        """Those of some of the boxes."""
        return SizeErrors(self.errors[rows], self.objects[rows])

    def typical(self, expected: np.ndarray) -> np.ndarray:
        """The median errors of width and height, or the `expected` ones unless the boxes clearly show otherwise."""
        count = len(np.unique(self.objects))
        if count < _FEWEST_OBJECTS:
            return expected
        median = np.median(self.errors, axis=0)
        uncertainty = _MEDIAN_ERROR_OF_MAD * np.median(np.abs(self.errors - median), axis=0) / np.sqrt(count)
        is_clear = np.abs(median - expected) > np.maximum(_STANDARD_ERRORS * uncertainty, _LEAST_ERROR)
        return np.asarray(median) if is_clear.any() else expected


def size_errors(case: Case) -> SizeErrors:
    """The errors in size of a case's confident boxes, whatever their classes."""
    found = confident(case.found)
    errors = [np.zeros((0, 2))]
    objects = [np.zeros(0, int)]
    for boxes, rows in rows_by_picture(found, case.objects):
        _, pairs = _paired(found.corners[boxes], case.objects.corners[rows])
        errors.append(pairs.errors)
        objects.append(rows[pairs.objects])
    return SizeErrors(np.concatenate(errors), np.concatenate(objects))


def other_anchors(case: Case, has_cfg: bool) -> Iterator[tuple[Remedy, Model]]:
    """The model with each anchor scaled so that its boxes fit their objects, if its boxes do not as it is."""
    model = case.model
    if not model.heads[0].coding.has_anchors or not _seem_wrong(case):
        return
    errors = _errors_by_anchor(case.first(_PICTURES))
    factors = np.exp(np.concatenate(errors))
    if np.all(factors == 1):
        return
    heads = []
    for head, head_errors in zip(model.heads, errors, strict=True):
        anchors = np.maximum(head.anchors / np.exp(head_errors), 1).round(1)
        heads.append(head._replace(anchors=tuple(map(tuple, anchors.tolist()))))
    mended = replace(model, heads=tuple(heads))
    or_cfg = ", or put those anchors into the cfg" if has_cfg else ""
    next_step = f"give it the anchors that it was trained with. These were tried: {_as_settings(mended)}{or_cfg}."
    yield Remedy("anchors", describe_sizes(factors), "anchors that are fitted to the labels", next_step), mended


def describe_sizes(factors: np.ndarray) -> str:
    """A sentence on boxes whose sides are these factors times their objects'."""
    least = factors.min()
    most = factors.max()
    how = "of the wrong size"
    if least >= 1:
        how = "too large"
    elif most <= 1:
        how = "too small"
    is_even = np.log(most / least) < _GROSS_ERROR
    by = f"about {np.median(factors):.2f}" if is_even else f"from {least:.2f} to {most:.2f}"
    return f"Its boxes are in the right places but {how}: their sides are {by} times the labels'."


def _seem_wrong(case: Case) -> bool:
    """Whether many boxes are far from their objects' size, or those of the small, middling or large ones are biased."""
    pairs = size_errors(case)
    if len(pairs.objects) < _FEWEST_OBJECTS:
        return False
    if np.mean(np.abs(pairs.errors) > _GROSS_ERROR) > _MANY_GROSS_ERRORS:
        return True
    by_area = np.argsort(case.objects.sizes.prod(axis=1)[pairs.objects])
    return any(pairs.among(rows).typical(np.zeros(2)).any() for rows in (by_area, *np.array_split(by_area, 5)))


def _errors_by_anchor(case: Case) -> list[np.ndarray]:
    """For each head, the typical errors in size of each anchor's boxes, as [anchors, 2].

    Suppressed boxes do not say which anchor gave them, so the model is run again. An anchor whose own boxes show
    nothing else gets its head's errors, and a head the whole model's.
    """
    description = case.model.description
    run = runner(case.model.graph)
    errors = []
    objects = []
    sources = []
    for index, photo in enumerate(track_each(case.photos, "measuring the anchors")):
        rows = np.flatnonzero(case.objects.image_indices == index)
        picture = photo.pixels()
        corners, source = _boxes_by_anchor(description, run(description.preprocessor.preprocess(picture)[None]))
        left, top, width, height = description.preprocessor.placement(size_of(picture))
        zoom = np.tile(np.divide((width, height), size_of(picture)), 2)
        boxes, pairs = _paired(corners, case.objects.corners[rows] * zoom + (left, top, left, top))
        errors.append(pairs.errors)
        objects.append(rows[pairs.objects])
        sources.append(source[boxes])
    pairs = SizeErrors(np.concatenate(errors), np.concatenate(objects))
    head_indices, anchor_indices = np.concatenate(sources).T
    of_model = pairs.typical(np.zeros(2))
    by_head = []
    for index, head in enumerate(description.heads):
        in_head = head_indices == index
        of_head = pairs.among(in_head).typical(of_model)
        by_anchor = [pairs.among(in_head & (anchor_indices == anchor)) for anchor in range(len(head.anchors))]
        by_head.append(np.array([each.typical(of_head) for each in by_anchor]))
    return by_head


def _boxes_by_anchor(description: Description, outputs: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The corners, in input pixels, of the likely objects in one picture's outputs, and the head and anchor of each."""
    corners = []
    sources = []
    for index, head in enumerate(description.heads):
        logits = description.logits(index, outputs)
        cells, anchors = np.nonzero(NUMPY.sigmoid(logits[OBJECTNESS][..., 0]) >= DEFAULT_SCORE)
        priors = description.priors(index).reshape(-1, len(head.anchors), 6)
        corners.append(head.coding.corners(NUMPY, logits[BOX][cells, anchors], priors[cells, anchors]))
        sources.append(np.column_stack([np.full_like(anchors, index), anchors]))
    return np.concatenate(corners), np.concatenate(sources)


def _paired(corners: np.ndarray, true_corners: np.ndarray) -> tuple[np.ndarray, SizeErrors]:
    """Pair one picture's boxes with the objects whose centres are nearest, if near. Returns their rows and errors."""
    if not len(true_corners):
        return np.zeros(0, int), SizeErrors(np.zeros((0, 2)), np.zeros(0, int))
    sizes = np.maximum(corners[:, 2:] - corners[:, :2], 1e-3)
    true_sizes = np.maximum(true_corners[:, 2:] - true_corners[:, :2], 1e-3)
    centres = corners[:, :2] + sizes / 2
    true_centres = true_corners[:, :2] + true_sizes / 2
    distances = np.abs((centres[:, None] - true_centres) / true_sizes).max(axis=2)
    rows = np.flatnonzero(distances.min(axis=1) < _SAME_PLACE)
    nearest = distances.argmin(axis=1)[rows]
    return rows, SizeErrors(np.log(sizes[rows] / true_sizes[nearest]), nearest)


def _as_settings(model: Model) -> str:
    """A model's anchors as anchors= and masks=, which lists the coarsest head first."""
    order = sorted(range(len(model.heads)), key=model.description.stride, reverse=True)
    sides: list[float] = []
    masks = []
    for index in order:
        anchors = model.heads[index].anchors
        first = len(sides) // 2
        masks.append(",".join(map(str, range(first, first + len(anchors)))))
        sides += [side for anchor in anchors for side in anchor]
    return f"anchors={','.join(f'{side:g}' for side in sides)} masks={'/'.join(masks)}"
