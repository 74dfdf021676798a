"""Results of the steps of a long job, kept on disk so that a killed run resumes."""

import hashlib
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from yolo2dpu.common.files import replacing

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Checkpoints:
    """A folder of named arrays, stored by key. With no folder, nothing is kept.

    The owner of the folder empties it when the job's inputs change.
    """

    folder: Path | None = None

    def within(self, name: str) -> "Checkpoints":
        """The checkpoints in the subfolder `name`, whose keys cannot clash with this folder's."""
        return Checkpoints(self.folder / name if self.folder else None)

    def load(self, key: str) -> Arrays | None:
        """The arrays stored under `key`, or None if they are absent or damaged."""
        if self.folder is None:
            return None
        try:
            with np.load(self.folder / _file_name(key)) as stored:
                return dict(stored)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            return None

    def save(self, key: str, arrays: Arrays) -> None:
        """Store `arrays` under `key`. A run that is killed meanwhile leaves the earlier file whole."""
        if self.folder is not None:
            with replacing(self.folder / _file_name(key)) as partial, partial.open("wb") as file:
                np.savez(file, allow_pickle=False, **arrays)

    def remember(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        """The arrays stored under `key`. If there are none, `compute` gives them and they are stored."""
        arrays = self.load(key)
        if arrays is None:
            arrays = compute()
            self.save(key, arrays)
        return arrays


NO_CHECKPOINTS = Checkpoints()


def _file_name(key: str) -> str:
    """A file name for a key, which may hold any characters."""
    return hashlib.sha256(key.encode()).hexdigest()[:24] + ".npz"
