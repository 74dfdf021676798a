"""From a picture to the network's input. Calibration, evaluation and the board all come through here."""

from typing import NamedTuple, Tuple

import cv2
import numpy as np

Size = Tuple[int, int]  # width first
Placement = NamedTuple("Placement", [("left", int), ("top", int), ("width", int), ("height", int)])
LETTERBOX, STRETCH, CORNER = RESIZES = "letterbox", "stretch", "corner"
GREY = 128
_Preprocessor = NamedTuple(
    "_Preprocessor", [("width", int), ("height", int), ("channels", int), ("resize", str), ("padding", int)]
)


class Preprocessor(_Preprocessor):
    """How a model wants its pictures: as RGB or in grey; stretched, or on `padding`, centred or at the top left."""

    @property
    def shape(self) -> Tuple[int, int, int]:
        return self.height, self.width, self.channels

    def placement(self, size: Size) -> Placement:
        """Where a picture of that size lies in the input."""
        if self.resize == STRETCH:
            return Placement(0, 0, self.width, self.height)
        scale = min(self.width / size[0], self.height / size[1])
        width, height = (max(1, int(side * scale + 0.5)) for side in size)
        if self.resize == CORNER:
            return Placement(0, 0, width, height)
        return Placement((self.width - width) // 2, (self.height - height) // 2, width, height)

    def preprocess(self, image: np.ndarray) -> np.ndarray:
        """From OpenCV's BGR bytes to the input's bytes."""
        out = np.empty(self.shape, np.uint8)
        picture, place = self._resized(image)
        _paste(picture, place, self.padding, out)
        return out

    def preprocess_int8(self, image: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
        """Write `table[preprocess(image)]` into `out`, with no float work and no pass over the padding."""
        picture, place = self._resized(image)
        _paste(cv2.LUT(picture, table), place, table[self.padding], out)

    def _resized(self, image: np.ndarray) -> Tuple[np.ndarray, Placement]:
        place = self.placement(size_of(image))
        resized = cv2.resize(image, (place.width, place.height), interpolation=cv2.INTER_LINEAR)
        return cv2.cvtColor(resized, cv2.COLOR_BGR2RGB if self.channels == 3 else cv2.COLOR_BGR2GRAY), place


def size_of(image: np.ndarray) -> Size:
    return image.shape[1], image.shape[0]


def _paste(picture: np.ndarray, place: Placement, padding: int, out: np.ndarray) -> None:
    left, top, bottom, right = place.left, place.top, place.top + place.height, place.left + place.width
    out[:top] = out[bottom:] = out[top:bottom, :left] = out[top:bottom, right:] = padding
    out[top:bottom, left:right] = picture.reshape(picture.shape[:2] + out.shape[2:])


def input_table(scale: float) -> np.ndarray:
    """The int8 that each byte becomes: byte / 255 * scale, rounded and kept from overflowing."""
    return np.minimum(np.floor(np.arange(256) / 255 * scale + 0.5), 127).astype(np.int8)
