"""The instruction set of target 1.4.0. Each class is a row of the one table that encodes, decodes and lists.

Attributes hold true values: where the hardware stores a count less one, that is undone here.
"""

import struct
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


def _bits(word: int, high: int, low: int, least: int = 0) -> int:
    return field(default=least, metadata={"place": (32 * word + low, high - low + 1, least)})


def _count(word: int, high: int, low: int) -> int:
    return _bits(word, high, low, least=1)


@dataclass(slots=True, kw_only=True)
class _Flagged:
    opcode: ClassVar[int]
    mnemonic: ClassVar[str]
    engine: ClassVar[Engine]
    wait: int = _bits(0, 27, 24)  # takes a token from each of these engines before it starts
    post: int = _bits(0, 23, 20)  # and gives one to each of these when it has finished


@dataclass(slots=True, kw_only=True)
class _Transfer(_Flagged):
    """`length` pieces of `channels` bytes, `ddr_step` bytes apart in memory and `bank_step` words in the bank."""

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
    opcode, mnemonic, engine = 0, "LOAD", Engine.LOAD
    head_zeros: int = _bits(1, 30, 26)
    tail_zeros: int = _bits(1, 25, 21)  # counted from the end of a piece's last word
    tail_count: int = _count(1, 20, 16)
    mean_mode: int = _bits(2, 13, 12)


@dataclass(slots=True, kw_only=True)
class Save(_Transfer):
    opcode, mnemonic, engine = 4, "SAVE", Engine.SAVE


@dataclass(slots=True, kw_only=True)
class ConvInit(_Flagged):
    opcode, mnemonic, engine = 9, "CONVINIT", Engine.CONV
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
    opcode, mnemonic, engine = 8, "CONV", Engine.CONV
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
    bottom: int = _bits(1, 15, 12)  # the last real row, counted from the top of the last kernel position
    right: int = _bits(1, 19, 16)
    unused_channels: int = _bits(1, 23, 20)
    weights: int = _bits(2, 11, 0)
    bias: int = _bits(3, 11, 0)


@dataclass(slots=True, kw_only=True)
class PoolInit(_Flagged):
    opcode, mnemonic, engine = 6, "POOLINIT", Engine.MISC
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
    opcode, mnemonic, engine = 12, "POOL", Engine.MISC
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
    opcode, mnemonic, engine = 11, "DWINIT", Engine.MISC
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
    opcode, mnemonic, engine = 10, "DPTWISE", Engine.MISC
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
    opcode, mnemonic, engine = 13, "ELEWINIT", Engine.MISC
    operand: int = _bits(1, 13, 12)
    in_bank: int = _bits(0, 19, 14)
    in0: int = _bits(1, 11, 0)
    in_step: int = _count(0, 9, 0)
    shift_read: int = _bits(0, 13, 10)


@dataclass(slots=True, kw_only=True)
class Elementwise(_Flagged):
    opcode, mnemonic, engine = 14, "ELEW", Engine.MISC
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
    opcode, mnemonic, engine = 7, "END", Engine.SAVE


Init = ConvInit | PoolInit | DepthwiseInit | Operand  # their fields hold until the next of their kind
Instruction = Load | Save | Convolve | Pooling | Depthwise | Elementwise | End | Init
_BY_OPCODE: dict[int, Any] = {kind.opcode: kind for kind in get_args(Instruction)}


class _Layout(NamedTuple):
    size: int  # in bytes
    places: list[tuple[str, int, int, int]]  # name, lowest bit, mask, least value
    unused: int  # the bits that are always 0


@cache
def _layout(opcode: int) -> _Layout:
    places, used = [], 0xF << 28
    for each in fields(_BY_OPCODE[opcode]):
        low, width, least = each.metadata["place"]
        places.append((each.name, low, (1 << width) - 1, least))
        used |= (1 << width) - 1 << low
    return _Layout(-(-used.bit_length() // 32) * 4, places, ~used)


def encode(instructions: Iterable[Instruction]) -> bytes:
    code = bytearray()
    for instruction in instructions:
        layout, bits = _layout(instruction.opcode), instruction.opcode << 28
        for name, low, mask, least in layout.places:
            stored = getattr(instruction, name) - least
            if not 0 <= stored <= mask:
                raise Fault(f"{name} does not fit its field in {describe(instruction)}")
            bits |= stored << low
        code += bits.to_bytes(layout.size, "little")
    return bytes(code)


def decode(code: bytes) -> list[Instruction]:
    instructions, at = [], 0
    while at < len(code):
        opcode = struct.unpack_from("<I", code, at)[0] >> 28 if at + 4 <= len(code) else -1
        if opcode not in _BY_OPCODE or at + (layout := _layout(opcode)).size > len(code):
            raise Fault(f"byte {at} of its code starts no instruction")
        bits = int.from_bytes(code[at : at + layout.size], "little")
        if bits & layout.unused:
            raise Fault(f"the {_BY_OPCODE[opcode].mnemonic} at byte {at} of its code has bits set that mean nothing")
        values = {name: (bits >> low & mask) + least for name, low, mask, least in layout.places}
        instructions.append(_BY_OPCODE[opcode](**values))
        at += layout.size
    return instructions


def engines(mask: int) -> list[Engine]:
    return _ENGINES[mask]


_ENGINES = [[engine for engine in Engine if mask >> engine & 1] for mask in range(16)]


def describe(instruction: Instruction) -> str:
    """One line of a listing: the mnemonic, the waits, the posts, and the fields that are not 0."""

    def flags(mask: int) -> str:
        return "".join(engine.name[0] if mask >> engine & 1 else "-" for engine in Engine)

    values = ((name, getattr(instruction, name)) for name, *_ in _layout(instruction.opcode).places[2:])
    shown = " ".join(f"{name}={value}" for name, value in values if value)
    return f"{instruction.mnemonic:8} {flags(instruction.wait)} {flags(instruction.post)} {shown}".rstrip()
