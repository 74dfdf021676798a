"""The frame that the dashboard is showing, in the forms that its viewers ask for."""

import json
import threading
import time
from typing import Callable, Dict, Tuple

import cv2
import numpy as np

from ..flow import Draw, Frame
from ..model.detections import Detections
from ..model.drawing import as_jpeg
from ..sources.camera_jpeg import with_huffman_tables
from .shapes import shape_members

_JPEG_QUALITY = 75
_LONGEST_SIDE = 1920  # of a picture that is encoded for the page


def milliseconds(seconds: float) -> int:
    """A time as the page gets it. An integer takes the board a fraction of the time to write that a decimal would."""
    return int(1000 * seconds)


class ShownFrame:
    """A frame with its boxes, which is the run's frame number `count`, from 1.

    Each form of it is made when a viewer first asks, on that viewer's thread, and is kept for the other viewers.
    """

    def __init__(self, frame: Frame, detections: Detections, count: int) -> None:
        self.count = count
        self._frame = frame
        self._detections = detections
        self._done = time.monotonic()
        self._lock = threading.Lock()
        self._forms = {}  # type: Dict[str, bytes]

    def for_page(self) -> Tuple[bytes, bytes]:
        """The boxes, their shapes and the times as JSON, and the bare picture as a JPEG: a camera's own, if any."""
        return self._once("boxes", self._make_boxes), self._once("bare", self._make_bare_jpeg)

    def drawn_jpeg(self, draw: Draw) -> bytes:
        """A JPEG of what `draw` makes of the frame and its boxes."""
        return self._once("drawn", lambda: as_jpeg(draw(self._frame, self._detections), _JPEG_QUALITY))

    def _once(self, form: str, make: Callable[[], bytes]) -> bytes:
        """The named form, from `make` if no viewer has had it yet. Other viewers wait for the one that makes it."""
        with self._lock:
            if form not in self._forms:
                self._forms[form] = make()
            return self._forms[form]

    def _make_boxes(self) -> bytes:
        """Write the boxes as columns of integers, with the frame's own time and that at which its boxes were done."""
        members = {
            "count": self.count,
            "name": self._frame.name,
            "size": self._frame.size,
            "time": milliseconds(self._frame.time),
            "done": milliseconds(self._done),
            "corners": np.rint(self._detections.corners).astype(int).tolist(),
            "percents": np.rint(100 * self._detections.scores).astype(int).tolist(),
            "classes": self._detections.class_indices.tolist(),
            "tracks": self._detections.tracks.tolist(),
        }
        members.update(shape_members(self._detections, self._frame.size))
        return json.dumps(members).encode()

    def _make_bare_jpeg(self) -> bytes:
        """Pass on a camera's JPEG, or else encode the picture, after shrinking one that is larger than a screen."""
        if self._frame.jpeg is not None:
            return with_huffman_tables(self._frame.jpeg)
        image = self._frame.image
        zoom = _LONGEST_SIDE / max(self._frame.size)
        if zoom < 1:
            width, height = [max(round(zoom * side), 1) for side in self._frame.size]
            image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
        return as_jpeg(image, _JPEG_QUALITY)
