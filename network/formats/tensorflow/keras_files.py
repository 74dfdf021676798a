"""The containers that Keras saves, HDF5 and a zip around it. Sizes are checked before anything is read."""

import json
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import refuse_failed_download
from yolo2dpu.network.formats.tensorflow.guards import EXPANDED_BYTES, check_file_size, check_text

_MOST_BYTES = 3 << 29  # the file, and its unpacked weights. YOLOv3 with Adam's state has 745 MB
_MOST_JSON_BYTES = 32 << 20
_HDF5_MARK = b"\x89HDF\r\n\x1a\n"


class KerasFile:
    def __init__(self, path: Path, root: Any, config: str | bytes | None, zipped: bool) -> None:
        self.root, self.zipped = root, zipped
        self._path, self._config = path, config
        self._bytes_read, self._most_bytes = 0, path.stat().st_size + EXPANDED_BYTES

    @property
    def has_config(self) -> bool:
        return self._config is not None

    def config(self) -> Any:
        text = as_text(self._config)
        limits.enforce(len(text), _MOST_JSON_BYTES, f"{self._path}, bytes of JSON", "Save the model again.")
        check_text(text, self._path)
        return json.loads(text)

    def values(self, dataset: Any) -> np.ndarray:
        """A dataset of a few bytes can declare any shape, since HDF5 fills and decompresses."""
        what, fix = f"{self._path}, {dataset.name}", "Save the model again."
        if dataset.dtype.kind not in "fiu" or dataset.external or dataset.is_virtual:
            raise UserError(f"{what} is not an array of numbers stored in the file. {fix}")
        self._bytes_read += int(dataset.size) * 4
        limits.enforce(self._bytes_read, self._most_bytes, f"{what} of shape {dataset.shape}, bytes of weights", fix)
        return np.asarray(dataset.astype(np.float32)[()])


def as_text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def listed_names(group: Any, key: str) -> list[str]:
    """Keras 2 splits a long list among the attributes `key0`, `key1` and so on."""
    keys = sorted(
        (name for name in group.attrs if name.rstrip("0123456789") == key), key=lambda name: (len(name), name)
    )
    return [as_text(name) for part in keys for name in group.attrs[part]]


def holds_weights_only(path: Path) -> bool:
    refuse_failed_download(path)
    if not h5py.is_hdf5(path):
        return False
    with open_keras(path) as file:
        return not file.has_config


@contextmanager
def open_keras(path: Path) -> Iterator[KerasFile]:
    refuse_failed_download(path)
    check_file_size(path, _MOST_BYTES)
    try:
        if h5py.is_hdf5(path):
            with h5py.File(path) as root:
                yield KerasFile(path, root, root.attrs.get("model_config"), zipped=False)
            return
        with zipfile.ZipFile(path) as archive, tempfile.TemporaryFile() as unpacked:
            with archive.open(_member(archive, "config.json", _MOST_JSON_BYTES, path)) as text:
                config = text.read(_MOST_JSON_BYTES)
            with archive.open(_member(archive, "model.weights.h5", _MOST_BYTES, path)) as weights:
                if not weights.peek(len(_HDF5_MARK)).startswith(_HDF5_MARK):  # type: ignore[attr-defined]
                    raise zipfile.BadZipFile
                shutil.copyfileobj(weights, unpacked)
            with h5py.File(unpacked) as root:
                yield KerasFile(path, root, config, zipped=True)
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
        raise UserError(f"{path} is truncated, or is not a Keras model. Save or copy it again.") from None


def _member(archive: zipfile.ZipFile, name: str, limit: int, path: Path) -> zipfile.ZipInfo:
    if name not in archive.namelist():
        raise zipfile.BadZipFile
    member = archive.getinfo(name)
    limits.enforce(member.file_size, limit, f"{path}, unpacked bytes of {name}", "Save it without its optimizer.")
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others unpack without a bound
        raise zipfile.BadZipFile
    return member
