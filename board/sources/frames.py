"""A video's frames as pairs of a name and a picture, for the workstation's `detect`."""

from typing import Container, Iterator, Tuple, Union

import numpy as np

from ..errors import BadImage
from ..flow import Frame
from .video import video_frames
from .video_reader import VideoReader


def named_frames(
    video: VideoReader, path: str, done: Container[str]
) -> Iterator[Tuple[str, Union[np.ndarray, BadImage]]]:
    """The name of each frame that is not in `done`, with its picture or with the reason why it has none."""
    for frame in video_frames(video, path, done):
        yield frame.name, frame.image if isinstance(frame, Frame) else BadImage(frame.reason)
