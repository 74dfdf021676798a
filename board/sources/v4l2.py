"""The part of Linux's videodev2.h that capturing needs. Members, constants and requests keep the header's names.

The layouts follow the width of C's `long` and pointers, so they hold on 32-bit ARM and on 64-bit workstations.
"""

import ctypes
from ctypes import c_char, c_long, c_uint8, c_uint32, c_ulong, c_void_p
from typing import Type

CAP_VIDEO_CAPTURE = 0x00000001
CAP_STREAMING = 0x04000000
CAP_DEVICE_CAPS = 0x80000000
BUF_TYPE_VIDEO_CAPTURE = 1
MEMORY_MMAP = 1
FRMIVAL_TYPE_DISCRETE = 1
FRMIVAL_TYPE_STEPWISE = 3
BUF_FLAG_ERROR = 0x00000040
BUF_FLAG_TIMESTAMP_MASK = 0x0000E000
BUF_FLAG_TIMESTAMP_MONOTONIC = 0x00002000


class Capability(ctypes.Structure):
    """struct v4l2_capability: a device's names, and what it and this one of its nodes can do."""

    _fields_ = [
        ("driver", c_char * 16),
        ("card", c_char * 32),
        ("bus_info", c_char * 32),
        ("version", c_uint32),
        ("capabilities", c_uint32),
        ("device_caps", c_uint32),
        ("reserved", c_uint32 * 3),
    ]


class FormatDescription(ctypes.Structure):
    """struct v4l2_fmtdesc: one entry in the list of a node's pixel formats."""

    _fields_ = [
        ("index", c_uint32),
        ("type", c_uint32),
        ("flags", c_uint32),
        ("description", c_char * 32),
        ("pixelformat", c_uint32),
        ("_reserved", c_uint32 * 4),
    ]


class PixFormat(ctypes.Structure):
    """struct v4l2_pix_format: how a frame lies in a buffer."""

    _fields_ = [
        ("width", c_uint32),
        ("height", c_uint32),
        ("pixelformat", c_uint32),
        ("field", c_uint32),
        ("bytesperline", c_uint32),
        ("sizeimage", c_uint32),
        ("_colours", c_uint32 * 6),
    ]


class _AnyFormat(ctypes.Union):
    # Another member of the header's union holds pointers, which decide its alignment.
    _fields_ = [("pix", PixFormat), ("raw_data", c_uint8 * 200), ("_pointer", c_void_p)]


class Format(ctypes.Structure):
    """struct v4l2_format: the format that is asked of a node, and then the one that it grants."""

    _fields_ = [("type", c_uint32), ("fmt", _AnyFormat)]


class Fract(ctypes.Structure):
    """struct v4l2_fract: a time in seconds, as a fraction."""

    _fields_ = [("numerator", c_uint32), ("denominator", c_uint32)]


class _IntervalRange(ctypes.Structure):
    _fields_ = [("min", Fract), ("max", Fract), ("step", Fract)]


class _AnyInterval(ctypes.Union):
    _fields_ = [("discrete", Fract), ("stepwise", _IntervalRange)]


class FrameInterval(ctypes.Structure):
    """struct v4l2_frmivalenum: one entry, or the one range, in the list of times between frames of a given size."""

    _anonymous_ = ["_interval"]
    _fields_ = [
        ("index", c_uint32),
        ("pixel_format", c_uint32),
        ("width", c_uint32),
        ("height", c_uint32),
        ("type", c_uint32),
        ("_interval", _AnyInterval),
        ("reserved", c_uint32 * 2),
    ]


class _CaptureParameters(ctypes.Structure):
    _fields_ = [("capability", c_uint32), ("capturemode", c_uint32), ("timeperframe", Fract), ("_rest", c_uint32 * 6)]


class _AnyParameters(ctypes.Union):
    _fields_ = [("capture", _CaptureParameters), ("raw_data", c_uint8 * 200)]


class StreamParameters(ctypes.Structure):
    """struct v4l2_streamparm, which holds the time between frames."""

    _fields_ = [("type", c_uint32), ("parm", _AnyParameters)]


class RequestBuffers(ctypes.Structure):
    """struct v4l2_requestbuffers: how many buffers are asked of the driver, and then how many it grants."""

    _fields_ = [("count", c_uint32), ("type", c_uint32), ("memory", c_uint32), ("_reserved", c_uint32 * 2)]


class _Timeval(ctypes.Structure):
    # A 32-bit kernel also takes this form from a program whose own time_t has 64 bits.
    _fields_ = [("tv_sec", c_long), ("tv_usec", c_long)]


class _BufferPlace(ctypes.Union):
    _fields_ = [("offset", c_uint32), ("userptr", c_ulong)]


class Buffer(ctypes.Structure):
    """struct v4l2_buffer: where one of the driver's buffers is, and what the frame in it is like."""

    _fields_ = [
        ("index", c_uint32),
        ("type", c_uint32),
        ("bytesused", c_uint32),
        ("flags", c_uint32),
        ("field", c_uint32),
        ("timestamp", _Timeval),
        ("timecode", c_uint32 * 4),
        ("sequence", c_uint32),
        ("memory", c_uint32),
        ("m", _BufferPlace),
        ("length", c_uint32),
        ("_reserved", c_uint32 * 2),
    ]


_WRITE = 1
_READ = 2


def _request(direction: int, number: int, argument: Type["ctypes._CData"]) -> int:
    """The code of a V4L2 ioctl, as the macro _IOC makes it on ARM, x86 and RISC-V."""
    return direction << 30 | ctypes.sizeof(argument) << 16 | ord("V") << 8 | number


VIDIOC_QUERYCAP = _request(_READ, 0, Capability)
VIDIOC_ENUM_FMT = _request(_READ | _WRITE, 2, FormatDescription)
VIDIOC_S_FMT = _request(_READ | _WRITE, 5, Format)
VIDIOC_REQBUFS = _request(_READ | _WRITE, 8, RequestBuffers)
VIDIOC_QUERYBUF = _request(_READ | _WRITE, 9, Buffer)
VIDIOC_QBUF = _request(_READ | _WRITE, 15, Buffer)
VIDIOC_DQBUF = _request(_READ | _WRITE, 17, Buffer)
VIDIOC_STREAMON = _request(_WRITE, 18, ctypes.c_int)
VIDIOC_G_PARM = _request(_READ | _WRITE, 21, StreamParameters)
VIDIOC_S_PARM = _request(_READ | _WRITE, 22, StreamParameters)
VIDIOC_ENUM_FRAMEINTERVALS = _request(_READ | _WRITE, 75, FrameInterval)
