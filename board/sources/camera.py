"""A camera as a source."""

import threading
import time
from contextlib import suppress
from typing import Container, Iterator, Optional

import cv2

from ..errors import BoardError
from ..flow import Frame, Source
from ..model.preprocessing import Size

_FRAME_SECONDS = 8  # to wait for a frame. A webcam can take three to start.
_POLL_SECONDS = 0.1
_RELEASE_SECONDS = 2


class CameraSource(Source):
    """The newest frame of /dev/video<index>, each time that one is asked for. The frames in between are dropped.

    A frame's time is the monotonic clock's at its capture, and its name has the wall clock's.
    """

    is_live = True

    def __init__(self, name: str, index: int, size: Size) -> None:
        super().__init__(name)
        self._index = index
        self._size = size

    def frames(self, done: Container[str]) -> Iterator[Frame]:
        """Open the camera, and return its frames, which never end. A camera that falls silent is a BoardError."""
        capture = cv2.VideoCapture(self._index)
        if not capture.isOpened():
            message = "Camera {0} does not open. Plug it in, and check that /dev/video{0} exists."
            raise BoardError(message.format(self._index))
        # These are requests. Whatever size the camera then gives is preprocessed as the model wants it.
        width, height = self._size
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, width)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, height)
        return _newest_frames(capture)


def _newest_frames(capture: "cv2.VideoCapture") -> Iterator[Frame]:
    """Yield a fresh frame whenever one is asked for, and release the camera once the iterator is closed."""
    grabber = _Grabber(capture)
    try:
        while True:
            yield grabber.next_frame()
    finally:
        grabber.stop()


class _Grabber:
    """A thread that takes every frame off a camera and decodes only those asked for, so that none is ever stale."""

    def __init__(self, capture: "cv2.VideoCapture") -> None:
        self._capture = capture
        self._wanted = threading.Event()
        self._ready = threading.Event()
        self._stopped = threading.Event()
        self._frame = None  # type: Optional[Frame]
        self._thread = threading.Thread(target=self._keep_grabbing, daemon=True)
        self._thread.start()

    def next_frame(self) -> Frame:
        """Wait for the next frame that the camera captures."""
        self._wanted.set()
        deadline = time.monotonic() + _FRAME_SECONDS
        while not self._ready.wait(_POLL_SECONDS):
            if time.monotonic() > deadline:
                raise BoardError("The camera gives no frames. Try another --camera-size, or a powered USB hub.")
            if self._stopped.is_set():
                raise BoardError("The camera stopped. Check its cable; a powered USB hub often helps.")
        self._ready.clear()
        assert self._frame is not None
        return self._frame

    def stop(self) -> None:
        """End the thread, and give it a moment to release the camera."""
        self._stopped.set()
        self._thread.join(_RELEASE_SECONDS)

    def _keep_grabbing(self) -> None:
        """Count the camera's frames until it or the reader stops, and hand over those that are wanted."""
        number = 0
        with suppress(cv2.error):  # for a frame that OpenCV cannot convert. The reader hears that the camera stopped.
            while not self._stopped.is_set() and self._capture.grab():
                if self._wanted.is_set():
                    self._hand_over(number, time.monotonic())
                number += 1
        self._stopped.set()
        self._capture.release()

    def _hand_over(self, number: int, captured: float) -> None:
        """Decode the frame that was just grabbed, and wake the reader. If it does not decode, the next one is tried."""
        retrieved, image = self._capture.retrieve()
        if retrieved:
            self._frame = Frame("camera/{:.4f}".format(time.time()), number, captured, image)
            self._wanted.clear()
            self._ready.set()
