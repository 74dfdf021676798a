"""Reading a video to its end, past damaged frames, and saying how many were lost."""

import os
from typing import Iterator, Optional

import cv2
import numpy as np

DEFAULT_RATE = 10.0  # frames a second, for frames that have no rate of their own
_HIGHEST_RATE = 1000  # from here on, a declared rate is a container's time base
_MOST_FAILURES = 2000  # in a row. OpenCV answers a damaged frame and the end of the file alike.
_COUNTED = (".mp4", ".m4v", ".mov", ".avi")  # other containers declare only how long they play
_LONGER_SOUND_SECONDS = 1  # by which a sound track may outlast the pictures


class VideoReader:
    """One pass over a video file.

    rate, declared: the frames a second and the number of frames that the file declares. Either may be 0.
    read: how many frames have been decoded so far.
    time: the seconds from the start of the video to the frame that `frame_numbers` gave last.
    """

    def __init__(self, path: str) -> None:
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # FFmpeg's own lines name no file
        self._path = path
        self._capture = cv2.VideoCapture(os.path.abspath(path))  # never a URL, whatever the file is called
        self.width = int(self._capture.get(cv2.CAP_PROP_FRAME_WIDTH))
        self.height = int(self._capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        self.rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.declared = max(0, int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)))
        self.read = 0
        self.time = 0.0
        self._damaged = 0
        self._timestamp_origin = 0.0
        self._latest_timestamp = 0.0

    @property
    def playing_rate(self) -> float:
        """The declared frames a second if they are plausible, and otherwise DEFAULT_RATE."""
        return self.rate if 0 < self.rate < _HIGHEST_RATE else DEFAULT_RATE

    def frame_numbers(self) -> Iterator[int]:
        """Step through the frames that can be decoded, and yield their numbers. A damaged frame leaves a gap."""
        failures = 0
        while failures < _MOST_FAILURES:
            if not self._capture.grab():
                failures += 1
                continue
            self._advance_time(failures)
            self._damaged += failures
            self.read += 1
            failures = 0
            yield self.read + self._damaged - 1

    def picture(self) -> Optional[np.ndarray]:
        """The BGR image of the frame that `frame_numbers` gave last, or None if OpenCV cannot convert that frame."""
        retrieved, image = self._capture.retrieve()
        return image if retrieved else None

    def loss(self) -> Optional[str]:
        """A warning if frames are missing, and otherwise None. Ask once the video has been read to its end."""
        if not (self._damaged or self._ends_early()):
            return None
        declared = max(self.declared, self.read + self._damaged)
        message = "{} is damaged or cut short: {} of its {} frames could be read, and {} could not. Copy it again."
        return message.format(self._path, self.read, declared, declared - self.read)

    def _advance_time(self, lost: int) -> None:
        """Set `time` to that of the frame just grabbed, which follows `lost` damaged ones.

        OpenCV's timestamps are those of a frame's start or of its end, by its version, so they are counted from the
        first frame's. Where they do not rise, as with OpenCV 3.4's own Motion JPEG reader, the rate stands in.
        """
        timestamp = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        self._latest_timestamp = max(self._latest_timestamp, timestamp)
        if not self.read:
            self.time = lost / self.playing_rate
            self._timestamp_origin = timestamp - self.time
        elif timestamp - self._timestamp_origin > self.time:
            self.time = timestamp - self._timestamp_origin
        else:
            self.time += (lost + 1) / self.playing_rate

    def _ends_early(self) -> bool:
        """Whether the frames ran out before the count, or the duration, that the file declares."""
        if self.read >= self.declared:
            return False
        if self._path.lower().endswith(_COUNTED):
            return True
        return self.rate > 0 and self._latest_timestamp < self.declared / self.rate - _LONGER_SOUND_SECONDS
