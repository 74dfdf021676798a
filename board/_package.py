"""A board package: its manifest, checked, and its files."""

import hashlib
import json
import os
import re
from typing import Any, Dict, List, Optional

from ._elf import check_elf
from ._errors import BoardError

MANIFEST = "manifest.json"
MANIFEST_VERSION = 1
_LARGEST_MANIFEST = 16 << 20
_LARGEST_SIDE = 8192


def own_folder() -> str:
    """The package that this runtime was unpacked with."""
    return os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))


def sha256_of(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
    return digest.hexdigest()


class Package:
    def __init__(self, folder: str) -> None:
        self.folder = os.path.abspath(folder)
        path = self.path(MANIFEST)
        if not os.path.isfile(path):
            raise BoardError("{} has no {}. Give the folder that `package` built.".format(folder, MANIFEST))
        try:
            with open(path, "rb") as file:
                manifest = json.loads(file.read(_LARGEST_MANIFEST).decode("utf-8-sig"))
            if manifest["version"] > MANIFEST_VERSION:
                raise BoardError("{} is from a newer yolo2dpu. Run it with its own run.py.".format(path))
            _validate(manifest)
        except (ValueError, KeyError, TypeError, AttributeError, IndexError, RuntimeError):
            raise BoardError("{} is damaged. Build and copy the package again.".format(path)) from None
        self.kernel = str(manifest["kernel"])
        self.model = manifest["model"]  # type: Dict[str, Any]
        self.tensors = manifest["tensors"]  # type: List[Dict[str, Any]]
        self.files = manifest["files"]  # type: Dict[str, str]
        self.coco_ids = manifest["coco_ids"]  # type: List[int]
        self.memory_bytes = int(manifest["memory_bytes"])
        self.bitstream = manifest["bitstream"] and self.path(manifest["bitstream"])  # type: Optional[str]

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def checked_elf(self) -> str:
        path = self.path("dpu_{}.elf".format(self.kernel))
        if not os.path.isfile(path):
            raise BoardError("{} is missing. Package the model again, without compiler=dnnc or with elf=.".format(path))
        check_elf(path, self.kernel, [tensor["node"] for tensor in self.tensors])
        return path

    def verify(self) -> None:
        for name, expected in sorted(self.files.items()):
            path = self.path(name)
            if not os.path.isfile(path) or sha256_of(path) != expected:
                raise BoardError("{} is missing or changed. Copy the package again.".format(path))


def _validate(manifest: Dict[str, Any]) -> None:
    """Everything that the runtime will rely on. The input is the first of `tensors`, then the heads."""
    model, tensors = manifest["model"], manifest["tensors"]
    shapes = [[model["height"], model["width"], model["channels"]]] + [head["shape"] for head in model["heads"]]
    names = list(manifest["files"]) + [tensor["sample"] for tensor in tensors] + [manifest["bitstream"] or "none"]
    fields = 5 + len(model["classes"])
    checks = [
        re.match(r"\w+$", manifest["kernel"]),
        model["channels"] in (1, 3) and model["heads"] and type(model["classes"]) is list,
        shapes == [tensor["shape"] for tensor in tensors],
        len(manifest["coco_ids"]) == len(model["classes"]) and type(manifest["memory_bytes"]) is int,
        type(manifest["coco_ids"]) is list and all(type(name) is str for name in model["classes"]),
        all(type(digest) is str for digest in manifest["files"].values()),
        all(re.match(r"[\w-][\w.-]*(/[\w-][\w.-]*)*$", name) for name in names),
    ]
    for tensor, shape in zip(tensors, shapes):
        checks.append(re.match(r"[^\0]+$", tensor["node"]) and tensor["position"] in range(-64, 65))
        checks.append(len(shape) == 3 and all(type(side) is int and 0 < side <= _LARGEST_SIDE for side in shape))
    for head in model["heads"]:
        checks.append(head["shape"][2] == fields * len(head["anchors"]) and 0 < head["scale_x_y"] < 100)
        checks += [0 < width < 1e6 and 0 < height < 1e6 for width, height in head["anchors"]]
    if not all(checks):
        raise ValueError
