"""Reading a video to its end, past damaged frames, and saying how many were lost."""

import os
from typing import Iterator, Optional

import cv2
import numpy as np

_MOST_FAILURES = 2000  # in a row. OpenCV answers a damaged frame and the end of the file alike.
_COUNTED = (".mp4", ".m4v", ".mov", ".avi")  # other containers declare only how long they play
_LONGER_SOUND_SECONDS = 1


class VideoReader:
    def __init__(self, path: str) -> None:
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # FFmpeg's own lines name no file
        self._path = path
        self._capture = cv2.VideoCapture(os.path.abspath(path))  # never a URL, whatever the file is called
        self.width = int(self._capture.get(cv2.CAP_PROP_FRAME_WIDTH))
        self.height = int(self._capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        self.rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.declared = max(0, int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)))
        self.read = 0
        self._damaged = 0
        self._seconds = 0.0

    def frame_numbers(self) -> Iterator[int]:
        """Step through the frames that can be decoded. A damaged frame keeps its number."""
        failures = 0
        while failures < _MOST_FAILURES:
            if not self._capture.grab():
                failures += 1
                continue
            self._damaged += failures
            self._seconds = max(self._seconds, self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
            self.read += 1
            failures = 0
            yield self.read + self._damaged - 1

    def picture(self) -> Optional[np.ndarray]:
        """The frame that `frame_numbers` stands at."""
        retrieved, image = self._capture.retrieve()
        return image if retrieved else None

    def loss(self) -> Optional[str]:
        """A warning, if the video was read to its end and frames are missing."""
        if not (self._damaged or self._ends_early()):
            return None
        declared = max(self.declared, self.read + self._damaged)
        message = "{} is damaged or cut short: {} of its {} frames could be read, and {} could not. Copy it again."
        return message.format(self._path, self.read, declared, declared - self.read)

    def _ends_early(self) -> bool:
        if self.read >= self.declared:
            return False
        if self._path.lower().endswith(_COUNTED):
            return True
        return self.rate > 0 and self._seconds < self.declared / self.rate - _LONGER_SOUND_SECONDS
