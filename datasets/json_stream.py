"""JSON read as a stream, so that a file of 450 MB takes no more memory than a small one."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import ijson
import numpy as np

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import open_text, require_file

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_NOT_A_NUMBER = re.compile(rb'(?<![\w"])(NaN|-?Infinity)(?=\s*[,\]}])')  # Python writes these, and JSON has none


def stream_items(path: Path, prefix: str, lines: bool = False) -> Iterator[Any]:
    """The values at an ijson prefix: "images.item" for the items of that array, "" for the whole, or for each line."""
    require_file(path)
    limits.enforce(path.stat().st_size, limits.COCO_JSON_BYTES, f"{path}, size in bytes", "Split the file.")
    with open_text(path) as file:
        chunks = _Chunks(path, file, depth=prefix.count(".") + bool(prefix))
        try:
            yield from ijson.items(ijson.from_iter(chunks), prefix, use_float=True, multiple_values=lines)
        except (ijson.JSONError, UnicodeError, OverflowError) as error:
            cause = " ".join(str(error).removeprefix("b'").replace("\\n", " ").split("(right here)")[0].split())[:160]
            raise UserError(f"{path} is not valid JSON ({cause}). Export or copy it again.") from None


class _Chunks:
    """The file as UTF-8, held against the limits before the parser sees it: its memory grows as the depth squared."""

    def __init__(self, path: Path, file: TextIO, depth: int) -> None:
        self._path, self._file, self._item_depth = path, file, depth
        self._depth = self._in_string = self._item_bytes = 0

    def __iter__(self) -> "_Chunks":
        return self

    def __next__(self) -> bytes:
        text = self._file.read(1 << 16)
        if not text:
            raise StopIteration
        for _ in range(4096):  # on to a comma, so that no word or escape is cut in two
            if text.endswith(",") or not (more := self._file.read(1)):
                break
            text += more
        chunk = text.encode()
        self._check(chunk)
        return _NOT_A_NUMBER.sub(b"null", chunk) if b"NaN" in chunk or b"Infinity" in chunk else chunk

    def _check(self, chunk: bytes) -> None:
        parts = chunk.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE).split(b'"')
        brackets = np.frombuffer(b"".join(parts[self._in_string :: 2]), np.uint8)
        depths = self._depth + np.cumsum(np.append(0, np.where(np.isin(brackets, list(b"[{")), 1, -1)))
        self._depth, self._in_string = int(depths[-1]), (self._in_string + len(parts) - 1) % 2
        self._item_bytes = len(chunk) + (self._item_bytes if depths.min() > self._item_depth else 0)
        limits.enforce(int(depths.max()), limits.NESTING, f"{self._path}, depth of nesting", "Is it the right file?")
        limits.enforce(self._item_bytes, limits.JSON_ITEM_BYTES, f"{self._path}, bytes in one entry", "Split it.")
