"""Two ways of laying a layer on the DPU's lanes, which the checks, the cycle count and the compiler must agree on."""

import math
from itertools import product

from yolo2dpu.dpu.description import BANK_WORDS, LIMITS, Dpu
from yolo2dpu.dpu.envelope import OBSERVED_MAX
from yolo2dpu.network.graph import Shape

CURVE_PASSES = 8  # of the depthwise engine over a result: one for each of four pieces, and four to sum them
_PICTURE_CHANNELS = 4
_MOST_ZEROS = 32  # bytes that a LOAD can blank at either end


def augments(channels: int, kernel_width: int, dpu: Dpu) -> bool:
    """Whether a picture is loaded with a whole row of the kernel in each pixel, which fills idle lanes."""
    words = dpu.words(kernel_width * channels)
    fits = channels <= _PICTURE_CHANNELS and words * dpu.input_parallel <= _MOST_ZEROS
    return bool(dpu.channel_augmentation) and fits and words < kernel_width


def dense_shape(source: Shape, dpu: Dpu) -> Shape | None:
    """A shape for the input of a dense layer in which one filter fits its bank: its own, if that will do."""
    values, sides = math.prod(source), range(1, LIMITS.conv_size + 1)
    others = [Shape(h, w, values // (h * w)) for h, w in product(sides, sides) if values % (h * w) == 0]
    candidates = [
        shape
        for shape in (source, *others)
        if max(shape[:2]) in sides
        and dpu.words(shape.channels) <= LIMITS.channel_blocks
        and shape.height * shape.width * dpu.words(shape.channels) <= BANK_WORDS
    ]
    return min(candidates, key=lambda shape: shape.channels > OBSERVED_MAX.load_channels, default=None)
