"""The instruction set of target 1.4.0. Each class is a row of the one table that encodes, decodes and lists.

Attributes hold true values: where the hardware stores a count less one, that is undone here. Bank addresses and
steps are in words, and those in memory (DDR) in bytes. The fields that several instructions share:

    length, rows          the pixels in a row of the result, and the rows that are computed at once
    groups                the words in one pixel of the input, each with as many channels as the DPU has lanes
    unused_channels       the bytes at the end of such a pixel that read as 0
    kh, kw, sh, sw        the window's height and width, and its strides
    in_bank, out_bank     the bank of the first row. The next rows follow in the next banks of its group
    in0..in3, out         the input's base address for each lap around those banks, and the result's address
    in_step, out_step     from one pixel to the next
    in_row, out_row       from one row to the next in the same bank. `sh` input rows share one, and `out_fold` results
    in_phase, out_phase   which of the rows that share a bank is the first
    top, left             the rows and columns of padding before the input
    bottom, right         the last real row and column, counted from the start of the last window
    shift_bias            how far left the bias is shifted to join the sums
    shift_cut             how far right the sums are shifted, with rounding, to become int8
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from enum import IntEnum
from functools import cache
from typing import Any, ClassVar, NamedTuple, get_args

from yolo2dpu.common.errors import UserError

TARGET = 0x140

# The base registers of a LOAD or a SAVE.
PARAMETERS = 0
IO = 1
# The field `act`.
NO_ACTIVATION = 0
RELU = 1
LEAKY = 3
RELU6 = 4
# The field `type` of a POOLINIT.
MAX_POOL = 0
AVERAGE_POOL = 1
RIGHT_SHIFT = 8  # a POOL's `shift` and an ELEW's `shift_write` go left, or with this added, right

# What the fields hold.
SAVE_PORTS = 2
WINDOW_BASES = 4  # `in0` to `in3`: one for each lap around the banks
MAX_DDR_STEP = 1 << 16
MAX_IN_ROW = 1024
MAX_EDGE = 15  # `bottom` and `right` of a CONV or a DPTWISE
MAX_POOL_EDGE = 7  # and of a POOL


class Engine(IntEnum):
    """One of the DPU's four units, which work at once, each on its own instructions in order."""

    LOAD = 0
    SAVE = 1
    CONV = 2
    MISC = 3

    @property
    def bit(self) -> int:
        """The engine's bit in the masks `wait` and `post`."""
        return 1 << self


class Fault(UserError):
    """A program that no DPU could run."""


_WORD_BITS = 32
_WORD_BYTES = 4
_OPCODE_SHIFT = 28  # the opcode is the top four bits of the first word


def _bits(word: int, high: int, low: int, least: int = 0) -> int:
    """Declare a field in bits `high` to `low` of an instruction's nth word, which hold its value minus `least`."""
    return field(default=least, metadata={"place": (_WORD_BITS * word + low, high - low + 1, least)})


def _count(word: int, high: int, low: int) -> int:
    """Declare a field that counts something, and so is stored as its value minus 1."""
    return _bits(word, high, low, least=1)


@dataclass(slots=True, kw_only=True)
class _Flagged:
    """What every instruction has: its kind, and the tokens that order it against the other engines."""

    opcode: ClassVar[int]
    mnemonic: ClassVar[str]
    engine: ClassVar[Engine]
    wait: int = _bits(0, 27, 24)  # takes a token from each of these engines before it starts
    post: int = _bits(0, 23, 20)  # and gives one to each of these when it has finished


@dataclass(slots=True, kw_only=True)
class _Transfer(_Flagged):
    """`length` bursts of `channels` bytes, `ddr_step` bytes apart in memory and `bank_step` words in a bank."""

    bank: int = _bits(0, 17, 12)
    addr: int = _bits(0, 11, 0)
    port: int = _bits(0, 19, 18)
    length: int = _count(2, 23, 14)
    channels: int = _count(2, 11, 0)
    bank_step: int = _count(2, 31, 24)
    register: int = _bits(3, 31, 29)
    ddr: int = _bits(3, 28, 0)
    ddr_step: int = _count(1, 15, 0)


@dataclass(slots=True, kw_only=True)
class Load(_Transfer):
    """Copy bursts from memory to a bank. With channel augmentation they overlap, and those at the ends are padded."""

    opcode = 0
    mnemonic = "LOAD"
    engine = Engine.LOAD
    head_zeros: int = _bits(1, 30, 26)  # bytes of padding before the first burst's real ones
    tail_zeros: int = _bits(1, 25, 21)  # counted from the end of a burst's last word
    tail_count: int = _count(1, 20, 16)  # how many of the last bursts end in padding
    mean_mode: int = _bits(2, 13, 12)


@dataclass(slots=True, kw_only=True)
class Save(_Transfer):
    """Copy bursts from a bank to memory. A SAVE on port 1 runs beside the one on port 0 before it."""

    opcode = 4
    mnemonic = "SAVE"
    engine = Engine.SAVE


@dataclass(slots=True, kw_only=True)
class ConvInit(_Flagged):
    """Set the window, the steps, the shifts and the activation of the CONVs that follow."""

    opcode = 9
    mnemonic = "CONVINIT"
    engine = Engine.CONV
    kh: int = _count(2, 27, 24)
    kw: int = _count(3, 27, 24)
    sh: int = _count(2, 31, 28)
    sw: int = _count(3, 31, 28)
    rows: int = _count(2, 15, 13)
    in_step: int = _count(0, 9, 0)
    in_row: int = _count(1, 9, 0)
    in_phase: int = _bits(2, 12, 10)
    out_step: int = _count(2, 9, 0)
    out_row: int = _count(3, 9, 0)
    out_phase: int = _bits(3, 12, 10)
    out_fold: int = _count(1, 31, 28)
    shift_bias: int = _bits(1, 15, 10)
    shift_cut: int = _bits(0, 15, 10)
    act: int = _bits(0, 19, 16)


@dataclass(slots=True, kw_only=True)
class Convolve(_Flagged):
    """Convolve a strip with one filter from each weight bank, which gives one word of each pixel of the result."""

    opcode = 8
    mnemonic = "CONV"
    engine = Engine.CONV
    in_bank: int = _bits(2, 17, 12)
    in0: int = _bits(0, 11, 0)
    in1: int = _bits(3, 29, 18)
    in2: int = _bits(4, 11, 0)
    in3: int = _bits(4, 23, 12)
    out_bank: int = _bits(3, 17, 12)
    out: int = _bits(1, 11, 0)
    length: int = _count(2, 31, 22)
    groups: int = _count(1, 31, 24)
    top: int = _bits(0, 15, 12)
    left: int = _bits(0, 19, 16)
    bottom: int = _bits(1, 15, 12)
    right: int = _bits(1, 19, 16)
    unused_channels: int = _bits(1, 23, 20)
    weights: int = _bits(2, 11, 0)
    bias: int = _bits(3, 11, 0)


@dataclass(slots=True, kw_only=True)
class PoolInit(_Flagged):
    """Set the window, the steps, the kind and the shift of the POOLs that follow."""

    opcode = 6
    mnemonic = "POOLINIT"
    engine = Engine.MISC
    kh: int = _count(0, 12, 10)
    kw: int = _count(0, 15, 13)
    sh: int = _count(1, 4, 2)
    sw: int = _count(1, 7, 5)
    rows: int = _count(1, 13, 11)
    in_step: int = _count(0, 9, 0)
    in_phase: int = _bits(1, 10, 8)
    out_step: int = _count(1, 30, 21)
    out_phase: int = _bits(1, 16, 14)
    out_fold: int = _count(1, 20, 17)
    type: int = _bits(1, 1, 0)
    shift: int = _bits(0, 19, 16)


@dataclass(slots=True, kw_only=True)
class Pooling(_Flagged):
    """Take the maximum or the average of each window of a strip, channel by channel."""

    opcode = 12
    mnemonic = "POOL"
    engine = Engine.MISC
    in_bank: int = _bits(1, 5, 0)
    in0: int = _bits(0, 11, 0)
    in1: int = _bits(3, 23, 12)
    in2: int = _bits(4, 11, 0)
    in3: int = _bits(4, 23, 12)
    in_row: int = _count(2, 27, 16)
    out_bank: int = _bits(2, 5, 0)
    out: int = _bits(3, 11, 0)
    out_row: int = _count(1, 29, 18)
    length: int = _count(2, 15, 6)
    groups: int = _count(0, 19, 12)
    top: int = _bits(1, 14, 12)
    left: int = _bits(1, 17, 15)
    bottom: int = _bits(1, 8, 6)
    right: int = _bits(1, 11, 9)


@dataclass(slots=True, kw_only=True)
class DepthwiseInit(_Flagged):
    """Set the window, the steps and the shifts of the DPTWISEs that follow."""

    opcode = 11
    mnemonic = "DWINIT"
    engine = Engine.MISC
    kh: int = _count(1, 13, 10)
    kw: int = _count(1, 17, 14)
    sh: int = _count(1, 21, 18)
    sw: int = _count(1, 25, 22)
    rows: int = _count(1, 28, 26)
    in_step: int = _count(0, 19, 10)
    in_row: int = _count(0, 9, 0)
    in_phase: int = _bits(1, 31, 29)
    out_step: int = _count(2, 28, 19)
    out_row: int = _count(1, 9, 0)
    out_phase: int = _bits(2, 14, 12)
    out_fold: int = _count(2, 18, 15)
    shift_bias: int = _bits(2, 11, 6)
    shift_cut: int = _bits(2, 5, 0)


@dataclass(slots=True, kw_only=True)
class Depthwise(_Flagged):
    """Convolve each channel of a strip with its own filter, from the bank of depthwise weights."""

    opcode = 10
    mnemonic = "DPTWISE"
    engine = Engine.MISC
    in_bank: int = _bits(2, 17, 12)
    in0: int = _bits(0, 11, 0)
    in1: int = _bits(3, 29, 18)
    in2: int = _bits(4, 11, 0)
    in3: int = _bits(4, 23, 12)
    out_bank: int = _bits(3, 17, 12)
    out: int = _bits(1, 11, 0)
    length: int = _count(2, 27, 18)
    groups: int = _count(0, 19, 12)
    top: int = _bits(1, 23, 20)
    left: int = _bits(1, 31, 28)
    bottom: int = _bits(1, 19, 16)
    right: int = _bits(1, 27, 24)
    unused_channels: int = _bits(1, 15, 12)
    weights: int = _bits(2, 11, 0)
    bias: int = _bits(3, 11, 0)
    act: int = _bits(2, 31, 28)


@dataclass(slots=True, kw_only=True)
class Operand(_Flagged):
    """Say where one operand of the ELEWs that follow lies, and how far right it is shifted."""

    opcode = 13
    mnemonic = "ELEWINIT"
    engine = Engine.MISC
    operand: int = _bits(1, 13, 12)
    in_bank: int = _bits(0, 19, 14)
    in0: int = _bits(1, 11, 0)
    in_step: int = _count(0, 9, 0)
    shift_read: int = _bits(0, 13, 10)


@dataclass(slots=True, kw_only=True)
class Elementwise(_Flagged):
    """Add one row of each operand, with a shift and an optional ReLU. With one operand it is a copy."""

    opcode = 14
    mnemonic = "ELEW"
    engine = Engine.MISC
    operands: int = _count(1, 31, 30)
    out_bank: int = _bits(0, 19, 14)
    out: int = _bits(1, 11, 0)
    out_step: int = _count(0, 9, 0)
    length: int = _count(1, 20, 12)
    groups: int = _count(1, 29, 22)
    shift_write: int = _bits(0, 13, 10)
    act: int = _bits(1, 21, 21)


@dataclass(slots=True, kw_only=True)
class End(_Flagged):
    """Finish the run, and tell the host."""

    opcode = 7
    mnemonic = "END"
    engine = Engine.SAVE


Init = ConvInit | PoolInit | DepthwiseInit | Operand  # their fields hold until the next of their kind
Instruction = Load | Save | Convolve | Pooling | Depthwise | Elementwise | End | Init
_BY_OPCODE: dict[int, Any] = {kind.opcode: kind for kind in get_args(Instruction)}


class _Layout(NamedTuple):
    """Where the fields of one kind of instruction lie, with its words read as one little-endian number."""

    size: int  # in bytes
    places: list[tuple[str, int, int, int]]  # name, lowest bit, mask, least value
    unused: int  # the bits that are always 0


@cache
def _layout(opcode: int) -> _Layout:
    """Collect the places that the fields of an opcode's class declare."""
    places = []
    used = 0xF << _OPCODE_SHIFT
    for each in fields(_BY_OPCODE[opcode]):
        low, width, least = each.metadata["place"]
        mask = (1 << width) - 1
        places.append((each.name, low, mask, least))
        used |= mask << low
    words = math.ceil(used.bit_length() / _WORD_BITS)
    return _Layout(words * _WORD_BYTES, places, ~used)


def encode(instructions: Iterable[Instruction]) -> bytes:
    """Turn instructions into machine code. A value that its field cannot hold is a `Fault`."""
    code = bytearray()
    for instruction in instructions:
        layout = _layout(instruction.opcode)
        bits = instruction.opcode << _OPCODE_SHIFT
        for name, low, mask, least in layout.places:
            stored = getattr(instruction, name) - least
            if not 0 <= stored <= mask:
                raise Fault(f"{name} does not fit its field in {describe(instruction)}")
            bits |= stored << low
        code += bits.to_bytes(layout.size, "little")
    return bytes(code)


def decode(code: bytes) -> list[Instruction]:
    """Turn machine code into instructions. An unknown opcode, a cut instruction or a stray bit is a `Fault`."""
    instructions = []
    at = 0
    while at < len(code):
        opcode = int.from_bytes(code[at : at + _WORD_BYTES], "little") >> _OPCODE_SHIFT
        layout = _layout(opcode) if opcode in _BY_OPCODE else None
        if layout is None or at + layout.size > len(code):
            raise Fault(f"byte {at} of its code starts no instruction")
        bits = int.from_bytes(code[at : at + layout.size], "little")
        if bits & layout.unused:
            raise Fault(f"the {_BY_OPCODE[opcode].mnemonic} at byte {at} of its code has bits set that mean nothing")
        values = {name: ((bits >> low) & mask) + least for name, low, mask, least in layout.places}
        instructions.append(_BY_OPCODE[opcode](**values))
        at += layout.size
    return instructions


_ENGINES_BY_MASK = [[engine for engine in Engine if mask & engine.bit] for mask in range(1 << len(Engine))]


def shift_code(left: int) -> int:
    """Encode a shift to the left, which is negative for one to the right, as a POOL and an ELEW hold it."""
    return left if left >= 0 else RIGHT_SHIFT - left


def engines(mask: int) -> list[Engine]:
    """The engines whose bits are set in an instruction's `wait` or `post`."""
    return _ENGINES_BY_MASK[mask]


def describe(instruction: Instruction) -> str:
    """One line of a listing: the mnemonic, the waits, the posts, and the other fields that are not 0."""
    values = {name: getattr(instruction, name) for name, *_ in _layout(instruction.opcode).places}
    waits = _initials(values.pop("wait"))
    posts = _initials(values.pop("post"))
    shown = " ".join(f"{name}={value}" for name, value in values.items() if value)
    return f"{instruction.mnemonic:8} {waits} {posts} {shown}".rstrip()


def _initials(mask: int) -> str:
    """Show a mask of engines as their initials, with a dash for each that it lacks: "L-C-"."""
    return "".join(engine.name[0] if mask & engine.bit else "-" for engine in Engine)
