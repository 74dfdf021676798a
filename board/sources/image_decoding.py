"""Decoding image files, the same way on the workstation and on the board."""

import cv2
import numpy as np

from ..errors import BadImage


def decode_image(data: bytes, name: str, upright: bool = True) -> np.ndarray:
    """BGR bytes from grey, alpha, CMYK or 16 bits, turned as its EXIF says unless `upright` is off."""
    # Some versions of OpenCV fill the missing part of a JPEG with grey and say nothing.
    if data[:2] == b"\xff\xd8" and b"\xff\xd9" not in data[data.find(b"\xff\xda", _after_headers(data)) :]:
        raise BadImage("{} is a truncated JPEG".format(name))
    flags = cv2.IMREAD_COLOR | (0 if upright else cv2.IMREAD_IGNORE_ORIENTATION)
    try:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), flags) if data else None
    except cv2.error:
        image = None
    if image is None:
        raise BadImage("{} is corrupt, or is not an image".format(name))
    return image


def _after_headers(data: bytes) -> int:
    """Skip a JPEG's leading segments, since a thumbnail in them has its own start and end marks."""
    position = 2
    while data[position : position + 1] == b"\xff" and data[position + 1 : position + 2] not in b"\xda\xff":
        position += 2 + int.from_bytes(data[position + 2 : position + 4], "big")
    return position


def read_bytes(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise BadImage("{} cannot be read ({})".format(path, error.strerror)) from None
