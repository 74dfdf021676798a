"""Annotated frames as a video file."""

import os
import platform
from typing import Optional

import cv2
import numpy as np

from ..errors import BoardError
from ..own_files import OwnFile
from ..sources.video_reader import VideoReader

_USUAL_RATE = 10.0  # frames a second, for a camera or a folder
# Browsers play VP9 and VP8, but not MPEG-4 Part 2. A Cortex-A9 would need seconds for a frame of VP9.
_CODECS = {".avi": "MJPG", ".mp4": "mp4v" if platform.machine().startswith("armv") else "vp09", ".webm": "VP80"}
_SPARE_BYTES = 1 << 20  # for the frames that the encoder holds back, and the index
_INDEX_BYTES = 32  # for each frame


class VideoFile:
    """It plays at the rate of `source`, if that is a video. Every frame gets the size of the first."""

    def __init__(self, path: str, source: str) -> None:
        self._path, self._codec = path, _CODECS.get(os.path.splitext(path)[1].lower(), "")
        if not self._codec:
            raise BoardError("{} is not an .avi, .mp4 or .webm. Name it so.".format(path))
        if os.path.realpath(path) == os.path.realpath(source):
            raise BoardError("{} is the video that is being read. Choose another name.".format(path))
        self._file = OwnFile(path)
        rate = VideoReader(source).rate if os.path.isfile(source) else 0
        self._rate = rate if 0 < rate < 1000 else _USUAL_RATE
        self._writer = None  # type: Optional[cv2.VideoWriter]
        self._size = 0, 0
        self._count = 0

    def write(self, frame: np.ndarray) -> None:
        folder = os.path.dirname(self._file.partial)
        os.makedirs(folder, exist_ok=True)
        # OpenCV reports no failed write, so the video ends while there is still room for its index.
        disk = os.statvfs(folder)
        if disk.f_blocks and disk.f_bavail * disk.f_frsize < _SPARE_BYTES + _INDEX_BYTES * self._count:
            message = "The disk is full, so {} ends after {} frame(s). Free some space, or write it elsewhere."
            raise BoardError(message.format(self._path, self._count))
        if self._writer is None:
            self._writer = self._opened(frame)
        self._writer.write(cv2.resize(frame, self._size))
        self._count += 1

    def _opened(self, frame: np.ndarray) -> "cv2.VideoWriter":
        self._size = frame.shape[1] + frame.shape[1] % 2, frame.shape[0] + frame.shape[0] % 2  # as codecs want
        code = int.from_bytes(self._codec.encode(), "little")
        writer = cv2.VideoWriter(self._file.partial, code, self._rate, self._size)
        if not writer.isOpened():
            raise BoardError("This OpenCV cannot write {}. Name an .avi, in a folder of yours.".format(self._path))
        return writer

    def close(self) -> None:
        try:
            if self._writer is not None:
                self._writer.release()
                self._require_whole()
                self._file.finish()
        finally:
            self._file.discard()

    def _require_whole(self) -> None:
        """Add to the file, and take that back: a quota or a limit of size that stopped the encoder stops this too."""
        size = os.path.getsize(self._file.partial)
        try:
            with open(self._file.partial, "ab") as file:
                file.write(bytes(1 << 16))
        except OSError as error:
            message = "The disk is full, so {} could not be written ({}). Free some space, or write it elsewhere."
            raise BoardError(message.format(self._path, error.strerror)) from None
        os.truncate(self._file.partial, size)
