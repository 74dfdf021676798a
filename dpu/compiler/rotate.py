"""Pass, where batches overlap: move a batch's data along the banks, away from the words that the one before still uses.

Every job is laid out from word 0. Addresses wrap within a bank, so adding the same number of words to all of a job's
addresses in a group of banks changes nothing but the instructions that its first writes have to wait for.
"""

import numpy as np

from yolo2dpu.dpu import isa
from yolo2dpu.dpu.addresses import Inits, bank_writes, window_laps, with_inits
from yolo2dpu.dpu.description import BANK_WORDS, Dpu

_BLOCK_WORDS = 32  # data is moved by a multiple of this
_BLOCKS = BANK_WORDS // _BLOCK_WORDS
_EARLY_INSTRUCTIONS = 200  # of a batch. Later ones seldom run beside the batch before
_UNUSED = 1 << 30  # stands for the first write to a word that has none
# Row r has the block in which each block lies once it has been moved by r blocks.
_MOVED_BLOCKS = (np.arange(_BLOCKS)[:, None] + np.arange(_BLOCKS)) % _BLOCKS
_BASES = "in0", "in1", "in2", "in3"


def rotate(instructions: list[isa.Instruction], last_uses: np.ndarray, dpu: Dpu) -> None:
    """Change a batch's bank addresses in place. `last_uses` has the latest earlier instruction to use each cell."""
    first_writes = _first_writes(instructions, dpu)
    offsets: dict[int, int] = {}
    for banks in dpu.image_group(0), dpu.image_group(1), dpu.weight_banks:
        waits = _longest_waits(_by_block(last_uses, banks).max(axis=1), _by_block(first_writes, banks).min(axis=1))
        offsets |= dict.fromkeys(banks, int(waits.argmin()) * _BLOCK_WORDS)
    for bank in range(dpu.weight_banks.stop, dpu.bias_bank + 1):
        offsets[bank] = _offset_without_wrapping(instructions, last_uses, first_writes, bank, dpu)
    for instruction, inits in with_inits(instructions):
        _move(instruction, inits, offsets, dpu)


def _first_writes(instructions: list[isa.Instruction], dpu: Dpu) -> np.ndarray:
    """For each cell, the index of the first of a batch's early instructions that writes it."""
    early = [bank_writes(each, inits, dpu) for each, inits in with_inits(instructions[:_EARLY_INSTRUCTIONS])]
    first_writes = np.full(dpu.cells, _UNUSED)
    for index, writes in reversed(list(enumerate(early))):
        for cells in writes:
            first_writes[cells] = index
    return first_writes


def _by_block(cells: np.ndarray, banks: range) -> np.ndarray:
    """[blocks, values]: of an array with a value for each cell, those in each block of some banks."""
    blocks = cells.reshape(-1, _BLOCKS, _BLOCK_WORDS)[banks.start : banks.stop]
    return blocks.transpose(1, 0, 2).reshape(_BLOCKS, -1)


def _longest_waits(last_uses: np.ndarray, first_writes: np.ndarray) -> np.ndarray:
    """For each number of blocks to move by, how late the worst placed write's block is freed, in instructions."""
    return np.asarray((last_uses[_MOVED_BLOCKS] - first_writes).max(axis=1))


def _offset_without_wrapping(
    instructions: list[isa.Instruction], last_uses: np.ndarray, first_writes: np.ndarray, bank: int, dpu: Dpu
) -> int:
    """The best offset in the bank of biases or of depthwise weights. No real program is known to wrap in those."""
    banks = range(bank, bank + 1)
    waits = _longest_waits(_by_block(last_uses, banks).max(axis=1), _by_block(first_writes, banks).min(axis=1))
    is_loaded = np.zeros(BANK_WORDS, bool)
    for load in instructions:
        if isinstance(load, isa.Load) and load.bank == bank:
            is_loaded[load.addr : load.addr + load.length * load.bank_step] = True
    offsets = np.arange(0, BANK_WORDS, _BLOCK_WORDS)
    wraps = is_loaded[-offsets - 1] & is_loaded[-offsets] & (offsets > 0)
    return int(offsets[~wraps][waits[~wraps].argmin()])


def _move(instruction: isa.Instruction, inits: Inits, offsets: dict[int, int], dpu: Dpu) -> None:
    """Add to each of an instruction's addresses the offset of its bank."""

    def moved(address: int, bank: int) -> int:
        """An address in a bank, once that bank's offset is added."""
        return (address + offsets[bank]) % BANK_WORDS

    match instruction:
        case isa.Load() | isa.Save():
            instruction.addr = moved(instruction.addr, instruction.bank)
        case isa.Operand():
            instruction.in0 = moved(instruction.in0, instruction.in_bank)
        case isa.Elementwise():
            instruction.out = moved(instruction.out, instruction.out_bank)
        case isa.Convolve() | isa.Depthwise() | isa.Pooling():
            instruction.out = moved(instruction.out, instruction.out_bank)
            for base in _BASES[: window_laps(instruction, inits.window(instruction), dpu)]:  # unused ones stay 0
                setattr(instruction, base, moved(getattr(instruction, base), instruction.in_bank))
    if isinstance(instruction, isa.Convolve | isa.Depthwise):
        weight_bank = dpu.weight_banks[0] if isinstance(instruction, isa.Convolve) else dpu.depthwise_bank
        instruction.weights = moved(instruction.weights, weight_bank)
        instruction.bias = moved(instruction.bias, dpu.bias_bank)
