"""Writing a result file whole, and never over a file that something else wrote."""

import hashlib
import os
from contextlib import suppress
from typing import Iterable

from .errors import BoardError

_DIGESTED_BYTES = 1 << 20  # with the size, they tell one file from another, and a long video need not be read
_MARK_CHARACTERS = 256  # enough for two digests


class OwnFile:
    """A file that is written under the hidden name `partial`, and takes its own name once it is whole.

    A second hidden file, the mark, holds its digest, by which a later run knows that it may replace the file.
    A device or a pipe is written to directly.
    """

    def __init__(self, path: str) -> None:
        if os.path.isdir(path):
            raise BoardError("{} is a folder. Give the name of a file.".format(path))
        self._path = os.path.realpath(path)
        folder, name = os.path.split(self._path)
        self._mark = os.path.join(folder, ".{}.yolo2dpu".format(name))
        self._is_device = os.path.exists(path) and not os.path.isfile(path)
        self.partial = os.path.abspath(path) if self._is_device else os.path.join(folder, ".partial." + name)
        has_content = os.path.isfile(path) and os.path.getsize(path) > 0
        if has_content and _digest(path) not in self._read_mark():
            raise not_ours(path)

    def write_text(self, parts: Iterable[str]) -> None:
        """Write the parts as the file's whole text. After a failure, an earlier file is left as it was."""
        os.makedirs(os.path.dirname(self._path), exist_ok=True)
        try:
            with open(self.partial, "w", encoding="utf-8") as file:
                file.writelines(parts)
            self.finish()
        finally:
            self.discard()

    def finish(self) -> None:
        """Put what was written to `partial` on the card, mark it as ours, and give it its name."""
        if self._is_device:
            return
        with open(self.partial, "rb") as written:
            os.fsync(written.fileno())
        # The old file stays marked too, in case of a power cut before the rename.
        digests = [_digest(path) for path in (self.partial, self._path) if os.path.isfile(path)]
        with open(self._mark, "w") as file:
            file.write("\n".join(digests))
        os.replace(self.partial, self._path)

    def discard(self) -> None:
        """Remove `partial`, if it is still there."""
        if not self._is_device:
            with suppress(FileNotFoundError):
                os.remove(self.partial)

    def _read_mark(self) -> str:
        """The digests in the mark, one a line, or no text if there is no mark."""
        with suppress(FileNotFoundError), open(self._mark, errors="replace") as file:
            return file.read(_MARK_CHARACTERS)
        return ""


def not_ours(path: str) -> BoardError:
    """The error for a result whose path is taken by a file that this program did not write."""
    return BoardError("{} exists, and is not as this program wrote it. Choose another name, or remove it.".format(path))


def free_name(path: str) -> str:
    """The first of NAME.EXT, NAME-2.EXT, NAME-3.EXT and so on that is not taken, for `path` as NAME.EXT."""
    stem, suffix = os.path.splitext(path)
    number = 1
    while os.path.lexists(path):
        number += 1
        path = "{}-{}{}".format(stem, number, suffix)
    return path


def _digest(path: str) -> str:
    """A file's size, and the SHA-256 of its start."""
    with open(path, "rb") as file:
        return "{}:{}".format(os.path.getsize(path), hashlib.sha256(file.read(_DIGESTED_BYTES)).hexdigest())
