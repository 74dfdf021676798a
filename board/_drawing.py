"""Boxes and labels on a picture."""

import colorsys
import math
from typing import Sequence

import cv2
import numpy as np

from ._decoder import Detection


def annotated(image: np.ndarray, detections: Sequence[Detection]) -> np.ndarray:
    canvas = image.copy()
    scale = max(max(image.shape[:2]) / 1200, 0.35)
    weight = max(int(2 * scale), 1)
    for found in reversed(detections):  # the best last, on top
        hue = found.class_index * 0.618 % 1  # golden steps keep neighbouring classes apart
        colour = [int(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.65, 1)]
        left, top, right, bottom = (int(side + 0.5) for side in found.box)
        cv2.rectangle(canvas, (left, top), (right, bottom), colour, weight + 1)
        # OpenCV's fonts have only ASCII.
        text = "{} {:.2f}".format(found.label.encode("ascii", "replace").decode(), found.score)
        text = text[:-4] if math.isnan(found.score) else text  # a true box has no score
        (width, height), baseline = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, weight)
        left, top = max(min(left, image.shape[1] - width), 0), max(top, height + baseline + 2)
        cv2.rectangle(canvas, (left, top - height - baseline - 2), (left + width, top), colour, cv2.FILLED)
        cv2.putText(
            canvas, text, (left, top - baseline), cv2.FONT_HERSHEY_SIMPLEX, scale, (0, 0, 0), weight, cv2.LINE_AA
        )
    return canvas


def as_jpeg(image: np.ndarray, quality: int = 90) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
