"""More examples from a few images. The float network labels whatever it is shown, so they come free."""

import cv2
import numpy as np

_MOST_PER_IMAGE = 8
_ZOOMS = -0.3, 1.0  # logarithms
_HUE_DEGREES = 54
_EXPOSURES = -0.4, 0.4  # logarithms, of saturation and of brightness


def augment_to(count: int, images: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The images, and then varied ones. Past a few of each, more would show nothing new."""
    extra = np.arange(min(count, _MOST_PER_IMAGE * len(images)) - len(images)) % len(images)
    return np.concatenate([images, varied(images[extra], random)]) if len(extra) else images


def with_mirror_images(count: int, images: np.ndarray) -> list[np.ndarray]:
    """The images, and then their mirror images in the same order, up to `count` in all."""
    return [*images, *images[: max(count - len(images), 0), :, ::-1]]


def varied(images: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each image zoomed, shifted, perhaps mirrored, and recoloured."""
    return np.stack([recoloured(_moved(image, random), random, _HUE_DEGREES) for image in images])


def _moved(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    height, width, _ = image.shape
    zoom = np.exp(random.uniform(*_ZOOMS)) * np.array([random.choice([-1, 1]), 1])
    slack = 0.05 + np.abs(np.abs(zoom) - 1) / 2
    shift = ((1 - zoom) / 2 + slack * random.uniform(-1, 1, 2)) * (width, height)
    matrix = np.column_stack([np.diag(zoom), shift])
    return cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REFLECT).reshape(image.shape)


def recoloured(image: np.ndarray, random: np.random.Generator, hue_degrees: float) -> np.ndarray:
    if image.shape[2] != 3:
        return image
    table = np.arange(256, dtype=np.float32).repeat(3).reshape(256, 1, 3)
    table[..., 0] = (table[..., 0] + random.uniform(-1, 1) * hue_degrees / 2) % 180  # OpenCV halves degrees
    table[..., 1:] *= np.exp(random.uniform(*_EXPOSURES, 2))
    colours = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), table.clip(0, 255).astype(np.uint8))
    return cv2.cvtColor(colours, cv2.COLOR_HSV2RGB)
