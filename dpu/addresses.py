"""Where an instruction reads and writes. The emulator, the ordering pass and its checker all ask here.

A cell is one word of one bank, numbered `bank * BANK_WORDS + word`. Words wrap within their bank.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from yolo2dpu.dpu.description import BANK_WORDS, Dpu
from yolo2dpu.dpu.isa import (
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


class Inits:
    """The INITs in force. Nothing shows that one kind's outlive another kind's on their engine, so they do not."""

    def __init__(self) -> None:
        self._conv: ConvInit | None = None
        self._misc: PoolInit | DepthwiseInit | None = None
        self._operands: dict[int, Operand] = {}

    def set(self, init: Init) -> None:
        if isinstance(init, ConvInit):
            self._conv = init
        elif isinstance(init, Operand):
            self._misc, self._operands[init.operand] = None, init
        else:
            self._misc, self._operands = init, {}

    def window(self, instruction: Windowed) -> WindowInit:
        init = self._conv if isinstance(instruction, Convolve) else self._misc
        if init is None or isinstance(init, PoolInit) != isinstance(instruction, Pooling):
            raise Fault(f"a {instruction.mnemonic} comes without its INIT")
        return init

    def operands(self, instruction: Elementwise) -> list[Operand]:
        if any(index not in self._operands for index in range(instruction.operands)):
            raise Fault("an ELEW comes without its INITs")
        return [self._operands[index] for index in range(instruction.operands)]


def with_inits(instructions: Iterable[Instruction]) -> Iterator[tuple[Instruction, Inits]]:
    inits = Inits()
    for instruction in instructions:
        if isinstance(instruction, Init):
            inits.set(instruction)
        yield instruction, inits


def run_cells(bank: int, start: int, length: int, step: int, words: int, dpu: Dpu) -> np.ndarray:
    """[length, words]"""
    if bank > dpu.bias_bank or length * words > BANK_WORDS:
        raise Fault(f"an instruction goes beyond bank {bank}, or this DPU has no such bank")
    offsets = np.arange(start, start + length * step, step)[:, None] + np.arange(words)
    return bank * BANK_WORDS + (offsets & BANK_WORDS - 1)


def transfer_cells(transfer: Load | Save, dpu: Dpu) -> np.ndarray:
    words = dpu.words(transfer.channels)
    return run_cells(transfer.bank, transfer.addr, transfer.length, transfer.bank_step, words, dpu)


def transfer_bytes(transfer: Load | Save, dpu: Dpu) -> tuple[np.ndarray, np.ndarray | None]:
    """[length, channels] offsets from the base register, and which of them are real, if some are padding."""
    pieces, channels = np.arange(transfer.length)[:, None], np.arange(transfer.channels)
    offsets = transfer.ddr + pieces * transfer.ddr_step + channels
    if isinstance(transfer, Save) or (transfer.head_zeros, transfer.tail_zeros, transfer.tail_count) == (0, 0, 1):
        return offsets, None
    from_tail = pieces - (transfer.length - transfer.tail_count)
    end = dpu.words(transfer.channels) * dpu.input_parallel - transfer.tail_zeros - from_tail * transfer.ddr_step
    return offsets, (channels >= transfer.head_zeros - pieces * transfer.ddr_step) & (
        (from_tail < 0) | (channels < end)
    )


class Window(NamedTuple):
    size: tuple[int, int]  # in pixels, with the padding
    real: tuple[slice, slice]
    cells: np.ndarray  # [rows, columns, groups] of the real part


def window(instruction: Windowed, init: WindowInit, dpu: Dpu) -> Window:
    """`sh` rows in turn share a bank, and each lap around the group's banks has a base address of its own."""
    height, width = (init.rows - 1) * init.sh + init.kh, (instruction.length - 1) * init.sw + init.kw
    rows = np.arange(instruction.top, min(height, height - init.kh + instruction.bottom + 1))
    columns = np.arange(instruction.left, min(width, width - init.kw + instruction.right + 1))
    first_bank = instruction.in_bank % dpu.pixel_parallel
    turns, within = np.divmod(rows + init.in_phase, init.sh)
    laps, banks = np.divmod(first_bank + turns, dpu.pixel_parallel)
    if (
        laps.max(initial=0) > 3
        or len(columns) * instruction.groups > BANK_WORDS
        or instruction.in_bank >= dpu.image_banks
    ):
        raise Fault(f"a {instruction.mnemonic} reads outside the image banks")
    in_row = instruction.in_row if isinstance(instruction, Pooling) else _rows_of(init)[0]
    starts = np.array([instruction.in0, instruction.in1, instruction.in2, instruction.in3])[laps] + within * in_row
    words = starts[:, None, None] + (columns[:, None] * init.in_step + np.arange(instruction.groups))
    cells = (words & BANK_WORDS - 1) + ((instruction.in_bank - first_bank + banks) * BANK_WORDS)[:, None, None]
    real = slice(instruction.top, instruction.top + len(rows)), slice(instruction.left, instruction.left + len(columns))
    return Window((height, width), real, cells)


def result_cells(instruction: Windowed, init: WindowInit, dpu: Dpu) -> np.ndarray:
    """[rows, length, words]"""
    if instruction.out_bank >= dpu.image_banks:
        raise Fault(f"a {instruction.mnemonic} writes outside the image banks")
    first_bank = instruction.out_bank % dpu.pixel_parallel
    out_row = instruction.out_row if isinstance(instruction, Pooling) else _rows_of(init)[1]
    turns, within = np.divmod(np.arange(init.rows) + init.out_phase, init.out_fold)
    laps, banks = np.divmod(first_bank + turns, dpu.pixel_parallel)
    starts = instruction.out + (laps * init.out_fold + within) * out_row
    groups = 1 if isinstance(instruction, Convolve) else instruction.groups
    words = starts[:, None, None] + (np.arange(instruction.length)[:, None] * init.out_step + np.arange(groups))
    cells: np.ndarray = (words & BANK_WORDS - 1) + ((instruction.out_bank - first_bank + banks) * BANK_WORDS)[
        :, None, None
    ]
    return cells


def _rows_of(init: WindowInit) -> tuple[int, int]:
    assert not isinstance(init, PoolInit), "a POOL carries its own"
    return init.in_row, init.out_row


def parameter_cells(instruction: Convolve | Depthwise, init: WindowInit, dpu: Dpu) -> tuple[np.ndarray, np.ndarray]:
    """The weights, as [filters, taps * groups], and the bias."""
    words = init.kh * init.kw * instruction.groups
    if isinstance(instruction, Convolve):
        first = run_cells(dpu.image_banks, instruction.weights, 1, 1, words, dpu)
        weights, bias_words = first + np.arange(dpu.output_parallel)[:, None] * BANK_WORDS, 1
    elif dpu.depthwise_parallel:
        weights, bias_words = run_cells(dpu.depthwise_bank, instruction.weights, 1, 1, words, dpu), instruction.groups
    else:
        raise Fault("it has a DPTWISE, and its DPU has no depthwise engine")
    return weights, run_cells(dpu.bias_bank, instruction.bias, 1, 1, bias_words, dpu)


def elementwise_cells(instruction: Elementwise, inits: Inits, dpu: Dpu) -> tuple[list[np.ndarray], np.ndarray]:
    """Each operand's, and the result's."""
    length, groups = instruction.length, instruction.groups
    operands = [
        run_cells(each.in_bank, each.in0, length, each.in_step, groups, dpu) for each in inits.operands(instruction)
    ]
    return operands, run_cells(instruction.out_bank, instruction.out, length, instruction.out_step, groups, dpu)


def bank_accesses(instruction: Instruction, inits: Inits, dpu: Dpu) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The cells that it reads, and those that it writes."""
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
