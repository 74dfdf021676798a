"""How some layers are laid on the DPU's lanes. The checks, the cycle count and the compiler must agree on these."""

import math
from itertools import product

from yolo2dpu.dpu.description import BANK_WORDS, LIMITS, Dpu
from yolo2dpu.dpu.envelope import OBSERVED_MAX
from yolo2dpu.network.arithmetic import LOWEST, piece_biases
from yolo2dpu.network.graph import Graph, PiecewiseLinear, Shape

_PICTURE_CHANNELS = 4  # the most that channel augmentation is used for
_MOST_ZEROS = 32  # bytes that a LOAD can blank at either end


def augments(channels: int, kernel_width: int, dpu: Dpu) -> bool:
    """Whether a convolution of the picture uses channel augmentation, as it does wherever that saves words.

    A LOAD then puts a whole row of the window into each pixel, which fills lanes that three channels leave idle.
    """
    words = dpu.words(kernel_width * channels)
    can_be_loaded = channels <= _PICTURE_CHANNELS and words * dpu.input_parallel <= _MOST_ZEROS
    return bool(dpu.channel_augmentation) and can_be_loaded and words < kernel_width


def first_piece_is_input(layer: PiecewiseLinear, graph: Graph) -> bool:
    """Whether an activation's first piece equals its input, and so needs no instruction.

    It does if every channel's first breakpoint is at -128. Refinement puts them there, so a float layer counts too.
    """
    if not graph.quantized:
        return True
    return not piece_biases(layer.breakpoints[0], graph.position(layer.inputs[0])).any()


def subtracting_channels(shift: int) -> int:
    """How many channels of a product it takes to subtract an int8 shifted left so far. It is an even number."""
    return max(2, (1 << shift) // -LOWEST)


def dense_shape(source: Shape, dpu: Dpu) -> Shape | None:
    """Choose a shape for a dense layer's input, so that a convolution can cover it whole. None if no shape will do.

    One filter must fit its bank. The source's own shape is tried first, and one inside the envelope is preferred.
    """
    values = math.prod(source)
    sides = range(1, LIMITS.conv_size + 1)
    reshaped = [
        Shape(height, width, values // (height * width))
        for height, width in product(sides, sides)
        if values % (height * width) == 0
    ]
    candidates = [
        shape
        for shape in (source, *reshaped)
        if max(shape.height, shape.width) <= LIMITS.conv_size
        and dpu.words(shape.channels) <= LIMITS.channel_blocks
        and shape.height * shape.width * dpu.words(shape.channels) <= BANK_WORDS
    ]
    in_envelope = [shape for shape in candidates if shape.channels <= OBSERVED_MAX.load_channels]
    return next(iter(in_envelope or candidates), None)
