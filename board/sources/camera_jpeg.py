"""Decoding the frames of a Motion JPEG camera."""

import numpy as np

from .image_decoding import decode_image


def decode_camera_jpeg(jpeg: bytes, name: str) -> np.ndarray:
    """Decode a camera's frame to BGR. A damaged one is a BadImage, which calls it `name`."""
    return decode_image(jpeg, name, upright=False)
