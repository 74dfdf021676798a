"""Where an instruction reads and writes. The emulator, the ordering pass and its checker all ask here.

A cell is one word of one bank, numbered `bank * BANK_WORDS + word`. Words wrap within their bank.
"""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from yolo2dpu.dpu.description import BANK_WORDS, Dpu
from yolo2dpu.dpu.isa import (
    WINDOW_BASES,
    ConvInit,
    Convolve,
    Depthwise,
    DepthwiseInit,
    Elementwise,
    Fault,
    Init,
    Instruction,
    Load,
    Operand,
    Pooling,
    PoolInit,
    Save,
)

Windowed = Convolve | Pooling | Depthwise
WindowInit = ConvInit | PoolInit | DepthwiseInit
_WORD_MASK = BANK_WORDS - 1  # wraps an address within its bank
_CACHED_ARRAYS = 1024  # of each kind. A job goes round the same slots of its banks, and its neighbours do too


class Inits:
    """The INITs in force at one point of a program.

    Nothing shows that an INIT outlives one of another kind on the same engine, so here it does not.
    """

    def __init__(self) -> None:
        self._conv: ConvInit | None = None
        self._misc: PoolInit | DepthwiseInit | None = None
        self._operands: dict[int, Operand] = {}

    def set(self, init: Init) -> None:
        """Put an INIT in force, and forget those of other kinds on its engine."""
        if isinstance(init, ConvInit):
            self._conv = init
        elif isinstance(init, Operand):
            self._misc = None
            self._operands[init.operand] = init
        else:
            self._misc = init
            self._operands = {}

    def window(self, instruction: Windowed) -> WindowInit:
        """The INIT in force for a CONV, a DPTWISE or a POOL. It is a `Fault` if there is none of its kind."""
        init = self._conv if isinstance(instruction, Convolve) else self._misc
        if init is None or isinstance(init, PoolInit) != isinstance(instruction, Pooling):
            raise Fault(f"a {instruction.mnemonic} comes without its INIT")
        return init

    def operands(self, instruction: Elementwise) -> list[Operand]:
        """The INIT in force for each operand of an ELEW. It is a `Fault` if any is missing."""
        if any(index not in self._operands for index in range(instruction.operands)):
            raise Fault("an ELEW comes without its INITs")
        return [self._operands[index] for index in range(instruction.operands)]


def with_inits(instructions: Iterable[Instruction]) -> Iterator[tuple[Instruction, Inits]]:
    """Yield each instruction with the INITs in force for it. They are one object, which changes as the loop goes on."""
    inits = Inits()
    for instruction in instructions:
        if isinstance(instruction, Init):
            inits.set(instruction)
        yield instruction, inits


@lru_cache(maxsize=256)
def _pixel_words(pixels: int, step: int, words: int) -> np.ndarray:
    """[pixels, words]: the offset of each word of each pixel, where the pixels lie `step` apart. Or the like in bytes.

    A layer's instructions have few such shapes, so the arrays are shared, and are read-only.
    """
    offsets: np.ndarray = np.arange(pixels)[:, None] * step + np.arange(words)
    offsets.flags.writeable = False
    return offsets


def _run_cells(bank: int, start: int, pixels: int, step: int, words: int, dpu: Dpu) -> np.ndarray:
    """[pixels, words]: the cells of pixels that lie `step` words apart in one bank, from word `start` on."""
    if bank > dpu.bias_bank or pixels * words > BANK_WORDS:
        raise Fault(f"an instruction goes beyond bank {bank}, or this DPU has no such bank")
    return _bank_cells(bank, start, pixels, step, words)


@lru_cache(maxsize=_CACHED_ARRAYS)
def _bank_cells(bank: int, start: int, pixels: int, step: int, words: int) -> np.ndarray:
    """The cells of `_run_cells`, in a bank that exists. The arrays are shared, and are read-only."""
    offsets = _pixel_words(pixels, step, words)
    if start + (pixels - 1) * step + words <= BANK_WORDS:  # nothing wraps, as in most
        cells: np.ndarray = offsets + (bank * BANK_WORDS + start)
    else:
        cells = ((start + offsets) & _WORD_MASK) + bank * BANK_WORDS
    cells.flags.writeable = False
    return cells


@lru_cache(maxsize=_CACHED_ARRAYS)
def _row_cells(
    dealt: "_Dealt", bases: tuple[int, ...] | range, skipped: int, row_step: int, pixels: int, step: int, words: int
) -> np.ndarray:
    """[rows, pixels, words]: the cells of dealt rows, from `skipped` words after their laps' `bases` on.

    Rows that share a bank lie `row_step` apart, and pixels `step`. The arrays are shared, and are read-only.
    """
    starts = [bases[lap] + place * row_step + skipped for lap, place in zip(dealt.laps, dealt.places, strict=True)]
    addresses = (np.array(starts, int)[:, None, None] + _pixel_words(pixels, step, words)) & _WORD_MASK
    cells: np.ndarray = np.array(dealt.banks, int)[:, None, None] * BANK_WORDS + addresses
    cells.flags.writeable = False
    return cells


@lru_cache(maxsize=_CACHED_ARRAYS)
def _filter_cells(banks: range, start: int, words: int) -> np.ndarray:
    """[banks, words]: the cells of the same words in each of some banks. The arrays are shared, and are read-only."""
    cells: np.ndarray = np.array(banks)[:, None] * BANK_WORDS + (np.arange(start, start + words) & _WORD_MASK)
    cells.flags.writeable = False
    return cells


def transfer_cells(transfer: Load | Save, dpu: Dpu) -> np.ndarray:
    """[length, words]: the cells that a LOAD writes or a SAVE reads."""
    words = dpu.words(transfer.channels)
    return _run_cells(transfer.bank, transfer.addr, transfer.length, transfer.bank_step, words, dpu)


def transfer_bytes(transfer: Load | Save, dpu: Dpu) -> tuple[np.ndarray, np.ndarray | None]:
    """The bytes of memory that a LOAD or a SAVE moves, as [length, channels] offsets from its base register.

    With them comes a mask of the real ones, if it is a LOAD that replaces some with zeros, and otherwise None.
    """
    offsets = transfer.ddr + _pixel_words(transfer.length, transfer.ddr_step, transfer.channels)
    if isinstance(transfer, Save) or (transfer.head_zeros, transfer.tail_zeros, transfer.tail_count) == (0, 0, 1):
        return offsets, None
    bursts = np.arange(transfer.length)[:, None]
    channels = np.arange(transfer.channels)
    # Each burst lies a step further into the image, so it has that many fewer zeros at its head, or more at its tail.
    after_head = channels >= transfer.head_zeros - bursts * transfer.ddr_step
    into_tail = bursts - (transfer.length - transfer.tail_count)
    burst_bytes = dpu.words(transfer.channels) * dpu.input_parallel
    before_tail = (into_tail < 0) | (channels < burst_bytes - transfer.tail_zeros - into_tail * transfer.ddr_step)
    return offsets, after_head & before_tail


class Window(NamedTuple):
    """The input of one CONV, DPTWISE or POOL: all the pixels under its sliding window."""

    size: tuple[int, int]  # height and width in pixels, with the padding
    real: tuple[slice, slice]  # the rows and columns that are not padding
    cells: np.ndarray  # [rows, columns, groups] of the real part


def window(instruction: Windowed, init: WindowInit, dpu: Dpu) -> Window:
    """Find the input of a CONV, a DPTWISE or a POOL in the banks.

    `sh` rows in turn share a bank, and each lap around the group's banks has a base address of its own.
    """
    height = (init.rows - 1) * init.sh + init.kh
    width = (instruction.length - 1) * init.sw + init.kw
    rows = range(instruction.top, min(height, height - init.kh + instruction.bottom + 1))
    columns = range(instruction.left, min(width, width - init.kw + instruction.right + 1))
    dealt = _deal(rows, init.in_phase, init.sh, instruction.in_bank, dpu.pixel_parallel)
    is_too_large = max(dealt.laps, default=0) >= WINDOW_BASES or len(columns) * instruction.groups > BANK_WORDS
    if is_too_large or instruction.in_bank >= dpu.image_banks:
        raise Fault(f"a {instruction.mnemonic} reads outside the image banks")
    bases = instruction.in0, instruction.in1, instruction.in2, instruction.in3
    in_row = _row_steps(instruction, init).in_row
    skipped = columns.start * init.in_step
    cells = _row_cells(dealt, bases, skipped, in_row, len(columns), init.in_step, instruction.groups)
    real_rows = slice(instruction.top, instruction.top + len(rows))
    real_columns = slice(instruction.left, instruction.left + len(columns))
    return Window((height, width), (real_rows, real_columns), cells)


def window_laps(instruction: Windowed, init: WindowInit, dpu: Dpu) -> int:
    """How many laps around the banks the window of a CONV, a DPTWISE or a POOL spans, and so how many bases it uses."""
    banks_spanned = init.rows + (init.in_phase + init.kh - 1) // init.sh
    return math.ceil((instruction.in_bank % dpu.pixel_parallel + banks_spanned) / dpu.pixel_parallel)


def result_cells(instruction: Windowed, init: WindowInit, dpu: Dpu) -> np.ndarray:
    """[rows, length, words]: the cells that a CONV, a DPTWISE or a POOL writes. `out_fold` rows share a bank."""
    if instruction.out_bank >= dpu.image_banks:
        raise Fault(f"a {instruction.mnemonic} writes outside the image banks")
    dealt = _deal(range(init.rows), init.out_phase, init.out_fold, instruction.out_bank, dpu.pixel_parallel)
    out_row = _row_steps(instruction, init).out_row
    lap_words = init.out_fold * out_row
    bases = range(0, (dealt.laps[-1] + 1) * lap_words, lap_words)
    words = 1 if isinstance(instruction, Convolve) else instruction.groups
    return _row_cells(dealt, bases, instruction.out, out_row, instruction.length, init.out_step, words)


class _Dealt(NamedTuple):
    """Where each of some rows lies in a group of banks."""

    banks: tuple[int, ...]
    laps: tuple[int, ...]  # around the group
    places: tuple[int, ...]  # among the rows of that lap that share the bank


@lru_cache(maxsize=_CACHED_ARRAYS)
def _deal(rows: range, phase: int, fold: int, first_bank: int, group_size: int) -> _Dealt:
    """Deal rows to a group's banks in turn from `first_bank` on, `fold` to each. Row 0 is that bank's row `phase`."""
    group, first_turn = divmod(first_bank, group_size)
    turns = [first_turn + (row + phase) // fold for row in rows]
    return _Dealt(
        banks=tuple(group * group_size + turn % group_size for turn in turns),
        laps=tuple(turn // group_size for turn in turns),
        places=tuple((row + phase) % fold for row in rows),
    )


def _row_steps(instruction: Windowed, init: WindowInit) -> Pooling | ConvInit | DepthwiseInit:
    """Whichever of an instruction and its INIT has the fields `in_row` and `out_row`: only a POOL carries its own."""
    if isinstance(instruction, Pooling):
        return instruction
    assert not isinstance(init, PoolInit)
    return init


def parameter_cells(instruction: Convolve | Depthwise, init: WindowInit, dpu: Dpu) -> tuple[np.ndarray, np.ndarray]:
    """The cells of a CONV's or a DPTWISE's weights, as [banks, taps * groups], and of its bias, as [1, words]."""
    filter_words = init.kh * init.kw * instruction.groups
    if isinstance(instruction, Convolve):
        if filter_words > BANK_WORDS:
            raise Fault("a CONV's filters go beyond their banks")
        weights = _filter_cells(dpu.weight_banks, instruction.weights, filter_words)
        bias_words = 1
    elif dpu.depthwise_parallel:
        weights = _run_cells(dpu.depthwise_bank, instruction.weights, 1, 1, filter_words, dpu)
        bias_words = instruction.groups
    else:
        raise Fault("it has a DPTWISE, and its DPU has no depthwise engine")
    return weights, _run_cells(dpu.bias_bank, instruction.bias, 1, 1, bias_words, dpu)


def elementwise_cells(instruction: Elementwise, inits: Inits, dpu: Dpu) -> tuple[list[np.ndarray], np.ndarray]:
    """The cells of each operand of an ELEW, and those of its result, all as [length, groups]."""
    length = instruction.length
    groups = instruction.groups
    operands = [
        _run_cells(each.in_bank, each.in0, length, each.in_step, groups, dpu) for each in inits.operands(instruction)
    ]
    return operands, _run_cells(instruction.out_bank, instruction.out, length, instruction.out_step, groups, dpu)


def bank_writes(instruction: Instruction, inits: Inits, dpu: Dpu) -> list[np.ndarray]:
    """The arrays of cells that any instruction writes: the second half of `bank_accesses`, for far less work."""
    if isinstance(instruction, Convolve | Depthwise | Pooling):
        return [result_cells(instruction, inits.window(instruction), dpu)]
    _, writes = bank_accesses(instruction, inits, dpu)
    return writes


def bank_accesses(instruction: Instruction, inits: Inits, dpu: Dpu) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The arrays of cells that any instruction reads, and those that it writes. An INIT or an END has none."""
    match instruction:
        case Load():
            return [], [transfer_cells(instruction, dpu)]
        case Save():
            return [transfer_cells(instruction, dpu)], []
        case Convolve() | Depthwise() | Pooling():
            init = inits.window(instruction)
            parameters = () if isinstance(instruction, Pooling) else parameter_cells(instruction, init, dpu)
            return [window(instruction, init, dpu).cells, *parameters], [result_cells(instruction, init, dpu)]
        case Elementwise():
            operands, result = elementwise_cells(instruction, inits, dpu)
            return operands, [result]
    return [], []
