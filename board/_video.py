"""Annotated frames as a video file."""

import os
from typing import Optional

import cv2
import numpy as np

from ._errors import BoardError

_USUAL_RATE = 10.0  # frames a second, for a camera or a folder
_CODECS = {".avi": "MJPG", ".mp4": "mp4v"}


class VideoFile:
    """It plays at the rate of `source`, if that is a video. Every frame gets the size of the first."""

    def __init__(self, path: str, source: str) -> None:
        self._path, self._codec = path, _CODECS.get(os.path.splitext(path)[1].lower(), "")
        if not self._codec:
            raise BoardError("{} is neither .avi nor .mp4. Name it so.".format(path))
        if os.path.realpath(path) == os.path.realpath(source):
            raise BoardError("{} is the video that is being read. Choose another name.".format(path))
        rate = cv2.VideoCapture(os.path.abspath(source)).get(cv2.CAP_PROP_FPS) if os.path.isfile(source) else 0
        self._rate = rate if 0 < rate < 1000 else _USUAL_RATE
        self._writer = None  # type: Optional[cv2.VideoWriter]
        self._size = 0, 0

    def write(self, frame: np.ndarray) -> None:
        if self._writer is None:
            os.makedirs(os.path.dirname(os.path.abspath(self._path)), exist_ok=True)
            self._size = frame.shape[1] + frame.shape[1] % 2, frame.shape[0] + frame.shape[0] % 2  # as codecs want
            code = int.from_bytes(self._codec.encode(), "little")
            self._writer = cv2.VideoWriter(os.path.abspath(self._path), code, self._rate, self._size)
            if not self._writer.isOpened():
                raise BoardError("This OpenCV cannot write {}. Name an .avi, in a folder of yours.".format(self._path))
        self._writer.write(cv2.resize(frame, self._size))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.release()
