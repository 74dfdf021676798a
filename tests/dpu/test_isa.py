"""Instructions, to machine code and back."""

import struct
from dataclasses import fields
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from yolo2dpu.dpu import isa

L = isa.Engine.LOAD.bit
S = isa.Engine.SAVE.bit
C = isa.Engine.CONV.bit
M = isa.Engine.MISC.bit
IN_MNIST = {
    "00015000 0000000f 0100000f 00000000": isa.Load(bank=21, channels=16, ddr_step=16, bank_step=2),
    "94411c00 10000c00 02006001 00000033": isa.ConvInit(
        wait=C, post=C, act=1, shift_cut=7, shift_bias=3, kh=3, rows=4, out_fold=2, out_step=2, out_row=52
    ),
    "85400000 0090f000 06400000 00684000 00000000": isa.Convolve(
        wait=L | C, post=C, out_bank=4, length=26, unused_channels=9, bottom=15, in1=26
    ),
    "cca01000 000003c4 00330304 00000068 00000000": isa.Pooling(
        wait=C | M, post=S | M, in_bank=4, out_bank=4, out=104, length=13, groups=2, in_row=52, bottom=7, right=1
    ),
    "4a004068 0000000f 0103000f 20000390": isa.Save(
        wait=S | M, bank=4, addr=104, length=13, channels=16, ddr_step=16, bank_step=2, register=1, ddr=912
    ),
    "72200000": isa.End(wait=S, post=S),
}


def as_bytes(words):
    return b"".join(struct.pack("<I", int(word, 16)) for word in words.split())


@pytest.mark.parametrize("words", IN_MNIST)
def test_an_instruction_that_dnnc_wrote_decodes_and_encodes(words):
    assert isa.decode(as_bytes(words)) == [IN_MNIST[words]]
    assert isa.encode([IN_MNIST[words]]) == as_bytes(words)


@given(st.sampled_from(get_args(isa.Instruction)), st.randoms())
def test_no_two_fields_overlap(kind, random):
    places = {field.name: field.metadata["place"] for field in fields(kind)}
    instruction = kind(**{name: least + random.getrandbits(width) for name, (_, width, least) in places.items()})
    assert isa.decode(isa.encode([instruction])) == [instruction]


@pytest.mark.parametrize(
    "code",
    [as_bytes("72200001"), as_bytes("f0000000"), as_bytes("00015000 0000000f"), b"\0"],
    ids=["a stray bit", "an unknown opcode", "half a LOAD", "one byte"],
)
def test_code_that_is_no_instruction_is_refused(code):
    with pytest.raises(isa.Fault):
        isa.decode(code)


@pytest.mark.parametrize("load", [isa.Load(length=1025), isa.Load(length=0), isa.Load(ddr=-1)])
def test_a_value_that_its_field_cannot_hold_is_refused(load):
    with pytest.raises(isa.Fault, match="does not fit"):
        isa.encode([load])


def test_a_listing_shows_the_tokens_and_the_fields_that_are_not_zero():
    operand = isa.Operand(wait=L | M, post=M, in_bank=4, in0=26)
    assert isa.describe(operand) == "ELEWINIT L--M ---M in_bank=4 in0=26 in_step=1"
