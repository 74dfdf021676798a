"""Image files on the workstation: checking, decoding and preprocessing them."""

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
from yolo2dpu.board.model.preprocessing import Preprocessor, size_of
from yolo2dpu.board.model.tiling import Tiling, tiles_of
from yolo2dpu.board.sources.image_decoding import decode_image, skips_a_restart
from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.machine import parallel_map

cv2.utils.logging.setLogLevel(0)  # every failure is reported once, by us, with the file's name
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
pi_heif.register_heif_opener()

ON_ITS_SIDE = 5, 6, 7, 8  # the EXIF orientations that exchange width and height
_UPRIGHT = 1
_EXIF_ORIENTATION = 0x0112
_PHONE_FORMATS = "HEIF", "AVIF"
_FLAT = 20  # grey levels from the darkest to the brightest


class Header(NamedTuple):
    """What an image file says of itself, without being decoded."""

    stored: tuple[int, int]  # width and height
    orientation: int  # EXIF's, from 1 to 8
    format: str  # Pillow's name for it

    @property
    def upright(self) -> tuple[int, int]:
        """The width and height once the picture is turned as its EXIF says."""
        width, height = self.stored
        return (height, width) if self.orientation in ON_ITS_SIDE else (width, height)


def read_header(data: bytes | Path, name: str) -> Header:
    """Read an image's header from its file or bytes. BadImage, with `name`, says why an image cannot be used."""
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
            orientation = exif.get(_EXIF_ORIENTATION, _UPRIGHT)
            return Header(image.size, int(orientation) if orientation in range(1, 9) else _UPRIGHT, str(image.format))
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
    orientation: int = _UPRIGHT  # EXIF's

    def header(self) -> Header:
        """Read the file's size and orientation, without decoding it."""
        return read_header(self.path, str(self.path))

    def encoded(self) -> bytes:
        """The file's bytes. It is an error if they are no longer those of the checksum."""
        try:
            data = _read(self.path)
        except BadImage as error:
            raise UserError(f"{error}. Run the command again.") from None
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise UserError(f"{self.path} changed during the run. Run the command again.")
        return data

    def decoded(self, data: bytes) -> np.ndarray:
        """Decode the file's bytes to upright BGR pixels. The file itself is not needed, so a remote worker can."""
        if not self.by_pillow:
            return decode_image(data, str(self.path))
        try:
            with Image.open(io.BytesIO(data)) as image:
                rgb = np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
                return np.ascontiguousarray(rgb[..., ::-1])
        except (OSError, ValueError, SyntaxError, EOFError, RuntimeError):
            raise BadImage(f"{self.path} is corrupt, or is not an image") from None

    def pixels(self) -> np.ndarray:
        """Read the picture, upright, as uint8 [height, width, BGR]."""
        return self.decoded(self.encoded())


def _read(path: Path) -> bytes:
    """An image file's bytes. One that is unreadable or over the limit raises BadImage."""
    try:
        if path.stat().st_size > limits.IMAGE_BYTES or not path.is_file():
            raise BadImage(f"{path} is no file, or is over the limit of {limits.IMAGE_BYTES:,} bytes")
        return path.read_bytes()
    except OSError as error:
        raise BadImage(f"{path} cannot be read ({error.strerror})") from None


class Examined(NamedTuple):
    """An image file that has been decoded once, without fault."""

    photo: Photo
    is_flat: bool  # it is blank, or nearly


def examine(path: Path) -> Examined | BadImage:
    """Decode an image file in full and take its checksum. The error of a bad one is returned, not raised."""
    try:
        data = _read(path)
        header = read_header(data, str(path))
        is_jpeg = header.format in ("JPEG", "MPO")
        by_pillow = header.format in _PHONE_FORMATS or (is_jpeg and _has_stray_bytes(data, path))
        photo = Photo(path, hashlib.sha256(data).hexdigest(), by_pillow, header.orientation)
        pixels = photo.decoded(data)
    except BadImage as error:
        return error
    return Examined(photo, int(pixels.max()) - int(pixels.min()) < _FLAT)


def _has_stray_bytes(data: bytes, path: Path) -> bool:
    """Whether a JPEG has harmless bytes between its segments. One that has lost part of its picture raises BadImage.

    OpenCV and Pillow fill a damaged JPEG with grey. simplejpeg passes on libjpeg's message, which is all that tells.
    """
    try:
        simplejpeg.decode_jpeg(data, min_height=1, min_width=1, fastdct=True)
    except ValueError as error:
        if "extraneous bytes" in str(error) and not skips_a_restart(data):
            return True
        if "Premature end" in str(error):
            raise BadImage(f"{path} is a truncated JPEG") from None
        if "Corrupt JPEG" in str(error):
            raise BadImage(f"{path} is damaged inside, and part of the picture is lost") from None
    return False


def inputs_of(picture: np.ndarray, preprocessor: Preprocessor, tiling: Tiling | None) -> np.ndarray:
    """A BGR picture's inputs, as [tiles, height, width, channels]. Without a tiling there is one."""
    return np.stack([preprocessor.preprocess(tile.cut(picture)) for tile in tiles_of(tiling, size_of(picture))])


def preprocessed(photos: Sequence[Photo], preprocessor: Preprocessor, tiling: Tiling | None = None) -> np.ndarray:
    """Read and preprocess some images in parallel, as one batch of inputs: each image, or each of its tiles in turn."""
    return np.concatenate(parallel_map(lambda photo: inputs_of(photo.pixels(), preprocessor, tiling), photos))


def save_png(path: Path, image: np.ndarray) -> Path:
    """Write BGR pixels as a PNG, making its folder if need be, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", image)[1].tobytes())
    return path
