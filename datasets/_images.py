"""Images on the workstation: checked against the size limit, and handed out as a model takes them."""

import hashlib
import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from yolo2dpu.board._errors import BadImage
from yolo2dpu.board._fitting import Fitting
from yolo2dpu.board._images import decode_image, read_bytes
from yolo2dpu.common import _limits as limits
from yolo2dpu.common._errors import UserError
from yolo2dpu.common._machine import parallel_map

cv2.utils.logging.setLogLevel(0)  # every failure is reported once, by us, with the file's name
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

_EXIF_ORIENTATION = 0x0112


def stored_size(data: bytes | Path, name: str) -> tuple[int, int, bool]:
    """Width and height from the header alone, and whether EXIF turns the picture on its side."""
    too_large = BadImage(f"{name} has more than the limit of {limits.IMAGE_PIXELS:,} pixels; shrink it")
    try:
        with Image.open(io.BytesIO(data) if isinstance(data, bytes) else data) as image:
            if image.width * image.height > limits.IMAGE_PIXELS:
                raise too_large
            # Pillow decodes a whole PNG to look for EXIF at its end, where cameras never put it.
            exif = image.getexif() if image.format != "PNG" or "exif" in image.info else {}
            return image.width, image.height, exif.get(_EXIF_ORIENTATION) in (5, 6, 7, 8)
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError):
        raise BadImage(f"{name} is corrupt, or is not an image") from None


def decode(data: bytes, name: str, upright: bool = True) -> np.ndarray:
    stored_size(data, name)
    return decode_image(data, name, upright)


@dataclass(frozen=True)
class Photo:
    """An image file whose content is known, so that a later change to it cannot go unnoticed."""

    path: Path
    sha256: str
    upright: bool = True

    def encoded(self) -> bytes:
        try:
            data = read_bytes(str(self.path))
        except BadImage as error:
            raise UserError(f"{error}. Run the command again.") from None
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise UserError(f"{self.path} changed during the run. Run the command again.")
        return data

    def pixels(self) -> np.ndarray:
        return decode_image(self.encoded(), str(self.path), self.upright)


def examine(path: Path) -> Photo | BadImage:
    try:
        data = read_bytes(str(path))
        decode(data, str(path))
    except BadImage as error:
        return error
    return Photo(path, hashlib.sha256(data).hexdigest())


def fitted(photos: Sequence[Photo], fitting: Fitting) -> np.ndarray:
    return np.stack(parallel_map(lambda photo: fitting.fit(photo.pixels()), photos))


def save_png(path: Path, image: np.ndarray) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", image)[1].tobytes())
    return path
