"""Results of the pieces of a long job, kept on disk so that a killed run resumes."""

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
    """The owner of `folder` empties it when the job's inputs change. With no folder, nothing is kept."""

    folder: Path | None = None

    def within(self, name: str) -> "Checkpoints":
        return Checkpoints(self.folder / name if self.folder else None)

    def load(self, key: str) -> Arrays | None:
        if self.folder is None:
            return None
        try:
            with np.load(self.folder / _file_name(key)) as stored:
                return dict(stored)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            return None

    def save(self, key: str, arrays: Arrays) -> None:
        if self.folder is not None:
            with replacing(self.folder / _file_name(key)) as partial, partial.open("wb") as file:
                np.savez(file, allow_pickle=False, **arrays)

    def remember(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        arrays = self.load(key)
        if arrays is None:
            arrays = compute()
            self.save(key, arrays)
        return arrays


NO_CHECKPOINTS = Checkpoints()


def _file_name(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:24] + ".npz"
