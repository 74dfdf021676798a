"""The pixel formats of cameras: copying a frame out of a driver's buffer, and converting the rarer formats later."""

import mmap
from functools import partial
from typing import Callable, NamedTuple, Optional, Union

import cv2
import numpy as np

from ..flow import Frame
from .camera_jpeg import whole_jpeg
from .v4l2_device import Layout

YUYV = "YUYV"
JPEG_FOURCCS = "MJPG", "JPEG"

# `pixel_bytes` is for the first plane. A 4:2:0 format has half as many rows again after that, for the colours.
_RawFormat = NamedTuple(
    "_RawFormat", [("pixel_bytes", int), ("is_420", bool), ("convert", Callable[[np.ndarray], np.ndarray])]
)


def _by_opencv(pixel_bytes: int, code: int, is_420: bool = False) -> _RawFormat:
    """A format that OpenCV's colour conversion of the given code turns into BGR."""
    return _RawFormat(pixel_bytes, is_420, partial(cv2.cvtColor, code=code))


def _uyvy_as_yuyv(raw: np.ndarray) -> np.ndarray:
    """Swap the two bytes of each pixel, which is much less work than converting to BGR."""
    return raw.view(np.uint16).byteswap().view(np.uint8)


def _y16_as_bgr(raw: np.ndarray) -> np.ndarray:
    """The upper bytes of little-endian 16-bit grey, as BGR."""
    return cv2.cvtColor(raw[..., 1], cv2.COLOR_GRAY2BGR)


# The formats that are not compressed. Of those after YUYV, a camera is asked for the first that it has.
_RAW_FORMATS = [
    (YUYV, _RawFormat(2, False, np.asarray)),
    ("UYVY", _RawFormat(2, False, _uyvy_as_yuyv)),
    ("BGR3", _RawFormat(3, False, np.asarray)),
    ("RGB3", _by_opencv(3, cv2.COLOR_RGB2BGR)),
    ("XR24", _by_opencv(4, cv2.COLOR_BGRA2BGR)),
    ("AR24", _by_opencv(4, cv2.COLOR_BGRA2BGR)),
    ("YVYU", _by_opencv(2, cv2.COLOR_YUV2BGR_YVYU)),
    ("NV12", _by_opencv(1, cv2.COLOR_YUV2BGR_NV12, is_420=True)),
    ("NV21", _by_opencv(1, cv2.COLOR_YUV2BGR_NV21, is_420=True)),
    ("YU12", _by_opencv(1, cv2.COLOR_YUV2BGR_I420, is_420=True)),
    ("YV12", _by_opencv(1, cv2.COLOR_YUV2BGR_YV12, is_420=True)),
    # V4L2 names a Bayer pattern from the first pixel of the first row, and OpenCV from the second of the second.
    ("BA81", _by_opencv(1, cv2.COLOR_BayerRG2BGR)),
    ("GBRG", _by_opencv(1, cv2.COLOR_BayerGR2BGR)),
    ("GRBG", _by_opencv(1, cv2.COLOR_BayerGB2BGR)),
    ("RGGB", _by_opencv(1, cv2.COLOR_BayerBG2BGR)),
    ("GREY", _by_opencv(1, cv2.COLOR_GRAY2BGR)),
    ("Y16 ", _RawFormat(2, False, _y16_as_bgr)),
]
_RAW_FORMAT_OF = dict(_RAW_FORMATS)
CONVERTED_FOURCCS = [fourcc for fourcc, _ in _RAW_FORMATS if fourcc != YUYV]


def copy_picture(memory: mmap.mmap, used_bytes: int, layout: Layout) -> Union[np.ndarray, bytes, None]:
    """A copy of the frame in a driver's buffer, or None if the buffer does not hold all of it.

    A JPEG is bytes, and any other format is uint8 [rows, columns, bytes a pixel]. Rows lose their padding, except
    in a 4:2:0 format, where the colours' rows may be padded by half as much.
    """
    if layout.fourcc in JPEG_FOURCCS:
        return whole_jpeg(memory[:used_bytes])
    pixel_bytes, is_420, _ = _RAW_FORMAT_OF[layout.fourcc]
    width, height = layout.size
    stride = max(layout.stride, width * pixel_bytes)  # some drivers leave it at 0
    rows = height * 3 // 2 if is_420 else height
    columns = stride if is_420 else width
    if pixel_bytes == 2:
        columns -= columns % 2  # in YUYV and its like, two pixels share their colour
    row_bytes = columns * pixel_bytes
    if min(used_bytes, len(memory)) < (rows - 1) * stride + row_bytes:
        return None
    copy = np.ndarray((rows, row_bytes), np.uint8, memory, strides=(stride, 1)).copy()
    return copy.reshape(rows, columns, pixel_bytes)


def as_frame(name: str, number: int, time: float, picture: Union[np.ndarray, bytes], layout: Layout) -> Frame:
    """The frame for a picture from `copy_picture`. Nothing is decoded or converted until its pixels are asked for."""
    if isinstance(picture, bytes) or layout.fourcc == YUYV:
        return Frame(name, number, time, picture)
    return _ConvertedFrame(name, number, time, picture, layout)


class _ConvertedFrame(Frame):
    """A frame in a format other than YUYV or JPEG, which is converted when its pixels are first asked for."""

    def __init__(self, name: str, number: int, time: float, raw: np.ndarray, layout: Layout) -> None:
        super().__init__(name, number, time, raw)
        self._raw = raw
        self._layout = layout
        self._converted = None  # type: Optional[np.ndarray]

    @property
    def pixels(self) -> np.ndarray:
        """The picture as BGR or YUYV, without any padding."""
        if self._converted is None:
            width, _ = self._layout.size
            converted = _RAW_FORMAT_OF[self._layout.fourcc].convert(self._raw)
            self._converted = np.ascontiguousarray(converted[:, :width])
        return self._converted
