"""What the user is told about a camera: its mode, and the cause and the fix of each failure."""

import errno
import sys
from contextlib import closing
from fractions import Fraction
from typing import Optional

from ..model.preprocessing import Size
from .camera_formats import JPEG_FOURCCS
from .camera_search import Camera, Survey
from .v4l2_device import Device, Layout

_LESS_TRAFFIC = "Ask for a smaller --camera-size, or take other devices off its USB port."
_BETTER_LINK = "Check its cable; a powered USB hub often helps."
_FORBIDDEN = "You may not open {path}. Run `sudo usermod -a -G video $USER` and log in again, or run this as root."
_FAILURES = {
    errno.EACCES: _FORBIDDEN,
    errno.EPERM: _FORBIDDEN,
    errno.EBUSY: "The camera at {path} is in use. Stop the program that has it, such as a run.py that started at boot.",
    errno.ENOSPC: "USB has no bandwidth left for the camera at {path}. " + _LESS_TRAFFIC,
    errno.ENOMEM: "There is no memory for the frames of the camera at {path}. Ask for a smaller --camera-size.",
}
_OTHER_FAILURE = "The camera at {path} fails ({cause}). " + _BETTER_LINK


def format_name(layout: Layout) -> str:
    """What people call a layout's pixel format."""
    return "Motion JPEG" if layout.fourcc in JPEG_FOURCCS else layout.fourcc.strip()


def mode_line(camera: Camera, layout: Layout, interval: Optional[Fraction], asked: Size) -> str:
    """One line with a camera's path, name, format, size and rate, which also says if that is not the size asked for."""
    size = "{}x{}".format(*layout.size)
    if layout.size != asked:
        size += " (its nearest to {}x{})".format(*asked)
    rate = "at its own rate" if interval is None else "{:.4g} frames a second".format(float(1 / interval))
    return "Camera {} ({}): {}, {}, {}.".format(camera.path, camera.card, format_name(layout), size, rate)


def failure(path: str, error: OSError) -> str:
    """The message for an error from a camera's driver."""
    return _FAILURES.get(error.errno or 0, _OTHER_FAILURE).format(path=path, cause=error.strerror)


def forbidden(path: str) -> str:
    """The message for a node that the user has no permission for."""
    return _FORBIDDEN.format(path=path)


def silence(path: str, gave_damaged_frames: bool) -> str:
    """The message for a camera that is streaming and has given no whole frame for too long."""
    given = "only damaged frames" if gave_damaged_frames else "no frames"
    return "The camera at {} gives {}. Try another --camera-size, or a powered USB hub.".format(path, given)


def not_a_camera(path: Optional[str], present: Survey) -> str:
    """The message for a node that is not among the cameras that are present, or with no path, for there being none."""
    if not sys.platform.startswith("linux"):
        return "Cameras are read through V4L2, which only Linux has. Record a video, and give that instead."
    if present.cameras:
        names = ["{} ({})".format(camera.path, camera.card) for camera in present.cameras]
        fix = "Use {}.".format(" or ".join(names))
    else:
        fix = "Plug in a USB camera, and check that /dev/video0 appears."
    if path is None:
        return "There is no camera. " + fix
    try:
        with closing(Device(path)) as device:
            card = device.identity().card
    except FileNotFoundError:
        return "{} does not exist. {}".format(path, fix)
    except OSError as error:
        return failure(path, error)
    return "{} belongs to {}, but gives no pictures: it may be its metadata node. {}".format(path, card, fix)
