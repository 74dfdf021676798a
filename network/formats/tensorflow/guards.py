"""What a file's structure is checked for before a parser, which has no limits of its own, is given it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError, blaming

NODES = 200_000  # YOLOv3's training graph has some tens of thousands
EXPANDED_BYTES = 512 << 20  # of values that a file implies but does not store. YOLOv3's weights have 248 MB
_NESTING = 100
_TEXT_FIELDS = 500_000
_BINARY_FIELDS = 3_000_000
_SMALL_PROTOBUF = 2 * _BINARY_FIELDS  # a field takes two bytes at least

# What code that trusts a file's structure raises when the file lacks it.
MALFORMED = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError)

_STRING_OR_COMMENT = re.compile(r""""(?:[^"\\\n]++|\\.)*+"?|'(?:[^'\\\n]++|\\.)*+'?|#.*""")


@contextmanager
def well_formed(path: Path) -> Iterator[None]:
    with blaming(path):
        try:
            yield
        except MALFORMED as error:
            raise UserError(f"it is not a well-formed model ({repr(error)[:200]}). Export it again.") from None


def check_file_size(path: Path, limit: int) -> None:
    limits.enforce(path.stat().st_size, limit, f"{path}, size in bytes", "Export the inference model alone.")


def check_text(text: str, path: Path) -> None:
    """For JSON, and for protobuf's text format."""
    what, fix = f"{path}, fields", "Export the inference model alone, in a binary format."
    bare, strings = _STRING_OR_COMMENT.subn("", text, count=2 * _TEXT_FIELDS + 1)
    counts = (sum(map(bare.count, marks)) for marks in (":,{[<", "}]>"))
    limits.enforce(max(strings // 2, *counts), _TEXT_FIELDS, what, fix)
    codes = np.frombuffer(bare.encode(errors="replace"), np.uint8)
    opening, closing = (np.flatnonzero(np.isin(np.arange(256), list(marks))[codes]) for marks in (b"{[<", b"}]>"))
    depths = np.arange(1, len(opening) + 1) - np.searchsorted(closing, opening)
    limits.enforce(int(depths.max(initial=0)), _NESTING, f"{path}, levels of nesting", "Export the model again.")


def check_protobuf(data: bytes, descriptor: Any, path: Path) -> None:
    """Two bytes can stand for a message of a hundred, so fields are counted. The parser itself limits nesting."""
    pending = [(descriptor, 0, len(data))] if len(data) > _SMALL_PROTOBUF else []
    count = 0
    while pending:
        message, place, end = pending.pop()
        while place < end and count <= _BINARY_FIELDS:
            count += 1
            tag, place = (data[place], place + 1) if data[place] < 0x80 else _varint(data, place)
            if tag & 7 in (1, 5):  # of fixed width
                place += 8 if tag & 7 == 1 else 4
                continue
            number, place = (data[place], place + 1) if data[place] < 0x80 else _varint(data, place)
            if tag & 7 == 2 and number:  # that many bytes
                field = message.fields_by_number.get(tag >> 3)
                if field and field.message_type:
                    pending.append((field.message_type, place, place + number))
                place += number
        limits.enforce(count, _BINARY_FIELDS, f"{path}, fields", "Export the inference model alone.")


def _varint(data: bytes, place: int) -> tuple[int, int]:
    value = 0
    for index in range(10):
        value |= (data[place + index] & 0x7F) << 7 * index
        if data[place + index] < 0x80:
            return value, place + index + 1
    raise IndexError("a number has no end")
