"""Pictures on the workstation: checked before they are trusted, and handed out as a model takes them."""

import hashlib
import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pi_heif
import simplejpeg
from PIL import Image, ImageOps

from yolo2dpu.board.errors import BadImage
from yolo2dpu.board.model.preprocessing import Preprocessor
from yolo2dpu.board.sources.image_decoding import decode_image
from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.machine import parallel_map

cv2.utils.logging.setLogLevel(0)  # every failure is reported once, by us, with the file's name
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
pi_heif.register_heif_opener()

_EXIF_ORIENTATION = 0x0112
_PHONE_FORMATS = "HEIF", "AVIF"
_FLAT = 20  # grey levels from the darkest to the brightest


class Header(NamedTuple):
    stored: tuple[int, int]  # width and height
    orientation: int  # EXIF's: 1 is upright, and 5 to 8 lie on their sides
    kind: str

    @property
    def upright(self) -> tuple[int, int]:
        return (self.stored[1], self.stored[0]) if self.orientation > 4 else self.stored


def read_header(data: bytes | Path, name: str) -> Header:
    too_large = BadImage(f"{name} has more than the limit of {limits.IMAGE_PIXELS:,} pixels; shrink it")
    try:
        with Image.open(io.BytesIO(data) if isinstance(data, bytes) else data) as image:
            if image.width * image.height > limits.IMAGE_PIXELS:
                raise too_large
            if image.mode in ("F", "I") and image.format == "TIFF":
                kind = "floats" if image.mode == "F" else "integers"
                raise BadImage(f"{name} holds 32-bit {kind}; convert it to 8 bits, as was done for training")
            # Pillow decodes a whole PNG to look for EXIF at its end, where cameras never put it.
            exif = image.getexif() if image.format != "PNG" or "exif" in image.info else {}
            turn = exif.get(_EXIF_ORIENTATION, 1)
            return Header(image.size, int(turn) if turn in range(1, 9) else 1, str(image.format))
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError, EOFError):
        raise BadImage(f"{name} is corrupt, or is not an image") from None


@dataclass(frozen=True)
class Photo:
    """An image file whose content is known, so that a later change to it cannot go unnoticed."""

    path: Path
    sha256: str
    by_pillow: bool = False  # OpenCV cannot read it, or not without complaining
    orientation: int = 1

    def encoded(self) -> bytes:
        try:
            data = _read(self.path)
        except BadImage as error:
            raise UserError(f"{error}. Run the command again.") from None
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise UserError(f"{self.path} changed during the run. Run the command again.")
        return data

    def decoded(self, data: bytes) -> np.ndarray:
        """BGR bytes, turned as its EXIF says."""
        if not self.by_pillow:
            return decode_image(data, str(self.path))
        try:
            with Image.open(io.BytesIO(data)) as image:
                return np.ascontiguousarray(np.asarray(ImageOps.exif_transpose(image).convert("RGB"))[..., ::-1])
        except (OSError, ValueError, SyntaxError, EOFError, RuntimeError):
            raise BadImage(f"{self.path} is corrupt, or is not an image") from None

    def pixels(self) -> np.ndarray:
        return self.decoded(self.encoded())


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > limits.IMAGE_BYTES or not path.is_file():
            raise BadImage(f"{path} is no file, or is over the limit of {limits.IMAGE_BYTES:,} bytes")
        return path.read_bytes()
    except OSError as error:
        raise BadImage(f"{path} cannot be read ({error.strerror})") from None


class Examined(NamedTuple):
    photo: Photo
    is_flat: bool


def examine(path: Path) -> Examined | BadImage:
    try:
        data = _read(path)
        header = read_header(data, str(path))
        by_pillow = header.kind in _PHONE_FORMATS or (header.kind in ("JPEG", "MPO") and _has_stray_bytes(data, path))
        photo = Photo(path, hashlib.sha256(data).hexdigest(), by_pillow, header.orientation)
        pixels = photo.decoded(data)
    except BadImage as error:
        return error
    return Examined(photo, int(pixels.max()) - int(pixels.min()) < _FLAT)


def _has_stray_bytes(data: bytes, path: Path) -> bool:
    """OpenCV and Pillow fill a damaged JPEG with grey. This decoder says what it met."""
    try:
        simplejpeg.decode_jpeg(data, min_height=1, min_width=1, fastdct=True)
    except ValueError as error:
        if "extraneous bytes" in str(error):
            return True
        if "Premature end" in str(error):
            raise BadImage(f"{path} is a truncated JPEG") from None
        if "Corrupt JPEG" in str(error):
            raise BadImage(f"{path} is damaged inside, and part of the picture is lost") from None
    return False


def preprocessed(photos: Sequence[Photo], preprocessor: Preprocessor) -> np.ndarray:
    return np.stack(parallel_map(lambda photo: preprocessor.preprocess(photo.pixels()), photos))


def save_png(path: Path, image: np.ndarray) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", image)[1].tobytes())
    return path
