"""The C that decodes cameras' JPEGs: loading it, checking it against OpenCV, and calling it."""

import ctypes
from ctypes import c_char_p, c_int, c_void_p
from functools import lru_cache
from typing import Optional

import cv2
import numpy as np

from ..model.preprocessing import Size, size_of
from .building import JPEG, NoLibrary, load_built

_CHECKED_SHAPE = 24, 40, 3
_ALLOWED_DIFFERENCE = 3  # OpenCV may have another libjpeg, which rounds otherwise


class JpegDecoder:
    """The compiled jpeg.c. Several threads may use it at once."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._decode = library.yolo2dpu_decode_jpeg
        self._decode.argtypes = c_char_p, c_int, c_int, c_int, c_void_p

    def decode(self, jpeg: bytes, size: Size) -> Optional[np.ndarray]:
        """A JPEG of that size as BGR, or None if it is damaged."""
        width, height = size
        image = np.empty((height, width, 3), np.uint8)
        status = self._decode(jpeg, len(jpeg), width, height, image.ctypes.data)
        return None if status else image


def load_jpeg_decoder() -> JpegDecoder:
    """Build the decoder if need be, load it, and check it on noise. Or else raise NoLibrary."""
    decoder = load_built(JPEG, JpegDecoder)
    noise = np.random.RandomState(0).randint(0, 256, _CHECKED_SHAPE).astype(np.uint8)
    _, encoded = cv2.imencode(".jpg", noise)
    found = decoder.decode(encoded.tobytes(), size_of(noise))
    expected = cv2.imdecode(encoded, cv2.IMREAD_COLOR)
    if found is None or expected is None or cv2.absdiff(found, expected).max() > _ALLOWED_DIFFERENCE:
        raise NoLibrary("this libjpeg does not give OpenCV's pixels")
    return decoder


@lru_cache(maxsize=1)
def jpeg_decoder_if_any() -> Optional[JpegDecoder]:
    """The decoder as `load_jpeg_decoder` gives it, loaded once, or None where OpenCV must do the work."""
    try:
        return load_jpeg_decoder()
    except NoLibrary:
        return None
