"""The frames of a Motion JPEG camera, which are JPEG files with a few liberties."""

from functools import lru_cache
from typing import Optional

import cv2
import numpy as np

from ..errors import BadImage
from ..native.jpeg import jpeg_decoder_if_any
from .camera_jpeg_opencv import decode_with_opencv
from .image_decoding import JPEG_END, JPEG_SCAN, JPEG_START
from .image_files import require_room
from .image_headers import declared_size

_HUFFMAN_TABLES = b"\xff\xc4"
_HEADER_BYTES = 2048  # a camera's headers take about 600


def whole_jpeg(data: bytes) -> Optional[bytes]:
    """A camera's JPEG without the padding after its end marker, or None if it lacks its start or its end."""
    if not data.startswith(JPEG_START):
        return None
    if data.endswith(JPEG_END):
        return data
    # Padding can fill the buffer, and a search for one byte crosses it several times as fast as one for two.
    end = data.rfind(JPEG_END, 0, data.rfind(JPEG_END[1:]) + 1)
    return None if end < 0 else data[: end + len(JPEG_END)]


def decode_camera_jpeg(jpeg: bytes, name: str) -> np.ndarray:
    """Decode a camera's frame to BGR. A damaged one is a BadImage, which calls it `name`.

    Several threads may decode at once. libjpeg-turbo supplies the Huffman tables that many cameras leave out.
    """
    whole = whole_jpeg(jpeg)
    if whole is None:
        raise BadImage("{} is not a whole JPEG".format(name))
    size = declared_size(whole)
    if size is None:
        raise BadImage("{} is a corrupt JPEG".format(name))
    width, height = size
    require_room(width, height, name)
    decoder = jpeg_decoder_if_any()
    image = decoder.decode(whole, size) if decoder else decode_with_opencv(whole)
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
    return sample[sample.index(_HUFFMAN_TABLES) : sample.index(JPEG_SCAN)]
