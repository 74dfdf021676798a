"""Taking only some of a large tensor's pixels, evenly from all of its columns."""

import math
from itertools import count


def pixel_step(pixels: int, width: int, most: int) -> int:
    """The shortest step through `pixels` in row order that takes at most `most` of them, and skips no column."""
    return next(step for step in count(math.ceil(pixels / most)) if math.gcd(step, width) == 1)
