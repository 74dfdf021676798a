"""Boxes and labels on a picture."""

import colorsys
import math
from typing import TYPE_CHECKING, Iterable, Iterator, List, NamedTuple, Tuple

import cv2
import numpy as np

from .preprocessing import Size, size_of

if TYPE_CHECKING:
    from .detections import Detection

_SMALLEST_SIDE = 320  # below this, a readable label would hide its object
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_SMALLEST_FONT_SCALE = 0.42
_SIDE_AT_FONT_SCALE_1 = 1200
_MARGIN = 1  # pixels to the left of a label's text, to its right and above it
_HUE_STEP = 0.618  # steps of the golden ratio keep neighbouring classes apart
_SATURATION = 0.6
_BLACK = 0, 0, 0

Area = Tuple[int, int, int, int]  # left, top, right and bottom
_Label = NamedTuple("_Label", [("text", str), ("area", Area), ("baseline", int)])
_Font = NamedTuple("_Font", [("scale", float), ("weight", int)])


def annotated(image: np.ndarray, detections: Iterable["Detection"], with_scores: bool = True) -> np.ndarray:
    """A copy of a BGR image with its boxes and their labels, enlarged if the image is very small.

    `detections` has the best first. No label covers another: it moves, loses its score, or is left out.
    """
    detections = list(detections)
    zoom = math.ceil(_SMALLEST_SIDE / max(size_of(image)))
    canvas = cv2.resize(image, None, fx=zoom, fy=zoom) if zoom > 1 else image.copy()
    size = size_of(canvas)
    scale = max(max(size) / _SIDE_AT_FONT_SCALE_1, _SMALLEST_FONT_SCALE)
    font = _Font(scale, weight=max(int(2 * scale), 1))
    boxes = [[int(zoom * side + 0.5) for side in found.box] for found in detections]
    for found, (left, top, right, bottom) in zip(reversed(detections), reversed(boxes)):  # the best last, on top
        cv2.rectangle(canvas, (left, top), (right, bottom), _colour(found), font.weight + 1)
    taken = []  # type: List[Area]
    for found, box in zip(detections, boxes):
        for label in _possible_labels(found, box, size, font, with_scores):
            if not any(_overlap(label.area, other) for other in taken):
                taken.append(label.area)
                _draw_label(canvas, label, _colour(found), font)
                break
    return canvas


def _colour(found: "Detection") -> List[int]:
    """The three bytes of a light colour that depends only on a box's class."""
    hue = found.class_index * _HUE_STEP % 1
    return [int(255 * part) for part in colorsys.hsv_to_rgb(hue, _SATURATION, 1)]


def _possible_labels(found: "Detection", box: List[int], size: Size, font: _Font, with_score: bool) -> Iterator[_Label]:
    """Yield the labels that a box could have inside a picture of `size`, the preferred first.

    Each text is tried above and below the box's top edge and then its bottom edge, first with the score.
    """
    name = found.label.encode("ascii", "replace").decode()  # OpenCV's fonts have no more
    texts = ["{} {:.2f}".format(name, found.score), name] if with_score else [name]
    box_left, box_top, _, box_bottom = box
    picture_width, picture_height = size
    for text in texts:
        (text_width, ascent), descent = cv2.getTextSize(text, _FONT, font.scale, font.weight)
        width = text_width + 2 * _MARGIN
        height = _MARGIN + ascent + descent
        left = max(min(box_left, picture_width - width), 0)
        for wanted_top in box_top - height, box_top, box_bottom - height, box_bottom:
            top = max(min(wanted_top, picture_height - height), 0)
            yield _Label(text, (left, top, left + width, top + height), top + _MARGIN + ascent)


def _draw_label(canvas: np.ndarray, label: _Label, colour: List[int], font: _Font) -> None:
    """Fill a label's area with `colour`, and write its text there in black."""
    left, top, right, bottom = label.area
    cv2.rectangle(canvas, (left, top), (right - 1, bottom - 1), colour, cv2.FILLED)
    origin = left + _MARGIN, label.baseline
    cv2.putText(canvas, label.text, origin, _FONT, font.scale, _BLACK, font.weight, cv2.LINE_AA)


def _overlap(first: Area, second: Area) -> bool:
    """Whether two areas share a pixel. Their right and bottom edges are outside them."""
    return first[0] < second[2] and second[0] < first[2] and first[1] < second[3] and second[1] < first[3]


def as_jpeg(image: np.ndarray, quality: int = 90) -> bytes:
    """The bytes of a JPEG file of a BGR image."""
    _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return encoded.tobytes()
