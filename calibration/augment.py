"""Augmentation of unlabelled images. The float network gives the targets for any image, so new ones come free."""

import cv2
import numpy as np

_MOST_PER_IMAGE = 8  # more variants of one image would show nothing new
_LOG_ZOOMS = -0.3, 1.0
_SHIFT = 0.05  # of a side, beyond what the zoom leaves room for
_HUE_DEGREES = 54
_LOG_EXPOSURES = -0.4, 0.4  # of saturation and of brightness
_HUES = 180  # OpenCV halves degrees, so that a hue fits a byte


def augment_to(count: int, images: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The images followed by augmented copies of them, up to `count` in all but no more than eight for each."""
    missing = min(count, _MOST_PER_IMAGE * len(images)) - len(images)
    if missing <= 0:
        return images
    originals = images[np.arange(missing) % len(images)]
    return np.concatenate([images, augment(originals, random)])


def with_mirror_images(count: int, images: np.ndarray) -> list[np.ndarray]:
    """The images followed by their mirror images in the same order, up to `count` in all."""
    missing = max(count - len(images), 0)
    return [*images, *images[:missing, :, ::-1]]


def augment(images: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A copy of each image that is randomly zoomed, shifted, mirrored and recoloured."""
    return np.stack([recolour_image(_warp(image, random), random, _HUE_DEGREES) for image in images])


def _warp(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Zoom and shift an image at random, and mirror it half of the time. Reflections fill any gap at its edges."""
    height, width, _ = image.shape
    zoom = np.exp(random.uniform(*_LOG_ZOOMS))
    scale = zoom * np.array([random.choice([-1, 1]), 1])  # x and y; a negative one mirrors
    centring = (1 - scale) / 2
    slack = _SHIFT + np.abs(zoom - 1) / 2
    shift = (centring + slack * random.uniform(-1, 1, 2)) * (width, height)
    matrix = np.column_stack([np.diag(scale), shift])
    return cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REFLECT).reshape(image.shape)


def recolour_image(image: np.ndarray, random: np.random.Generator, hue_degrees: float) -> np.ndarray:
    """Turn an RGB image's hue by up to `hue_degrees`, and scale its saturation and brightness, all at random.

    A grey image is returned as it is.
    """
    if image.shape[2] != 3:
        return image
    table = np.arange(256, dtype=np.float32).repeat(3).reshape(256, 1, 3)  # the new H, S and V for each byte
    table[..., 0] = (table[..., 0] + random.uniform(-1, 1) * hue_degrees / 2) % _HUES
    table[..., 1:] *= np.exp(random.uniform(*_LOG_EXPOSURES, 2))
    colours = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), table.clip(0, 255).astype(np.uint8))
    return cv2.cvtColor(colours, cv2.COLOR_HSV2RGB)
