"""The containers that Keras saves: HDF5, and a zip around it. Sizes are checked before anything is read."""

import json
import shutil
import string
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
from yolo2dpu.network.formats.tensorflow.guards import MOST_EXPANDED_BYTES, check_file_size, check_text

Config = dict[str, Any]  # a part of the JSON in which Keras describes a model

_MOST_BYTES = 1536 << 20  # of the file, and of its unpacked weights. YOLOv3 with Adam's state has 745 MB
_MOST_JSON_BYTES = 32 << 20
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


class KerasFile:
    """An open .h5 or .keras file. `root` is the HDF5 group of its weights, and `zipped` is true of a .keras file."""

    def __init__(self, path: Path, root: Any, config: str | bytes | None, zipped: bool) -> None:
        self.path = path
        self.root = root
        self.zipped = zipped
        self._config = config
        self._bytes_read = 0
        self._most_bytes = path.stat().st_size + MOST_EXPANDED_BYTES

    @property
    def has_config(self) -> bool:
        """Whether the file describes its model's layers, and does not hold weights alone."""
        return self._config is not None

    def read_config(self) -> Any:
        """Parse the JSON that describes the model's layers."""
        text = as_text(self._config)
        limits.enforce(len(text), _MOST_JSON_BYTES, f"{self.path}, bytes of JSON", "Save the model again.")
        check_text(text, self.path)
        return json.loads(text)

    def read_array(self, dataset: Any) -> np.ndarray:
        """Read one of the file's HDF5 datasets as float32.

        The total is limited, since HDF5 fills and decompresses, so that a few bytes can declare any shape.
        """
        what = f"{self.path}, {dataset.name}"
        fix = "Save the model again."
        if dataset.dtype.kind not in "fiu" or dataset.external or dataset.is_virtual:
            raise UserError(f"{what} is not an array of numbers stored in the file. {fix}")
        self._bytes_read += int(dataset.size) * np.float32().itemsize
        limits.enforce(self._bytes_read, self._most_bytes, f"{what} of shape {dataset.shape}, bytes of weights", fix)
        return np.asarray(dataset.astype(np.float32)[()])


def as_text(value: Any) -> str:
    """An HDF5 attribute as a string. Depending on what wrote it, h5py gives bytes."""
    return value.decode() if isinstance(value, bytes) else str(value)


def listed_names(group: Any, key: str) -> list[str]:
    """The names that an HDF5 group lists in its attribute `key`. Keras 2 splits a long list among `key0`, `key1`..."""
    parts = [name for name in group.attrs if name.rstrip(string.digits) == key]
    parts.sort(key=lambda name: (len(name), name))  # by their numbers
    return [as_text(name) for part in parts for name in group.attrs[part]]


def holds_weights_only(path: Path) -> bool:
    """Whether a file is HDF5 that describes no layers, as Keras's `save_weights` writes."""
    refuse_failed_download(path)
    if not h5py.is_hdf5(path):
        return False
    with open_keras(path) as file:
        return not file.has_config


@contextmanager
def open_keras(path: Path) -> Iterator[KerasFile]:
    """Open a Keras file in either container. Damage that shows at any time while it is open is a `UserError`."""
    refuse_failed_download(path)
    check_file_size(path, _MOST_BYTES)
    try:
        if h5py.is_hdf5(path):
            with h5py.File(path) as root:
                yield KerasFile(path, root, root.attrs.get("model_config"), zipped=False)
        else:
            with _open_zipped(path) as file:
                yield file
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
        raise UserError(f"{path} is truncated, or is not a Keras model. Save or copy it again.") from None


@contextmanager
def _open_zipped(path: Path) -> Iterator[KerasFile]:
    """Open a .keras file, whose weights are unpacked into a temporary file."""
    with zipfile.ZipFile(path) as archive, tempfile.TemporaryFile() as unpacked:
        with archive.open(_checked_member(archive, "config.json", _MOST_JSON_BYTES, path)) as text:
            config = text.read(_MOST_JSON_BYTES)
        with archive.open(_checked_member(archive, "model.weights.h5", _MOST_BYTES, path)) as weights:
            if not weights.peek(len(_HDF5_SIGNATURE)).startswith(_HDF5_SIGNATURE):  # type: ignore[attr-defined]
                raise zipfile.BadZipFile
            shutil.copyfileobj(weights, unpacked)
        with h5py.File(unpacked) as root:
            yield KerasFile(path, root, config, zipped=True)


def _checked_member(archive: zipfile.ZipFile, name: str, limit: int, path: Path) -> zipfile.ZipInfo:
    """A zip's entry of that name, which must exist and unpack to at most `limit` bytes."""
    if name not in archive.namelist():
        raise zipfile.BadZipFile
    member = archive.getinfo(name)
    limits.enforce(member.file_size, limit, f"{path}, unpacked bytes of {name}", "Save it without its optimizer.")
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others unpack without a bound
        raise zipfile.BadZipFile
    return member
