"""Writing a result file whole, and never over a file that something else wrote."""

import hashlib
import itertools
import os
from contextlib import suppress
from typing import Iterable

from .errors import BoardError

_MARKED_BYTES = 1 << 20  # with the size, they tell one file from another, and a long video need not be read
_JPEG_TABLE_BYTES = 158  # the header and the quantization tables, which are the same in all our drawings
_NOT_OURS = "{} exists, and is not as this program wrote it. Choose another name, or remove it."


class OwnFile:
    """A file that is written under a hidden name, and takes its own once it is whole.

    A second hidden file holds its digest, by which a later run knows that it may replace it.
    """

    def __init__(self, path: str) -> None:
        self._path = os.path.realpath(path)
        folder, name = os.path.split(self._path)
        self._mark = os.path.join(folder, ".{}.yolo2dpu".format(name))
        if os.path.isdir(path):
            raise BoardError("{} is a folder. Give the name of a file.".format(path))
        self._is_device = os.path.exists(path) and not os.path.isfile(path)
        self.partial = os.path.abspath(path) if self._is_device else os.path.join(folder, ".partial." + name)
        if os.path.isfile(path) and os.path.getsize(path) and _digest(path) not in self._marked():
            raise BoardError(_NOT_OURS.format(path))

    def write_text(self, parts: Iterable[str]) -> None:
        os.makedirs(os.path.dirname(self._path), exist_ok=True)
        try:
            with open(self.partial, "w", encoding="utf-8") as file:
                file.writelines(parts)
            self.finish()
        finally:
            self.discard()

    def finish(self) -> None:
        if self._is_device:
            return
        with open(self.partial, "rb") as written:
            os.fsync(written.fileno())
        # Both count, so that a cut between the two steps leaves no file unmarked.
        digests = [_digest(path) for path in (self.partial, self._path) if os.path.isfile(path)]
        with open(self._mark, "w") as file:
            file.write("\n".join(digests))
        os.replace(self.partial, self._path)

    def discard(self) -> None:
        if not self._is_device:
            with suppress(FileNotFoundError):
                os.remove(self.partial)

    def _marked(self) -> str:
        with suppress(FileNotFoundError), open(self._mark, errors="replace") as file:
            return file.read(256)
        return ""


def write_drawing(path: str, jpeg: bytes) -> None:
    """Write a drawing, over an earlier one of ours but over nothing else. A power cut can have left zeros."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "a+b") as file:
        file.seek(0)
        if not jpeg.startswith(file.read(_JPEG_TABLE_BYTES).rstrip(b"\0")):
            raise BoardError(_NOT_OURS.format(path))
        file.truncate(0)
        file.write(jpeg)
        file.flush()
        os.fsync(file.fileno())


def free_name(path: str) -> str:
    """`path`, or with a number in it if that is taken."""
    stem, suffix = os.path.splitext(path)
    names = itertools.chain([path], ("{}-{}{}".format(stem, number, suffix) for number in itertools.count(2)))
    return next(name for name in names if not os.path.lexists(name))


def _digest(path: str) -> str:
    with open(path, "rb") as file:
        return "{}:{}".format(os.path.getsize(path), hashlib.sha256(file.read(_MARKED_BYTES)).hexdigest())
