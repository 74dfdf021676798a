"""Choosing the source that the command line names."""

import os
import re

from ..errors import BoardError
from ..flow import Source
from ..model.preprocessing import Size
from .camera import CameraSource
from .folder import FolderSource
from .image import ImageSource
from .listing import VIDEO_SUFFIXES
from .video import VideoSource

_CAMERA = re.compile(r"(?:camera:?|/dev/video)(\d*)$|(\d+)$")


def open_source(name: str, camera_size: Size) -> Source:
    """The source for the path of a video, a folder or an image, or for camera, camera:N, /dev/videoN or N.

    A file or a folder that is named like a camera wins over the camera.
    """
    camera = _CAMERA.match(name)
    if camera and not (os.path.isdir(name) or os.path.isfile(name)):
        index = int(camera.group(1) or camera.group(2) or 0)
        return CameraSource(name, index, camera_size)
    if not os.path.exists(name):
        raise BoardError("{} does not exist. Give an image, a folder, a video or `camera`.".format(name))
    if name.lower().endswith(VIDEO_SUFFIXES):
        return VideoSource(name)
    if os.path.isdir(name):
        return FolderSource(name)
    return ImageSource(name)
