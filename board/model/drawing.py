"""Boxes and labels on a picture."""

import colorsys
from typing import TYPE_CHECKING, Iterable, Iterator, List, Sequence, Tuple

import cv2
import numpy as np

if TYPE_CHECKING:
    from .detections import Detection

_SMALLEST_SIDE = 320  # below this, a readable label would hide its object
_FONT, _SMALLEST_FONT = cv2.FONT_HERSHEY_SIMPLEX, 0.42

Area = Tuple[int, int, int, int]  # left, top, right and bottom


def annotated(image: np.ndarray, detections: Iterable["Detection"], with_scores: bool = True) -> np.ndarray:
    """A copy, enlarged if it is very small. No label covers another: it loses its score, or is left to its colour."""
    detections = list(detections)
    zoom = -(-_SMALLEST_SIDE // max(image.shape[:2]))
    canvas = cv2.resize(image, None, fx=zoom, fy=zoom) if zoom > 1 else image.copy()
    scale = max(max(canvas.shape[:2]) / 1200, _SMALLEST_FONT)
    weight = max(int(2 * scale), 1)
    boxes = [[int(zoom * side + 0.5) for side in found.box] for found in detections]
    for found, box in list(zip(detections, boxes))[::-1]:  # the best last, on top
        cv2.rectangle(canvas, (box[0], box[1]), (box[2], box[3]), _colour(found), weight + 1)
    taken = []  # type: List[Area]
    for found, box in zip(detections, boxes):
        for text, area, baseline in _places(found, box, canvas.shape, scale, weight, with_scores):
            if not any(_meet(area, other) for other in taken):
                taken.append(area)
                cv2.rectangle(canvas, area[:2], (area[2] - 1, area[3] - 1), _colour(found), cv2.FILLED)
                cv2.putText(canvas, text, (area[0] + 1, baseline), _FONT, scale, (0, 0, 0), weight, cv2.LINE_AA)
                break
    return canvas


def _colour(found: "Detection") -> List[int]:
    hue = found.class_index * 0.618 % 1  # golden steps keep neighbouring classes apart
    return [int(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.6, 1)]


def _places(
    found: "Detection", box: List[int], shape: Sequence[int], scale: float, weight: int, with_score: bool
) -> Iterator[Tuple[str, Area, int]]:
    """Texts and where they could go, the best first."""
    name = found.label.encode("ascii", "replace").decode()  # OpenCV's fonts have no more
    texts = ["{} {:.2f}".format(name, found.score), name] if with_score else [name]
    for text in texts:
        (width, rise), drop = cv2.getTextSize(text, _FONT, scale, weight)
        height, left = rise + drop + 1, max(min(box[0], shape[1] - width - 2), 0)
        for top in box[1] - height, box[1], box[3] - height, box[3]:
            top = max(min(top, shape[0] - height), 0)
            yield text, (left, top, left + width + 2, top + height), top + rise + 1


def _meet(first: Area, second: Area) -> bool:
    return first[0] < second[2] and second[0] < first[2] and first[1] < second[3] and second[1] < first[3]


def as_jpeg(image: np.ndarray, quality: int = 90) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
