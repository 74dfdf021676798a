"""Boxes that were drawn on a video's stored frames, by a tool that took its pixels for square."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from yolo2dpu.board.model.preprocessing import Size
from yolo2dpu.datasets.boxes import with_xywh, xywh_of
from yolo2dpu.datasets.labels.base import PictureLabels
from yolo2dpu.datasets.shapes import FRACTIONS, moved_shape

_OVERHANG = 2  # pixels by which a box may stick out of the frame that it was drawn on


def stretched_labels(labels: Mapping[str, PictureLabels], stored_sizes: Mapping[str, Size]) -> dict[str, PictureLabels]:
    """The labels that were made on stored frames, by path, changed to fractions so that they suit the stretched ones.

    `stored_sizes` has the size that each stretched frame had in its video. Labels that state no size are taken to be
    for that one, as FFmpeg and OpenCV extract it, unless a box of one of them lies outside it.
    """
    frames = {path: labels[path] for path in stored_sizes if path in labels}
    unsized = {path for path, each in frames.items() if each.boxes and not (each.size or each.in_fractions)}
    are_inside = all(_is_inside(frames[path], stored_sizes[path]) for path in unsized)
    return {
        path: _in_fractions(each, stored_sizes[path])
        for path, each in frames.items()
        if each.size == stored_sizes[path] or (are_inside and path in unsized)
    }


def _is_inside(labels: PictureLabels, size: Size) -> bool:
    """Whether all of a picture's boxes, which are in pixels, end inside a frame of that size."""
    return bool((labels.boxes.corners[:, 2:] - _OVERHANG <= size).all())


def _in_fractions(labels: PictureLabels, size: Size) -> PictureLabels:
    """The labels of a frame of that size, with their boxes in fractions of it and no size of their own."""
    if labels.in_fractions:
        return replace(labels, size=None)
    boxes = with_xywh(labels.boxes, xywh_of(labels.boxes) / np.tile(size, 2))
    shapes = [moved_shape(shape, size, FRACTIONS) for shape in labels.shapes]
    return replace(labels, boxes=boxes, shapes=shapes, size=None, in_fractions=True)
