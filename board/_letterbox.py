"""From a picture to the network's input. Calibration, evaluation and the board all come through here."""

from typing import Tuple

import cv2
import numpy as np

PADDING = 128


def placement(image_size: Tuple[int, int], input_size: Tuple[int, int]) -> Tuple[int, int, int, int]:
    """Left, top, width and height of the picture inside the input. Sizes are width first."""
    scale = min(input_size[0] / image_size[0], input_size[1] / image_size[1])
    width, height = (max(1, int(side * scale + 0.5)) for side in image_size)
    return (input_size[0] - width) // 2, (input_size[1] - height) // 2, width, height


def _fitted(image: np.ndarray, shape: Tuple[int, ...]) -> Tuple[np.ndarray, int, int]:
    left, top, width, height = placement((image.shape[1], image.shape[0]), (shape[1], shape[0]))
    resized = cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)
    return cv2.cvtColor(resized, cv2.COLOR_BGR2RGB if shape[2] == 3 else cv2.COLOR_BGR2GRAY), left, top


def _paste(picture: np.ndarray, left: int, top: int, padding: int, out: np.ndarray) -> None:
    bottom, right = top + picture.shape[0], left + picture.shape[1]
    out[:top] = out[bottom:] = out[top:bottom, :left] = out[top:bottom, right:] = padding
    out[top:bottom, left:right] = picture.reshape(picture.shape[:2] + out.shape[2:])


def letterbox(image: np.ndarray, shape: Tuple[int, ...]) -> np.ndarray:
    """OpenCV's BGR bytes to RGB or grey bytes of `shape` (height, width, channels), centred on grey."""
    picture, left, top = _fitted(image, shape)
    out = np.empty(shape, np.uint8)
    _paste(picture, left, top, PADDING, out)
    return out


def input_table(scale: float) -> np.ndarray:
    """The int8 that each byte becomes: byte / 255 * scale, rounded and kept from overflowing."""
    return np.minimum(np.floor(np.arange(256) / 255 * scale + 0.5), 127).astype(np.int8)


def letterbox_int8(image: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    """Write `table[letterbox(image)]` into `out`, with no float work and no pass over the padding."""
    picture, left, top = _fitted(image, out.shape)
    _paste(cv2.LUT(picture, table), left, top, table[PADDING], out)
