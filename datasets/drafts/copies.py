"""Copies of pictures that every labelling tool shows the same way: upright, and in a format that a browser reads."""

from pathlib import Path

import cv2
import numpy as np

from yolo2dpu.datasets.images import Photo, save_png

_QUALITY = 95
_SUFFIX_OF_FORMAT = {"JPEG": ".jpg", "PNG": ".png"}
_LOSSY_FORMATS = "JPEG", "MPO", "HEIF", "AVIF", "WEBP"


def save_copy(photo: Photo, folder: Path, stem: str) -> str:
    """Copy a picture into `folder` and return its name there. It is encoded again only if it has to be.

    Tools disagree about EXIF rotation, so a turned picture is saved upright, without any.
    """
    header = photo.header()
    if header.format in _SUFFIX_OF_FORMAT and header.orientation == 1 and not photo.by_pillow:
        path = folder / (stem + _SUFFIX_OF_FORMAT[header.format])
        path.write_bytes(photo.encoded())
    elif header.format in _LOSSY_FORMATS:
        path = save_jpeg(folder / f"{stem}.jpg", photo.pixels())
    else:
        path = save_png(folder / f"{stem}.png", photo.pixels())
    return path.name


def save_jpeg(path: Path, picture: np.ndarray) -> Path:
    """Write BGR pixels as a JPEG of high quality, making its folder if need be, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1].tobytes())
    return path
