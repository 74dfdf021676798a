"""The frames of videos that are worth labelling: spread over the whole length, and none a near copy of another."""

import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from yolo2dpu.board.sources.video_reader import VideoReader
from yolo2dpu.common import limits
from yolo2dpu.common.console import track_each
from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets.drafts.copies import save_jpeg
from yolo2dpu.datasets.images import Photo

_SIDE = 96  # of a thumbnail. An object of 20 pixels in a frame of 1920x1080 still fills most of one of its pixels
_NOISE = 16  # levels by which a thumbnail's pixel may change where nothing has moved
_SHORTEST_GAP = 0.5  # seconds between two frames of one shot
_CUT = 24  # levels by which a thumbnail's pixels change on average from one shot to another


def save_distinct_frames(
    videos: Sequence[str], known: Sequence[Photo], most: int, folder: Path
) -> tuple[dict[str, str], list[str]]:
    """Look at about `most` evenly spaced frames of some videos, and save under `folder` those that show anything new.

    Near copies of the `known` pictures are not new. Returns each saved path with words for its frame, and notes.
    """
    saved: dict[str, str] = {}
    notes: list[str] = []
    for index, video in enumerate(videos, 1):
        counter = VideoReader(video)
        pixels = counter.width * counter.height
        limits.enforce(pixels, limits.IMAGE_PIXELS, f"{video}, pixels a frame", "Scale it down.")
        numbers = list(counter.frame_numbers())  # containers misreport their length
        if not numbers:
            raise UserError(f"{video} is corrupt, or in a format that OpenCV cannot play. Convert it to MP4.")
        notes += counter.warnings()
        same_size = [photo for photo in known if photo.header().upright == (counter.width, counter.height)]
        thinning = _Thinning()
        for photo in same_size:
            thinning.add(photo.pixels())
        wanted = set(numbers[:: math.ceil(len(numbers) * len(videos) / most)])
        reader = VideoReader(video)
        for _, number in zip(track_each(numbers, "reading video"), reader.frame_numbers(), strict=False):
            frame = reader.picture() if number in wanted else None
            if frame is not None and thinning.keeps(frame, reader.time):
                path = folder / str(index) / f"{Path(video).stem[:40]}-frame{number:06}.jpg"
                save_jpeg(path, frame)
                saved[str(path)] = f"{video}, frame {number}"
    return saved, notes


class _Thinning:
    """Decides, for one video's frames in turn, which are no near copies.

    It goes by the largest local change and not by the whole picture's, since a fixed camera's frames are all alike but
    for the objects.
    """

    def __init__(self) -> None:
        self._thumbnails: list[np.ndarray] = []
        self._last_time = -math.inf

    def add(self, picture: np.ndarray) -> None:
        """Count a picture as kept already."""
        self._thumbnails.append(_thumbnail(picture))

    def keeps(self, frame: np.ndarray, time: float) -> bool:
        """Whether a frame, at this time in seconds, is to be kept. If so, later frames are compared with it."""
        thumbnail = _thumbnail(frame)
        if time - self._last_time < _SHORTEST_GAP and cv2.absdiff(thumbnail, self._thumbnails[-1]).mean() < _CUT:
            return False
        if any(cv2.norm(thumbnail, kept, cv2.NORM_INF) <= _NOISE for kept in self._thumbnails):
            return False
        self._thumbnails.append(thumbnail)
        self._last_time = time
        return True


def _thumbnail(picture: np.ndarray) -> np.ndarray:
    """A small copy of a picture, in which a camera's noise has averaged out."""
    return cv2.resize(picture, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
