"""Choosing a camera's pixel format and rate."""

import errno
import math
from contextlib import closing
from fractions import Fraction
from typing import Callable, List, NamedTuple, Optional, Tuple

from .. import rates
from ..errors import BoardError
from ..model.preprocessing import Size
from ..package import Package
from .camera_formats import CONVERTED_FOURCCS, JPEG_FOURCCS, YUYV
from .v4l2_device import Device, Layout

_FASTEST_RATE = 1000
_TIE = 0.98  # a rate that is this share of another is as good, such as 29.97 beside 30
_BAD_FORMAT = errno.EINVAL, errno.EIO, errno.EPIPE  # from a camera that lists a format and then refuses it

# From whether frames are JPEGs, and their size, to how many of them a second the rest of the board could take.
ProcessingRate = Callable[[bool, Size], float]

# What is asked of a camera. `prefers_jpeg` settles a tie between the formats.
Preferences = NamedTuple("Preferences", [("size", Size), ("processing_rate", ProcessingRate), ("prefers_jpeg", bool)])

# `interval` is the camera's seconds between frames, if it tells. `rate` is the frames a second that would get boxes.
Mode = NamedTuple("Mode", [("layout", Layout), ("interval", Optional[Fraction]), ("rate", float)])


def unlimited_rate(is_jpeg: bool, size: Size) -> float:
    """The processing rate of a board that keeps up with any camera."""
    return math.inf


def estimated_rate(package: Package, is_native: bool, is_jpeg: bool, size: Size) -> float:
    """The processing rate of a package on the board, whose CPU's stages are in C if `is_native`."""
    pixel_format = rates.MJPEG if is_jpeg else rates.YUYV
    workload = rates.workload_of(package.model)
    return rates.estimate_stages(workload, package.dpu_ms or 0, size, pixel_format, is_native).fps


def ranked_modes(path: str, preferences: Preferences) -> List[Mode]:
    """The modes of a camera that are worth trying, one for each format, with the best first.

    The size that is nearest to the one asked for wins, then the higher rate, and then the preferred format.
    A camera with no format that can be read is a BoardError, and a driver's failure an OSError.
    """
    with closing(Device(path)) as device:
        offered = device.fourccs()
        modes = _modes(device, _fourccs_to_try(offered), preferences)
    if not modes:
        message = "The camera at {} gives only {}, which cannot be read. Use one that gives YUYV or Motion JPEG."
        raise BoardError(message.format(path, ", ".join(offered) or "an unnamed format"))

    def cost(mode: Mode) -> Tuple[int, float, bool]:
        """What orders the modes. The other format must be clearly faster to beat the preferred one."""
        is_preferred = (mode.layout.fourcc in JPEG_FOURCCS) == preferences.prefers_jpeg
        rate = mode.rate if is_preferred else _TIE * mode.rate
        return _size_distance(mode.layout.size, preferences.size), -rate, not is_preferred

    return sorted(modes, key=cost)


def _fourccs_to_try(offered: List[str]) -> List[str]:
    """Those of YUYV and Motion JPEG that are offered, or else the best of the formats that need converting."""
    yuyv = [YUYV] if YUYV in offered else []
    jpeg = [fourcc for fourcc in JPEG_FOURCCS if fourcc in offered]
    converted = [fourcc for fourcc in CONVERTED_FOURCCS if fourcc in offered]
    return yuyv + jpeg[:1] or converted[:1]


def _modes(device: Device, fourccs: List[str], preferences: Preferences) -> List[Mode]:
    """The mode for each of some formats that the camera accepts. If it refuses them all, its OSError is raised."""
    modes = []
    refusals = []
    for fourcc in fourccs:
        try:
            layout = device.set_format(fourcc, preferences.size)
        except OSError as error:
            if error.errno not in _BAD_FORMAT:
                raise
            refusals.append(error)
            continue
        if layout.fourcc == fourcc:  # a driver may answer with another format
            modes.append(_mode(device, layout, preferences.processing_rate))
    if refusals and not modes:
        raise refusals[0]
    return modes


def _mode(device: Device, layout: Layout, processing_rate: ProcessingRate) -> Mode:
    """A layout's mode, at the camera's lowest rate that is at least the usual one and keeps the board busy.

    A higher rate would only shorten the exposure, and take the processor's time for frames that are dropped. A lower
    one would give older frames, even to a board that takes few of them.
    """
    board_rate = processing_rate(layout.fourcc in JPEG_FOURCCS, layout.size)
    wanted_rate = min(max(board_rate, rates.USUAL_RATE), _FASTEST_RATE)
    interval = device.best_interval(layout, 1 / Fraction(wanted_rate))
    camera_rate = rates.USUAL_RATE if interval is None else float(1 / interval)
    return Mode(layout, interval, min(camera_rate, board_rate))


def _size_distance(first: Size, second: Size) -> int:
    """The pixels that only one of two frames would cover, if their corners lay together. uvcvideo measures so too."""
    first_width, first_height = first
    second_width, second_height = second
    shared = min(first_width, second_width) * min(first_height, second_height)
    return first_width * first_height + second_width * second_height - 2 * shared
