"""The frames of a Motion JPEG camera, which are JPEG files with a few liberties."""

import ctypes
import os
import threading
from functools import lru_cache
from typing import Any, Optional

import cv2
import numpy as np

from ..errors import BadImage
from .image_decoding import JPEG_START
from .image_files import require_room
from .image_headers import declared_size

_END = b"\xff\xd9"
_HUFFMAN_TABLES = b"\xff\xc4"
_SCAN = b"\xff\xda"
_HEADER_BYTES = 2048  # a camera's headers take about 600


def whole_jpeg(data: bytes) -> Optional[bytes]:
    """A camera's JPEG without the padding after its end marker, or None if it lacks its start or its end."""
    if not data.startswith(JPEG_START):
        return None
    if data.endswith(_END):
        return data
    # Padding can fill the buffer, and a search for one byte crosses it several times as fast as one for two.
    end = data.rfind(_END, 0, data.rfind(_END[1:]) + 1)
    return None if end < 0 else data[: end + len(_END)]


def decode_camera_jpeg(jpeg: bytes, name: str) -> np.ndarray:
    """Decode a camera's frame to BGR. A damaged one is a BadImage, which calls it `name`.

    Several threads may decode at once. OpenCV supplies the Huffman tables that many cameras leave out.
    """
    whole = whole_jpeg(jpeg)
    if whole is None:
        raise BadImage("{} is a truncated JPEG".format(name))
    size = declared_size(whole)
    if size is None:
        raise BadImage("{} is a corrupt JPEG".format(name))
    width, height = size
    require_room(width, height, name)
    try:
        with _QUIET_STDERR:
            image = cv2.imdecode(np.frombuffer(whole, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    except cv2.error:
        image = None
    if image is None:
        raise BadImage("{} is a corrupt JPEG".format(name))
    return image


def with_huffman_tables(jpeg: bytes) -> bytes:
    """A camera's JPEG as a file that any decoder reads: with the standard Huffman tables, if it has left them out."""
    if jpeg.find(_HUFFMAN_TABLES, 0, _HEADER_BYTES) >= 0:
        return jpeg
    # Tables of its own that came later would replace these.
    return JPEG_START + _standard_huffman_tables() + jpeg[len(JPEG_START) :]


@lru_cache(maxsize=1)
def _standard_huffman_tables() -> bytes:
    """The segments with the tables of ITU-T T.81, annex K.3, cut from a JPEG that libjpeg writes with them."""
    _, encoded = cv2.imencode(".jpg", np.zeros((8, 8, 3), np.uint8))
    sample = encoded.tobytes()
    return sample[sample.index(_HUFFMAN_TABLES) : sample.index(_SCAN)]


class _QuietStderr:
    """A context, for any number of threads at once, in which what C code prints to its `stderr` is discarded.

    libjpeg warns there of "extraneous bytes" in each frame of many sound cameras. glibc lets `stderr` be pointed at
    another stream, which leaves descriptor 2, and so Python's own messages, alone. With another C library the
    warnings show.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entered = 0
        self._stderr = ctypes.c_void_p()  # a dummy, until `_find_streams` has found glibc's variable
        self._real = None  # type: Optional[int]
        self._null = None  # type: Optional[int]

    def _find_streams(self) -> None:
        """Look up glibc's variable `stderr`, and open the stream that will stand in for its own."""
        libc = ctypes.CDLL(None)
        libc.fopen.restype = ctypes.c_void_p
        self._null = libc.fopen(os.devnull.encode(), b"we")
        if self._null and hasattr(libc, "gnu_get_libc_version"):
            self._stderr = ctypes.c_void_p.in_dll(libc, "stderr")

    def __enter__(self) -> None:
        with self._lock:
            if self._null is None:
                self._find_streams()
            if not self._entered:
                self._real = self._stderr.value
                self._stderr.value = self._null
            self._entered += 1

    def __exit__(self, *exception: Any) -> None:
        with self._lock:
            self._entered -= 1
            if not self._entered:
                self._stderr.value = self._real


_QUIET_STDERR = _QuietStderr()
