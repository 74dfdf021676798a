"""A board package: its manifest, checked, and its files."""

import hashlib
import os
import re
from typing import Any, Dict, List, NamedTuple, Optional

from . import limits
from .device.elf import check_elf
from .errors import BoardError
from .model.decoder import DEFAULT_NMS, DEFAULT_SCORE
from .model.description import DESCRIPTION_VERSION, Description, Shape, read_description

MANIFEST = "manifest.json"

# The input, or a head. `sample` is the file that holds its values in the self-test.
PackedTensor = NamedTuple("PackedTensor", [("node", str), ("shape", Shape), ("position", int), ("sample", str)])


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
            manifest = limits.read_json(path, limits.MANIFEST_BYTES)
            if manifest["version"] > DESCRIPTION_VERSION:
                raise BoardError("{} is from a newer yolo2dpu. Run it with its own run.py.".format(path))
            self.model = read_description(manifest["model"])
            self.tensors = [
                PackedTensor(each["node"], tuple(each["shape"]), each["position"], each["sample"])
                for each in manifest["tensors"]
            ]
            self.score = float(manifest.get("score", DEFAULT_SCORE))  # releases before 1.2 stored neither
            self.nms = float(manifest.get("nms", DEFAULT_NMS))
            _validate(manifest, self.model, self.tensors)
        except limits.PastLimit as limit:
            raise BoardError("{} is {}. Build and copy the package again.".format(path, limit)) from None
        except (ValueError, KeyError, TypeError, AttributeError, IndexError):
            raise BoardError("{} is damaged. Build and copy the package again.".format(path)) from None
        self.kernel = str(manifest["kernel"])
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
        check_elf(path, self.kernel, [tensor.node for tensor in self.tensors])
        return path

    def verify(self) -> None:
        for name, expected in sorted(self.files.items()):
            path = self.path(name)
            if not os.path.isfile(path) or sha256_of(path) != expected:
                raise BoardError("{} is missing or changed. Copy the package again.".format(path))


def _validate(manifest: Dict[str, Any], model: Description, tensors: List[PackedTensor]) -> None:
    """Everything else that the runtime will rely on. The input is the first of `tensors`, then the heads."""
    names = list(manifest["files"]) + [tensor.sample for tensor in tensors] + [manifest["bitstream"] or "none"]
    checks = [
        re.match(r"\w+$", manifest["kernel"]),
        model.heads and (model.preprocessor.shape,) + model.shapes == tuple(tensor.shape for tensor in tensors),
        type(manifest["coco_ids"]) is list and len(manifest["coco_ids"]) == len(model.classes),
        type(manifest["memory_bytes"]) is int,
        0 < manifest.get("score", DEFAULT_SCORE) < 1 and 0 <= manifest.get("nms", DEFAULT_NMS) <= 1,
        all(type(digest) is str for digest in manifest["files"].values()),
        all(re.match(r"[\w-][\w.-]*(/[\w-][\w.-]*)*$", name) for name in names),
        all(re.match(r"[^\0]+$", tensor.node) and tensor.position in range(-64, 65) for tensor in tensors),
        all(type(side) is int for tensor in tensors for side in tensor.shape),
    ]
    if not all(checks):
        raise ValueError
    if sum(height * width * channels for _, (height, width, channels), _, _ in tensors) > limits.TENSOR_BYTES:
        raise limits.PastLimit("for tensors over the limit of {} MiB".format(limits.TENSOR_BYTES >> 20))
