"""The division of the calibration images into those that are learnt from and a hold-out to evaluate on."""

from typing import NamedTuple

import numpy as np

FEW_IMAGES = 32  # with fewer, the user is warned
MOST_IMAGES = 256  # that refinement and pruning hold in memory
_IMAGES_PER_HOLDOUT = 8
_SMALLEST_HOLDOUT = 2


class Split(NamedTuple):
    """The indices of the images in each part."""

    training: np.ndarray
    holdout: np.ndarray


def split(count: int, seed: int) -> Split:
    """Divide the first `MOST_IMAGES` of `count` images at random, with an eighth in the hold-out.

    At least one image is left for training, and a single image is in both parts.
    """
    order = np.random.default_rng(seed).permutation(min(count, MOST_IMAGES))
    if len(order) <= 1:
        return Split(order, order)
    held_out = max(len(order) // _IMAGES_PER_HOLDOUT, _SMALLEST_HOLDOUT)
    held_out = min(held_out, len(order) - 1)
    return Split(order[held_out:], order[:held_out])
