"""Which kind of model a path holds, and which files belong to it. Nothing heavy is imported."""

import glob
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import first_bytes, require_file
from yolo2dpu.network.formats import pytorch

Kind = Literal[
    "archive", "darknet", "onnx", "frozen", "keras", "saved_model", "checkpoint", "bare_checkpoint", "tflite", "elf"
]

PADDLE_CONFIG = "infer_cfg.yml"
DESCRIPTION = "model.json"
# Our exports hold their heads, names and preprocessing under this key. The underscore makes TensorFlow ignore it.
METADATA_KEY = "_yolo2dpu"
_GRAPH_BYTES = 16 << 20  # of an ONNX file whose weights are in another
_BACKBONE_ENDING = re.compile(r"\.conv\.\d+$")  # as in yolov3-tiny.conv.15

_KINDS: dict[str, Kind] = {
    ".cfg": "darknet",
    ".weights": "darknet",
    ".onnx": "onnx",
    ".pb": "frozen",
    ".pbtxt": "frozen",
    ".h5": "keras",
    ".hdf5": "keras",
    ".keras": "keras",
    ".meta": "checkpoint",
    ".index": "bare_checkpoint",  # with no .meta beside it, so with no graph
    ".tflite": "tflite",
    ".elf": "elf",
    ".npz": "archive",
}


@dataclass(frozen=True)
class ModelFile:
    """A model's format, and its main file or, for a SavedModel, its folder."""

    kind: Kind
    path: Path

    @property
    def is_deploy_model(self) -> bool:
        """Whether it is a deploy model of decent_q's: only there has the first node an attribute `opos`."""
        return self.kind == "frozen" and b"\n\x04opos" in first_bytes(self.path, 4096)

    @property
    def is_ours(self) -> bool:
        """Whether yolo2dpu wrote it, so that it takes RGB in 0..1 and says what its outputs mean."""
        if self.kind == "onnx":
            return b"\x12\x08yolo2dpu" in first_bytes(self.path, 16)  # the producer's name
        if self.kind == "frozen":
            return METADATA_KEY.encode() in first_bytes(self.path, 256)
        return self.kind == "archive"

    def parts(self) -> list[Path]:
        """Every file that reading the model may open, so that a change to any of them is noticed."""
        if self.kind == "saved_model":
            return [self.path / "saved_model.pb", *sorted(self.path.glob("variables/*"))]
        if self.kind in ("checkpoint", "bare_checkpoint"):
            return sorted(self.path.parent.glob(glob.escape(self.path.stem) + ".*"))
        if self.kind == "onnx":
            beside = [self.path.parent / name for name in sorted({PADDLE_CONFIG, *_external_data_names(self.path)})]
            return [self.path, *filter(os.path.isfile, beside)]
        if self.path.name == "model.npz" and self.path.with_name(DESCRIPTION).is_file():  # which may have its names
            return [self.path, self.path.with_name(DESCRIPTION)]
        return [self.path]


def _external_data_names(path: Path) -> list[str]:
    """The names of the files that hold an ONNX file's weights, found in its bytes so that onnx is not imported."""
    # In protobuf, the key "location" is followed by its value's tag, a byte of length, and the text.
    matches = re.findall(rb"(?s)\x08location\x12(.)(?=(.{1,127}))", first_bytes(path, _GRAPH_BYTES))
    return [os.fsdecode(text[: ord(length)]) for length, text in matches]


def identify(path: Path) -> ModelFile:
    """Tell a model's format from its path: a file, a SavedModel's folder, or a checkpoint's folder or prefix."""
    if path.name in ("saved_model.pb", "checkpoint") and path.is_file():
        path = path.parent
    if path.is_dir():
        return _in_folder(path)
    suffix = path.suffix.lower()
    for ending in ".meta", ".index":
        if not path.exists() and Path(f"{path}{ending}").is_file():  # a checkpoint's prefix
            return ModelFile(_KINDS[ending], Path(f"{path}{ending}"))
        if (suffix == ".index" or suffix not in _KINDS) and path.with_suffix(ending).is_file():  # one of its files
            return ModelFile(_KINDS[ending], path.with_suffix(ending))
    require_file(path)
    if _BACKBONE_ENDING.search(path.name):
        return ModelFile("darknet", path)
    if suffix in pytorch.SUFFIXES:
        raise pytorch.how_to_export(path)
    if suffix not in _KINDS:
        raise UserError(f"{path} is of no known model format. Give one of {', '.join(_KINDS)}, or a SavedModel.")
    return ModelFile(_KINDS[suffix], path)


def _in_folder(folder: Path) -> ModelFile:
    """The SavedModel that a folder is, or the one checkpoint that it holds."""
    if (folder / "saved_model.pb").is_file():
        return ModelFile("saved_model", folder)
    found = sorted(folder.glob("*.meta")) or sorted(folder.glob("*.index"))
    if len(found) == 1:
        return ModelFile(_KINDS[found[0].suffix], found[0])
    problem = "is neither a SavedModel nor a checkpoint's folder"
    if found:
        problem = f"holds several checkpoints, such as {found[-1].name}"
    raise UserError(f"{folder} {problem}. Give model= the model's own file.")
