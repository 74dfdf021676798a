"""The DPU's number format and rounding rules. docs/method.md derives them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from yolo2dpu.network.graph import Activation, Add, Conv, Graph, PiecewiseLinear, Pool, Weighted

LOWEST = -128
HIGHEST = 127
ALL_ZERO_POSITION = 127  # the position of a tensor that has only zeros
LEAKY_SLOPE = 26 / 256  # the hardware's only slope, which stands in for 0.1
MAX_SHIFT = 16  # of the accumulator, and of the bias
MAX_ADD_SHIFT = 15  # between an add's operands
MAX_RESCALE = 7  # either way, from the input of an add, a pool or a copy to its output
GUARD_BITS = 2  # an add keeps this many below the coarser operand's step, and drops the rest
RELU6_POSITION = 4  # a ReLU6 caps at 96, whatever that stands for
MAX_POOL_SIDE = 8
# A piece of a piecewise-linear activation is `x - breakpoint - 128`, which saturates at -128: a ReLU with all 8 bits.
# The bias of the pieces' sum gives the 128s back.
PIECE_SHIFT = 4  # the position of a piece's weight, which is 1
PIECE_SUM_BIAS_SHIFT = 7  # how far left the bias of their sum is shifted
FLOAT32_EXACT = 2**24  # float32 holds every integer up to here

# The DPU divides a square window's sum by multiplying it with these fractions, by the window's side.
_AVERAGE_FRACTIONS = {3: (7, 64), 5: (10, 256), 6: (7, 256), 7: (21, 1024), 14: (21, 4096)}


def as_float(images: np.ndarray) -> np.ndarray:
    """Convert images to what a network takes: bytes become 0..1, and floats are taken to be in range already."""
    return images / np.float32(255) if images.dtype == np.uint8 else images.astype(np.float32, copy=False)


def round_parameters(values: np.ndarray, position: int) -> np.ndarray:
    """Round weights or biases to the integers of `position`: to nearest, with ties away from zero.

    The integers stay in float32, and a small negative value becomes -0.0, as in the vendor's files.
    """
    scaled = np.ldexp(values.astype(np.float32, copy=False), position)
    whole = np.trunc(scaled)
    scaled -= whole  # exact, where adding 0.5 would not be
    whole += np.trunc(scaled + scaled)
    integers: np.ndarray = np.copysign(np.clip(whole, LOWEST, HIGHEST), values, dtype=np.float32)
    return integers


def round_activations(values: np.ndarray, position: int) -> np.ndarray:
    """Round activations to the int8 of `position`: to nearest, with ties toward plus infinity."""
    rounded = np.floor(np.ldexp(values.astype(np.float64), position) + 0.5)
    integers: np.ndarray = np.clip(rounded, LOWEST, HIGHEST).astype(np.int8)
    return integers


def shifted_right(integers: np.ndarray, shift: int) -> np.ndarray:
    """Shift whole numbers as a convolution shifts its sums: to nearest, with ties up, and clipped to int8's range."""
    half = (1 << shift) >> 1
    return np.asarray(np.clip((integers.astype(np.int32) + half) >> shift, LOWEST, HIGHEST))


def non_overflow_position(lowest: float, highest: float) -> int:
    """The finest position that clips no value from `lowest` to `highest`, in float32 as the vendor computes it."""
    step = max(np.float32(lowest) / np.float32(LOWEST - 0.5), np.float32(highest) / np.float32(HIGHEST + 0.5))
    if step < 2.0**-ALL_ZERO_POSITION:
        return ALL_ZERO_POSITION
    return int(np.floor(np.log2(np.float32(1) / step)))


def slope_position(slope: float) -> int:
    """The finest position at which a leaky ReLU's slope is an int8."""
    return non_overflow_position(slope, slope)


def quantized_activation(activation: Activation | None) -> Activation | None:
    """The activation as a quantized layer has it: a leaky ReLU's slope is rounded to 8 bits, and 0.1 to 26/256."""
    if activation is None or activation.kind != "leaky":
        return activation
    if abs(activation.slope - 0.1) < 5e-4:  # some of the vendor's quantizers write 102/1024
        return replace(activation, slope=LEAKY_SLOPE)
    position = slope_position(activation.slope)
    integer = round_parameters(np.array([activation.slope]), position)[0]
    return replace(activation, slope=math.ldexp(integer, -position))


def average_fraction(pool: Pool) -> tuple[int, int]:
    """The numerator and denominator by which the DPU multiplies a window's sum in an average pool."""
    height, width = pool.size
    if height == width and height in _AVERAGE_FRACTIONS:
        return _AVERAGE_FRACTIONS[height]
    return 1, height * width


def sum_position(layer: Weighted, input_position: int) -> int:
    """The position of a quantized layer's sums of products: that of its input plus that of its weights."""
    assert layer.weights_position is not None
    return input_position + layer.weights_position


def shifted_bias(layer: Conv, position: int) -> tuple[np.ndarray, int]:
    """A layer's integer bias, and how far left the DPU shifts it to add it to sums at `position`.

    The DPU cannot shift it right, so a finer bias is rounded down beforehand. Only a leaky ReLU can tell.
    """
    shift = 0 if layer.bias_position is None else position - layer.bias_position
    bias = np.floor(np.ldexp(layer.bias_or_zeros.astype(np.float64), min(shift, 0)))
    return bias, max(shift, 0)


def round_breakpoints(layer: PiecewiseLinear, input_position: int) -> np.ndarray:
    """Round a piecewise-linear activation's breakpoints to even steps of its input, since a bias has only 8 bits.

    Each makes up, by up to one step, for how far the ones before it moved the function.
    """
    rounded = []
    moved = np.zeros(layer.breakpoints.shape[1])
    for exact, delta in zip(np.ldexp(layer.breakpoints, input_position - 1), layer.slope_deltas, strict=True):
        wanted = exact - np.clip(moved / np.where(delta, delta, np.inf), -1, 1)
        rounded.append(np.rint(wanted).clip(LOWEST // 2, HIGHEST // 2))
        moved += delta * (rounded[-1] - exact)
    return np.asarray(np.ldexp(rounded, 1 - input_position), np.float32)


def piece_biases(breakpoints: np.ndarray, input_position: int) -> np.ndarray:
    """The integer biases that make each piece saturate at its breakpoint, one position coarser than the input."""
    return np.asarray((LOWEST - np.ldexp(breakpoints, input_position)) / 2, np.float32)


def piece_sum_position(layer: PiecewiseLinear, input_position: int) -> int:
    """The position of the bias with which a quantized activation's pieces are summed."""
    return sum_position(layer, input_position) - PIECE_SUM_BIAS_SHIFT


def piece_sum_bias(layer: PiecewiseLinear, input_position: int) -> np.ndarray:
    """The integer bias of the sum of a quantized activation's pieces.

    The pieces' weights add up to the last slope, which so gives back the 128 that each piece lacks.
    """
    return np.asarray(layer.slopes[-1] + np.ldexp(layer.offsets_or_zeros, piece_sum_position(layer, input_position)))


def round_offsets(layer: PiecewiseLinear, input_position: int) -> np.ndarray | None:
    """Round the offsets of an activation whose slopes are still real, so that `piece_sum_bias` is an int8."""
    if layer.offsets is None:
        return None
    assert layer.weights_position is not None
    position = piece_sum_position(layer, input_position)
    last_slopes = round_parameters(layer.slopes[-1], layer.weights_position)
    integers = np.rint(np.ldexp(layer.offsets, position)).clip(LOWEST - last_slopes, HIGHEST - last_slopes)
    return np.asarray(np.ldexp(integers, -position), np.float32)


def guarded_position(positions: Sequence[int]) -> int:
    """The position that an add's operands are rounded down to."""
    return min(max(positions), min(positions) + GUARD_BITS)


def add_operand_position(graph: Graph, add: Add, index: int) -> int | None:
    """The position that an add rounds its operand `index` down to, or None if that operand loses no bits."""
    if not graph.quantized:
        return None
    positions = list(map(graph.position, add.inputs))
    guarded = guarded_position(positions)
    return guarded if positions[index] > guarded else None


def real_parameters(layer: Conv) -> tuple[np.ndarray, np.ndarray | None]:
    """A quantized convolution's weights and bias as the real values that they stand for."""
    assert layer.weights_position is not None
    weights = np.ldexp(layer.weights, -layer.weights_position)
    if layer.bias is None or layer.bias_position is None:
        return weights, None
    return weights, np.ldexp(layer.bias, -layer.bias_position)


def sums_are_exact_in_float32(layer: Conv) -> bool:
    """Whether float32 holds every partial sum of a quantized convolution exactly, whatever its inputs."""
    largest_gain = np.abs(layer.weights).sum(axis=(0, 1, 2), dtype=np.float64).max()
    return bool(largest_gain * -LOWEST <= FLOAT32_EXACT)
