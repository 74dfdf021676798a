"""A picture with its detections and their labels."""

import colorsys
import math
from typing import TYPE_CHECKING, Iterable, Iterator, List, Tuple

import cv2
import numpy as np

from .labels import Font, Label, LabelPlacer, Pixel
from .name_bitmaps import drawable
from .preprocessing import size_of
from .shape_drawing import draw_keypoints, draw_mask, draw_rotated, outline

if TYPE_CHECKING:
    from .detections import Detection

_SMALLEST_SIDE = 320  # below this, a readable label would hide its object
_HUE_STEP = 0.618  # steps of the golden ratio keep neighbouring classes apart
_SATURATION = 0.6


def annotated(image: np.ndarray, detections: Iterable["Detection"], with_scores: bool = True) -> np.ndarray:
    """A copy of a BGR image with its boxes, their masks, keypoints and labels, enlarged if the image is very small.

    `detections` has the best first. No label covers another: it moves, gets shorter, or is left out.
    """
    detections = list(detections)
    zoom = math.ceil(_SMALLEST_SIDE / max(size_of(image)))
    canvas = cv2.resize(image, None, fx=zoom, fy=zoom) if zoom > 1 else image.copy()
    placer = LabelPlacer(canvas)
    for found in reversed(detections):  # the best last, on top
        if found.box_mask is not None:
            draw_mask(canvas, found.box_mask, _colour(found))
    for found in reversed(detections):
        _draw_lines(canvas, found, zoom, placer.font.weight)
    for found in detections:
        left, _, right, _ = _zoomed_box(found, zoom)
        (top_x, top), (bottom_x, bottom) = _label_points(found, zoom)
        for label in _possible_labels(found, right - left, placer.font, with_scores):
            corners = [(top_x, top - label.height), (top_x, top), (bottom_x, bottom - label.height), (bottom_x, bottom)]
            if placer.place(label, corners, _colour(found)):
                break
    return canvas


def _zoomed_box(found: "Detection", zoom: int) -> List[int]:
    """The corners of a box times `zoom`, in whole pixels."""
    return [int(zoom * side + 0.5) for side in found.box]


def _draw_lines(canvas: np.ndarray, found: "Detection", zoom: int, weight: int) -> None:
    """Draw a box's outline, rotated if it is, and any keypoints. `weight` is the stroke width of the labels."""
    colour = _colour(found)
    if found.rotated is not None:
        draw_rotated(canvas, found.rotated, zoom, colour, weight)
    else:
        left, top, right, bottom = _zoomed_box(found, zoom)
        cv2.rectangle(canvas, (left, top), (right, bottom), colour, weight + 1)
    if found.keypoints is not None:
        draw_keypoints(canvas, found.keypoints, zoom, colour, weight)


def _label_points(found: "Detection", zoom: int) -> Tuple[Pixel, Pixel]:
    """The highest and the lowest corner of a box's outline, at either of which its label may start."""
    if found.rotated is None:
        left, top, _, bottom = _zoomed_box(found, zoom)
        return (left, top), (left, bottom)
    points = outline(found.rotated, zoom)
    return min(points, key=lambda point: (point[1], point[0])), min(points, key=lambda point: (-point[1], point[0]))


def _colour(found: "Detection") -> List[int]:
    """The three bytes of a light colour that depends only on a box's class."""
    hue = found.class_index * _HUE_STEP % 1
    return [int(255 * part) for part in colorsys.hsv_to_rgb(hue, _SATURATION, 1)]


def _possible_labels(found: "Detection", box_width: int, font: Font, with_score: bool) -> Iterator[Label]:
    """Yield the labels that a box could have, the longest first, as in "car #7 0.91", "car #7" and "#7".

    A box with a track shows its score only if the label is then no wider than the box.
    """
    name = drawable(found.label, "class", found.class_index)
    is_tracked = found.track is not None
    number = " #{}".format(found.track) if is_tracked else ""
    if with_score:
        longest = Label(name, "{} {:.2f}".format(number, found.score), font)
        if not is_tracked or longest.width <= box_width:
            yield longest
    yield Label(name, number, font)
    if is_tracked:
        yield Label("", number.lstrip(), font)


def as_jpeg(image: np.ndarray, quality: int = 90) -> bytes:
    """The bytes of a JPEG file of a BGR image."""
    _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return encoded.tobytes()
