"""Which calibration images are learnt from, and which are kept to judge the result by."""

import numpy as np

FEW_IMAGES = 32
MOST_IMAGES = 256  # that refinement and pruning hold in memory


def split(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices to learn from, and an eighth held aside. A single image has to do both."""
    order = np.random.default_rng(seed).permutation(min(count, MOST_IMAGES))
    aside = max(len(order) // 8, min(2, len(order) - 1))
    return order[aside:], order[: aside or 1]
