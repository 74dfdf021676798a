"""From a picture to the network's input. Calibration, evaluation and the board all come through here."""

from typing import NamedTuple, Tuple

import cv2
import numpy as np

Size = Tuple[int, int]  # width first

# The ways to resize a picture to the input.
LETTERBOX = "letterbox"  # in proportion, centred on the padding
STRETCH = "stretch"  # to fill the input
CORNER = "corner"  # in proportion, at the top left of the padding
RESIZES = LETTERBOX, STRETCH, CORNER

GREY = 128  # Darknet's padding

_Placement = NamedTuple("_Placement", [("left", int), ("top", int), ("width", int), ("height", int)])
_Preprocessor = NamedTuple(
    "_Preprocessor", [("width", int), ("height", int), ("channels", int), ("resize", str), ("padding", int)]
)


class Placement(_Placement):
    """The rectangle of the input that a resized picture covers, in input pixels."""

    __slots__ = ()


class Preprocessor(_Preprocessor):
    """Turns pictures into a model's input: in RGB or in grey, resized in one of RESIZES, on the byte `padding`."""

    @property
    def shape(self) -> Tuple[int, int, int]:
        """The input's rows, columns and channels."""
        return self.height, self.width, self.channels

    def placement(self, size: Size) -> Placement:
        """Where a picture of that size lies in the input."""
        if self.resize == STRETCH:
            return Placement(0, 0, self.width, self.height)
        picture_width, picture_height = size
        scale = min(self.width / picture_width, self.height / picture_height)
        width = max(1, int(picture_width * scale + 0.5))
        height = max(1, int(picture_height * scale + 0.5))
        if self.resize == CORNER:
            return Placement(0, 0, width, height)
        return Placement((self.width - width) // 2, (self.height - height) // 2, width, height)

    def preprocess(self, image: np.ndarray) -> np.ndarray:
        """The input for a BGR image, as uint8 of `shape`."""
        out = np.empty(self.shape, np.uint8)
        picture, place = self._resized(image)
        _paste(picture, place, self.padding, out)
        return out

    def preprocess_int8(self, pixels: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
        """Write `table[preprocess(image)]` into `out`, for an image in BGR or YUYV, with no float work."""
        picture, place = self._resized(bgr_of(pixels))
        _paste(cv2.LUT(picture, table), place, table[self.padding], out)

    def _resized(self, image: np.ndarray) -> Tuple[np.ndarray, Placement]:
        """A BGR image at its size in the input and in the input's colours, and where it goes in the input."""
        place = self.placement(size_of(image))
        resized = cv2.resize(image, (place.width, place.height), interpolation=cv2.INTER_LINEAR)
        conversion = cv2.COLOR_BGR2RGB if self.channels == 3 else cv2.COLOR_BGR2GRAY
        return cv2.cvtColor(resized, conversion), place


def size_of(image: np.ndarray) -> Size:
    """An image's width and height."""
    return image.shape[1], image.shape[0]


def bgr_of(pixels: np.ndarray) -> np.ndarray:
    """A picture in BGR, which is returned as it is, or in YUYV, which has two bytes a pixel, as BGR."""
    return cv2.cvtColor(pixels, cv2.COLOR_YUV2BGR_YUYV) if pixels.shape[2] == 2 else pixels


def _paste(picture: np.ndarray, place: Placement, padding: int, out: np.ndarray) -> None:
    """Copy a picture to its place in `out`, and fill the rest of `out` with `padding`."""
    left, top, width, height = place
    right = left + width
    bottom = top + height
    out[:top] = padding
    out[bottom:] = padding
    out[top:bottom, :left] = padding
    out[top:bottom, right:] = padding
    out[top:bottom, left:right] = picture.reshape(height, width, -1)  # OpenCV gives grey no axis of channels


def input_table(scale: float) -> np.ndarray:
    """The int8 that each byte becomes: byte / 255 * scale, rounded and kept from overflowing."""
    return np.minimum(np.floor(np.arange(256) / 255 * scale + 0.5), 127).astype(np.int8)
