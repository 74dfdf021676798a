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

OFFICIAL_NAMES = "yolov3", "yolov3-tiny"
PADDLE_CONFIG = "infer_cfg.yml"
DESCRIPTION = "model.json"
# Our exports hold their heads, names and preprocessing under this key. The underscore makes TensorFlow ignore it.
METADATA_KEY = "_yolo2dpu"
_GRAPH_BYTES = 16 << 20  # of an ONNX file whose weights are in another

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
    kind: Kind
    path: Path

    @property
    def is_deploy_model(self) -> bool:
        """Its first node, the input, has an attribute `opos`, which no other graph has."""
        return self.kind == "frozen" and b"\n\x04opos" in first_bytes(self.path, 4096)

    @property
    def is_ours(self) -> bool:
        """Whether yolo2dpu wrote it, so that it takes RGB in 0..1 and says what its outputs mean."""
        if self.kind == "onnx":
            return b"\x12\x08yolo2dpu" in first_bytes(self.path, 16)  # the producer's name
        return self.kind == "archive" or (
            self.kind == "frozen" and METADATA_KEY.encode() in first_bytes(self.path, 256)
        )

    def parts(self) -> list[Path]:
        if self.kind == "saved_model":
            return [self.path / "saved_model.pb", *sorted(self.path.glob("variables/*"))]
        if self.kind in ("checkpoint", "bare_checkpoint"):
            return sorted(self.path.parent.glob(glob.escape(self.path.stem) + ".*"))
        if self.kind == "onnx":
            places = re.findall(rb"(?s)\x08location\x12(.)(?=(.{1,127}))", first_bytes(self.path, _GRAPH_BYTES))
            names = sorted({PADDLE_CONFIG, *(os.fsdecode(text[: ord(length)]) for length, text in places)})
            return [self.path, *(self.path.parent / name for name in names if os.path.isfile(self.path.parent / name))]
        if self.path.name == "model.npz" and self.path.with_name(DESCRIPTION).is_file():  # which may have its names
            return [self.path, self.path.with_name(DESCRIPTION)]
        return [self.path]


def identify(path: Path) -> ModelFile:
    if path.name in ("saved_model.pb", "checkpoint") and path.is_file():
        path = path.parent
    if path.is_dir():
        if (path / "saved_model.pb").is_file():
            return ModelFile("saved_model", path)
        found = sorted(path.glob("*.meta")) or sorted(path.glob("*.index"))
        if len(found) == 1:
            return ModelFile(_KINDS[found[0].suffix], found[0])
        problem = "is neither a SavedModel nor a checkpoint's folder"
        if found:
            problem = f"holds several checkpoints, such as {found[-1].name}"
        raise UserError(f"{path} {problem}. Give model= the model's own file.")
    suffix = path.suffix.lower()
    for ending in ".meta", ".index":
        if not path.exists() and Path(f"{path}{ending}").is_file():  # a checkpoint's prefix
            return ModelFile(_KINDS[ending], Path(f"{path}{ending}"))
        if (suffix == ".index" or suffix not in _KINDS) and path.with_suffix(ending).is_file():  # one of its files
            return ModelFile(_KINDS[ending], path.with_suffix(ending))
    require_file(path)
    if suffix in pytorch.SUFFIXES:
        raise pytorch.how_to_export(path)
    if suffix not in _KINDS:
        raise UserError(f"{path} is of no known model format. Give one of {', '.join(_KINDS)}, or a SavedModel.")
    return ModelFile(_KINDS[suffix], path)
