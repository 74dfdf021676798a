"""JSON read as a stream, so that a file of 450 MB takes no more memory than a small one.

numpy and ijson are imported only when a file is read, because every run imports the label readers.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import open_text, require_file

_CHUNK = 1 << 16  # characters
_LONGEST_EXTENSION = 4096  # characters that a chunk may run on for, to end at a comma
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_NOT_A_NUMBER = re.compile(rb'(?<![\w"])(NaN|-?Infinity)(?=\s*[,\]}])')  # Python writes these, and JSON has none


def stream_items(path: Path, prefix: str, lines: bool = False) -> Iterator[Any]:
    """The values at an ijson prefix of a file: "images.item" for the items of that array, and "" for the whole.

    With `lines`, the file may hold many values, as JSON lines do. NaN and infinities are read as None.
    """
    import ijson

    require_file(path)
    limits.enforce(path.stat().st_size, limits.COCO_JSON_BYTES, f"{path}, size in bytes", "Split the file.")
    with open_text(path) as file:
        chunks = _CheckedChunks(path, file, item_depth=len(prefix.split(".")) if prefix else 0)
        try:
            yield from ijson.items(ijson.from_iter(chunks), prefix, use_float=True, multiple_values=lines)
        except (ijson.JSONError, UnicodeError, OverflowError) as error:
            raise UserError(f"{path} is not valid JSON ({_in_one_line(error)}). Export or copy it again.") from None


def _in_one_line(error: Exception) -> str:
    """The parser's message on one short line, without the arrow that it draws under the fault."""
    message = str(error).removeprefix("b'").replace("\\n", " ").split("(right here)")[0]
    return " ".join(message.split())[:160]


class _CheckedChunks:
    """A JSON file in chunks of UTF-8, held to the limits on nesting and on one item's size.

    The parser must not see a chunk before that, since its memory grows as the square of the depth.
    """

    def __init__(self, path: Path, file: TextIO, item_depth: int) -> None:
        self._path = path
        self._file = file
        self._item_depth = item_depth  # how many brackets are open around the items that are wanted
        # The state at the end of the last chunk.
        self._depth = 0
        self._in_string = False
        self._item_bytes = 0

    def __iter__(self) -> "_CheckedChunks":
        return self

    def __next__(self) -> bytes:
        text = self._file.read(_CHUNK)
        if not text:
            raise StopIteration
        for _ in range(_LONGEST_EXTENSION):  # so that no word or escape is cut in two
            more = "" if text.endswith(",") else self._file.read(1)
            if not more:
                break
            text += more
        chunk = text.encode()
        self._check(chunk)
        return _NOT_A_NUMBER.sub(b"null", chunk) if b"NaN" in chunk or b"Infinity" in chunk else chunk

    def _check(self, chunk: bytes) -> None:
        """Follow the brackets through a chunk, and stop if they nest too deep or one item has grown too long."""
        import numpy as np

        without_escapes = chunk.replace(b"\\\\", b"").replace(b'\\"', b"")
        stretches = without_escapes.translate(None, _NOT_STRUCTURE).split(b'"')  # in and out of strings by turns
        outside_strings = stretches[1::2] if self._in_string else stretches[0::2]
        quotes = len(stretches) - 1
        if quotes % 2 == 1:
            self._in_string = not self._in_string
        brackets = np.frombuffer(b"".join(outside_strings), np.uint8)
        steps = np.where(np.isin(brackets, list(b"[{")), 1, -1)
        depths = self._depth + np.cumsum(np.append(0, steps))
        self._depth = int(depths[-1])
        if depths.min() <= self._item_depth:  # an item has ended
            self._item_bytes = 0
        self._item_bytes += len(chunk)
        limits.enforce(int(depths.max()), limits.NESTING, f"{self._path}, depth of nesting", "Is it the right file?")
        limits.enforce(self._item_bytes, limits.JSON_ITEM_BYTES, f"{self._path}, bytes in one entry", "Split it.")
