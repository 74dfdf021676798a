"""Checks of a file's size and structure, made before it is given to a parser that has no limits of its own."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError, blaming

MOST_NODES = 200_000  # YOLOv3's training graph has some tens of thousands
MOST_EXPANDED_BYTES = 512 << 20  # of values that a file implies but does not store. YOLOv3's weights have 248 MB
_MOST_NESTING = 100
_MOST_TEXT_FIELDS = 500_000  # the most that a text file may have
_MOST_BINARY_FIELDS = 3_000_000  # and a binary one
_SMALL_PROTOBUF_BYTES = 2 * _MOST_BINARY_FIELDS  # too few to hold more, since a field takes two bytes at least
_LONGEST_REASON = 200  # characters of an exception that a message quotes

# What code that trusts a file's structure raises when the file lacks it.
MALFORMED = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError)

_STRING_OR_COMMENT = re.compile(r""""(?:[^"\\\n]++|\\.)*+"?|'(?:[^'\\\n]++|\\.)*+'?|#.*""")
_OPENING_BRACKETS = "{[<"
_CLOSING_BRACKETS = "}]>"

# Protobuf's binary format. A field begins with a tag, whose low bits are its wire type and the rest its number.
_WIRE_TYPE_BITS = 3
_WIRE_TYPE_MASK = (1 << _WIRE_TYPE_BITS) - 1
_FIXED_WIDTHS = {1: 8, 5: 4}  # bytes, by wire type
_LENGTH_DELIMITED = 2
_VARINT_BITS = 7  # in each byte
_VARINT_CONTINUES = 1 << _VARINT_BITS
_LONGEST_VARINT = 10


@contextmanager
def well_formed(path: Path) -> Iterator[None]:
    """Turn the exceptions that a malformed model causes into a `UserError`, and name the file in every such error."""
    with blaming(path):
        try:
            yield
        except MALFORMED as error:
            reason = repr(error)[:_LONGEST_REASON]
            raise UserError(f"it is not a well-formed model ({reason}). Export it again.") from None


def check_file_size(path: Path, limit: int) -> None:
    """Refuse a file of more than `limit` bytes."""
    limits.enforce(path.stat().st_size, limit, f"{path}, size in bytes", "Export the inference model alone.")


def check_text(text: str, path: Path) -> None:
    """Refuse JSON, or protobuf's text format, that has too many fields or nests too deeply."""
    structure, string_count = _STRING_OR_COMMENT.subn("", text, count=2 * _MOST_TEXT_FIELDS + 1)
    field_starts = sum(map(structure.count, ":," + _OPENING_BRACKETS))
    field_ends = sum(map(structure.count, _CLOSING_BRACKETS))
    fields = max(string_count // 2, field_starts, field_ends)  # a field may have two strings, its key and its value
    limits.enforce(
        fields, _MOST_TEXT_FIELDS, f"{path}, fields", "Export the inference model alone, in a binary format."
    )
    limits.enforce(_nesting_depth(structure), _MOST_NESTING, f"{path}, levels of nesting", "Export the model again.")


def _nesting_depth(text: str) -> int:
    """The most brackets that are open at once in a text with no strings or comments."""
    codes = np.frombuffer(text.encode(errors="replace"), np.uint8)

    def places_of(brackets: str) -> np.ndarray:
        """The indices at which any of those characters stands."""
        is_bracket = np.isin(np.arange(256), list(brackets.encode()))  # by byte value
        return np.flatnonzero(is_bracket[codes])

    openings = places_of(_OPENING_BRACKETS)
    opened = np.arange(1, len(openings) + 1)
    closed = np.searchsorted(places_of(_CLOSING_BRACKETS), openings)
    return int((opened - closed).max(initial=0))


def check_protobuf(data: bytes, descriptor: Any, path: Path) -> None:
    """Refuse a binary protobuf message, of the type that `descriptor` describes, which has too many fields.

    Two bytes in the file can take a hundred once parsed. The parser itself limits nesting.
    """
    if len(data) <= _SMALL_PROTOBUF_BYTES:
        return
    pending = [(descriptor, 0, len(data))]
    count = 0
    while pending:
        message, place, end = pending.pop()
        while place < end and count <= _MOST_BINARY_FIELDS:
            count += 1
            # Most varints are one byte, and reading those here saves millions of calls.
            tag = data[place]
            place += 1
            if tag >= _VARINT_CONTINUES:
                tag, place = _read_varint(data, place - 1)
            wire_type = tag & _WIRE_TYPE_MASK
            if wire_type in _FIXED_WIDTHS:
                place += _FIXED_WIDTHS[wire_type]
                continue
            value = data[place]
            place += 1
            if value >= _VARINT_CONTINUES:
                value, place = _read_varint(data, place - 1)
            if wire_type == _LENGTH_DELIMITED and value:  # the value is the number of bytes that follow
                field = message.fields_by_number.get(tag >> _WIRE_TYPE_BITS)
                if field and field.message_type:
                    pending.append((field.message_type, place, place + value))
                place += value
        limits.enforce(count, _MOST_BINARY_FIELDS, f"{path}, fields", "Export the inference model alone.")


def _read_varint(data: bytes, place: int) -> tuple[int, int]:
    """Decode the protobuf varint that starts at `data[place]`. Returns its value and the place after it."""
    value = 0
    for index in range(_LONGEST_VARINT):
        byte = data[place + index]
        value |= (byte % _VARINT_CONTINUES) << (_VARINT_BITS * index)
        if byte < _VARINT_CONTINUES:
            return value, place + index + 1
    raise IndexError("a number has no end")
