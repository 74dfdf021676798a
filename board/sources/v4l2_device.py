"""An open /dev/videoN: what it is, and the formats and rates that it can be set to."""

import errno
import fcntl
import os
from fractions import Fraction
from typing import Any, List, NamedTuple, Optional

from ..device.system import system_path
from ..model.preprocessing import Size
from . import v4l2

_CAMERA = v4l2.CAP_VIDEO_CAPTURE | v4l2.CAP_STREAMING
_NOT_OFFERED = errno.EINVAL, errno.ENOTTY  # the end of a list, and a request that the driver lacks
_MOST_ENTRIES = 256  # in case a driver's list never ends
_FOURCC_BYTES = 4
_SLACK = Fraction(101, 100)  # so that 29.97 frames a second pass for 30
_LARGEST_DENOMINATOR = 10**7  # USB cameras count time in steps of 100 ns

# `card` is the product's name, and `port` says where it is plugged in. A metadata node is no camera.
Identity = NamedTuple("Identity", [("card", str), ("port", str), ("is_camera", bool)])
# `stride` is the bytes from one row to the next, and `buffer_bytes` the most that a frame can take.
Layout = NamedTuple("Layout", [("fourcc", str), ("size", Size), ("stride", int), ("buffer_bytes", int)])


class Device:
    """A video node, opened so that no request waits for a frame. Every failure is an OSError."""

    def __init__(self, path: str) -> None:
        self.descriptor = os.open(system_path(path), os.O_RDWR | os.O_NONBLOCK)

    def close(self) -> None:
        """Close the node. The driver stops the camera once its buffers are unmapped too."""
        os.close(self.descriptor)

    def request(self, code: int, argument: Any) -> None:
        """Make an ioctl, which may change the ctypes object `argument`. It is made again if a signal interrupts it."""
        while True:
            try:
                fcntl.ioctl(self.descriptor, code, argument)
                return
            except InterruptedError:
                continue

    def _request_if_offered(self, code: int, argument: Any) -> bool:
        """Make an ioctl that the driver may lack, or that asks past the end of a list. Return whether it answered."""
        try:
            self.request(code, argument)
        except OSError as error:
            if error.errno not in _NOT_OFFERED:
                raise
            return False
        return True

    def identity(self) -> Identity:
        """The device's name and port, and whether this node of it streams pictures."""
        answer = v4l2.Capability()
        self.request(v4l2.VIDIOC_QUERYCAP, answer)
        # `capabilities` covers all of a device's nodes, so a metadata node claims video capture there.
        abilities = answer.device_caps if answer.capabilities & v4l2.CAP_DEVICE_CAPS else answer.capabilities
        card = answer.card.decode(errors="replace").strip()
        return Identity(card, answer.bus_info.decode(errors="replace"), abilities & _CAMERA == _CAMERA)

    def fourccs(self) -> List[str]:
        """The four-character codes of the node's pixel formats, such as YUYV."""
        fourccs = []
        for index in range(_MOST_ENTRIES):
            entry = v4l2.FormatDescription(index=index, type=v4l2.BUF_TYPE_VIDEO_CAPTURE)
            if not self._request_if_offered(v4l2.VIDIOC_ENUM_FMT, entry):
                break
            fourccs.append(_as_fourcc(entry.pixelformat))
        return fourccs

    def set_format(self, fourcc: str, size: Size) -> Layout:
        """Ask for a pixel format and a size, and return what the driver chose: the nearest that the camera has."""
        answer = v4l2.Format(type=v4l2.BUF_TYPE_VIDEO_CAPTURE)
        picture = answer.fmt.pix
        picture.width, picture.height = size
        picture.pixelformat = _as_number(fourcc)
        self.request(v4l2.VIDIOC_S_FMT, answer)
        granted_size = picture.width, picture.height
        return Layout(_as_fourcc(picture.pixelformat), granted_size, picture.bytesperline, picture.sizeimage)

    def best_interval(self, layout: Layout, longest: Fraction) -> Optional[Fraction]:
        """The longest time between frames, in seconds, that is offered for a layout and is at most `longest`.

        If all are longer it is the shortest, and if the driver lists none it is the one that is set, or None.
        """
        width, height = layout.size
        offered = []
        for index in range(_MOST_ENTRIES):
            entry = v4l2.FrameInterval(index=index, pixel_format=_as_number(layout.fourcc), width=width, height=height)
            if not self._request_if_offered(v4l2.VIDIOC_ENUM_FRAMEINTERVALS, entry):
                break
            if entry.type != v4l2.FRMIVAL_TYPE_DISCRETE:
                offered.append(_within_range(entry, longest))
                break
            offered.append(_as_fraction(entry.discrete))
        intervals = [interval for interval in offered if interval > 0]
        if not intervals:
            return self.interval()
        short_enough = [interval for interval in intervals if interval <= _SLACK * longest]
        return max(short_enough) if short_enough else min(intervals)

    def set_interval(self, seconds: Fraction) -> None:
        """Ask for a time between frames, if the driver lets that be chosen. Setting a format undoes it."""
        seconds = seconds.limit_denominator(_LARGEST_DENOMINATOR)
        parameters = v4l2.StreamParameters(type=v4l2.BUF_TYPE_VIDEO_CAPTURE)
        parameters.parm.capture.timeperframe = v4l2.Fract(seconds.numerator, seconds.denominator)
        self._request_if_offered(v4l2.VIDIOC_S_PARM, parameters)

    def interval(self) -> Optional[Fraction]:
        """The time between frames that is now set, in seconds, or None if the driver does not say."""
        parameters = v4l2.StreamParameters(type=v4l2.BUF_TYPE_VIDEO_CAPTURE)
        self._request_if_offered(v4l2.VIDIOC_G_PARM, parameters)
        return _as_fraction(parameters.parm.capture.timeperframe) or None


def _within_range(entry: v4l2.FrameInterval, longest: Fraction) -> Fraction:
    """The longest interval of a stepwise or continuous range that is at most `longest`, or else the range's least."""
    least = _as_fraction(entry.stepwise.min)
    interval = max(least, min(longest, _as_fraction(entry.stepwise.max)))
    step = _as_fraction(entry.stepwise.step)
    if entry.type == v4l2.FRMIVAL_TYPE_STEPWISE and step > 0:
        return interval - (interval - least) % step
    return interval


def _as_fraction(time: v4l2.Fract) -> Fraction:
    """A driver's time in seconds, or 0 if the driver left its denominator at 0."""
    return Fraction(time.numerator, time.denominator) if time.denominator else Fraction(0)


def _as_number(fourcc: str) -> int:
    """A four-character code as V4L2 stores it, with the first character in the lowest byte."""
    return int.from_bytes(fourcc.encode("latin-1"), "little")


def _as_fourcc(number: int) -> str:
    """The four characters of a pixel format's number, from the lowest byte up."""
    return number.to_bytes(_FOURCC_BYTES, "little").decode("latin-1")
