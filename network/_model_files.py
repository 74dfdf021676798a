"""Which kind of model a path holds, and which files belong to it. Nothing heavy is imported."""

import glob
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from yolo2dpu.common._errors import UserError
from yolo2dpu.common._files import first_bytes, require_file

Kind = Literal["darknet", "frozen", "keras", "saved_model", "checkpoint", "bare_checkpoint", "tflite", "elf"]

OFFICIAL_NAMES = "yolov3", "yolov3-tiny"

_KINDS: dict[str, Kind] = {
    ".cfg": "darknet",
    ".weights": "darknet",
    ".pb": "frozen",
    ".pbtxt": "frozen",
    ".h5": "keras",
    ".hdf5": "keras",
    ".keras": "keras",
    ".meta": "checkpoint",
    ".index": "bare_checkpoint",  # with no .meta beside it, so with no graph
    ".tflite": "tflite",
    ".elf": "elf",
}


@dataclass(frozen=True)
class ModelFile:
    kind: Kind
    path: Path

    @property
    def is_deploy_model(self) -> bool:
        """Its first node, the input, has an attribute `opos`, which no other graph has."""
        return self.kind == "frozen" and b"\n\x04opos" in first_bytes(self.path, 4096)

    def parts(self) -> list[Path]:
        if self.kind == "saved_model":
            return [self.path / "saved_model.pb", *sorted(self.path.glob("variables/*"))]
        if self.kind in ("checkpoint", "bare_checkpoint"):
            return sorted(self.path.parent.glob(glob.escape(self.path.stem) + ".*"))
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
    if suffix not in _KINDS:
        raise UserError(f"{path} is of no known model format. Give one of {', '.join(_KINDS)}, or a SavedModel.")
    return ModelFile(_KINDS[suffix], path)
