"""Choosing the source that the command line names."""

import os
import re

from ..errors import BoardError
from ..flow import Source
from ..model.preprocessing import Size
from .camera import CameraSource
from .camera_modes import ProcessingRate, unlimited_rate
from .folder import FolderSource
from .image import ImageSource
from .listing import VIDEO_SUFFIXES
from .video import VideoSource

_CAMERA = re.compile(r"(?:camera:?|/dev/video)(\d*)$|(\d+)$")


def open_source(
    name: str, camera_size: Size, processing_rate: ProcessingRate = unlimited_rate, prefers_jpeg: bool = False
) -> Source:
    """The source for the path of a video, a folder or an image, or for camera, camera:N, /dev/videoN or N.

    A file or a folder that is named like a camera wins over the camera. A link to /dev/videoN is a camera too.

    A camera gives YUYV or Motion JPEG, whichever would bring more frames a second: the lower of its own rate and of
    `processing_rate(is_jpeg, size)`. A tie goes to Motion JPEG only with `prefers_jpeg`.
    """
    camera = _CAMERA.match(name) or _CAMERA.match(os.path.realpath(name))
    if camera and not (os.path.isdir(name) or os.path.isfile(name)):
        digits = camera.group(1) or camera.group(2)
        return CameraSource(name, int(digits) if digits else None, camera_size, processing_rate, prefers_jpeg)
    if not os.path.exists(name):
        raise BoardError("{} does not exist. Give an image, a folder, a video or `camera`.".format(name))
    if name.lower().endswith(VIDEO_SUFFIXES):
        return VideoSource(name)
    if os.path.isdir(name):
        return FolderSource(name)
    return ImageSource(name)
