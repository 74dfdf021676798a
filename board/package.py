"""A board package: its manifest, checked, and its files."""

import hashlib
import json
import math
import os
import re
from contextlib import suppress
from typing import Any, Dict, List, NamedTuple, Optional

from . import limits
from .analytics.rules import read_counting
from .device.elf import check_elf
from .errors import BoardError
from .files import replace_file
from .model.decoder import DEFAULT_NMS, DEFAULT_SCORE
from .model.description import DESCRIPTION_VERSION, Description, Shape, read_description
from .model.preprocessing import Size
from .model.tiling import tile_count
from .rates import workload_of

MANIFEST = "manifest.json"
FALLBACK = ".fallback.json"  # there once the self-test has put the cautious program in use
FALLBACK_VERSION = 1
STATE = "state"  # the folder for counts, events and the dashboard's edits
STATE_VARIABLE = "YOLO2DPU_STATE"  # names another
FAST = "fast"
CAUTIOUS = "cautious"
_BLOCK_BYTES = 1 << 20
_POSITIONS = range(-64, 65)
_KERNEL_NAME = re.compile(r"\w+$")
_NODE_NAME = re.compile(r"[^\0]+$")
_FILE_NAME = re.compile(r"[^./\0][^/\0]*(/[^./\0][^/\0]*)*$")  # no part starts with a dot, so it stays inside

_PackedTensor = NamedTuple("_PackedTensor", [("node", str), ("shape", Shape), ("position", int), ("sample", str)])


class PackedTensor(_PackedTensor):
    """The kernel's input, or one of its outputs. `sample` is the file that holds its values in the self-test."""

    __slots__ = ()


_Program = NamedTuple("_Program", [("name", str), ("elf", str), ("cycles", Optional[int]), ("dpu_ms", Optional[float])])


class Program(_Program):
    """One of a package's ELFs. They all give the same outputs, under the same names.

    name: FAST, or CAUTIOUS for the one that keeps to the instruction forms which real programs show.
    elf: its file's name in the package.
    cycles, dpu_ms: the modelled time of a run. Packages of releases before 1.2 have neither.
    """

    __slots__ = ()


def own_folder() -> str:
    """The folder of the package that this runtime was unpacked with."""
    board = os.path.dirname(os.path.abspath(__file__))  # which is PACKAGE/yolo2dpu/board
    return os.path.dirname(os.path.dirname(board))


def sha256_of(path: str) -> str:
    """A file's SHA-256 in hexadecimal, read a block at a time."""
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(_BLOCK_BYTES), b""):
            digest.update(block)
    return digest.hexdigest()


class Package:
    """An unpacked package, opened by its manifest. A missing or damaged manifest is a BoardError.

    model: what the input and the outputs mean.
    tensors: the kernel's input, and then its outputs.
    score, nms: the default thresholds.
    counting: what videos and cameras are tracked and counted by.
    files: the SHA-256 of each file, by its path in the package.
    coco_ids: the category id of each class in COCO results.
    memory_bytes: the contiguous memory that the larger program needs.
    fast, cautious: its programs. Only a package whose fast one uses unseen forms has a cautious one.
    program: the one in use, which is the fast one unless the self-test has chosen the other.
    bitstream: the path of the DPU's design, if the package has one.
    app: the path of the user's own program, if the package has one.
    """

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
            self.counting = read_counting(manifest.get("counting", {}), self.score, self.model.classes)
            programs = _read_programs(manifest)
            self.fast = programs[FAST]
            self.cautious = programs.get(CAUTIOUS)
        except limits.PastLimit as limit:
            raise BoardError("{} is {}. Build and copy the package again.".format(path, limit)) from None
        except (ValueError, KeyError, TypeError, AttributeError, IndexError):
            raise BoardError("{} is damaged. Build and copy the package again.".format(path)) from None
        self.kernel = str(manifest["kernel"])
        self.files = manifest["files"]  # type: Dict[str, str]
        self.coco_ids = manifest["coco_ids"]  # type: List[int]
        self.memory_bytes = int(manifest["memory_bytes"])
        self.bitstream = self.path(manifest["bitstream"]) if manifest["bitstream"] else None
        self.app = self.path(manifest["app"]) if manifest.get("app") else None
        self.program = self.cautious if self.cautious and self._has_fallen_back() else self.fast

    @property
    def dpu_ms(self) -> Optional[float]:
        """The modelled milliseconds of one run of the program in use, or None for a package that does not say."""
        return self.program.dpu_ms

    @property
    def usual_frame(self) -> Size:
        """The size that a camera is asked for, unless the user names one. It is larger for a model with tiles."""
        return workload_of(self.model).usual_frame

    @property
    def state_folder(self) -> str:
        """Where counts, events and the dashboard's edits are kept. It may not exist yet."""
        return os.path.abspath(os.environ.get(STATE_VARIABLE) or self.path(STATE))

    def path(self, name: str) -> str:
        """The absolute path of a file in the package."""
        return os.path.join(self.folder, name)

    def checked_elf(self, program: Optional[Program] = None) -> str:
        """The path of a program's ELF, by default that of the one in use, once it is safe to give the library.

        It must be whole and of this model.
        """
        path = self.path((program or self.program).elf)
        if not os.path.isfile(path):
            raise BoardError("{} is missing. Package the model again, without compiler=dnnc or with elf=.".format(path))
        check_elf(path, self.kernel, [tensor.node for tensor in self.tensors])
        return path

    def verify(self) -> None:
        """Raise BoardError unless every file is there with the digest that the manifest has for it."""
        for name, expected in sorted(self.files.items()):
            path = self.path(name)
            if not os.path.isfile(path) or sha256_of(path) != expected:
                raise BoardError("{} is missing or changed. Copy the package again.".format(path))

    def use(self, program: Program) -> None:
        """Put one of the package's programs in use, for this run and all later ones."""
        if program == self.cautious:
            record = {"version": FALLBACK_VERSION, "failed_sha256": self.files.get(self.fast.elf)}
            replace_file(self.path(FALLBACK), [json.dumps(record, sort_keys=True).encode()], 0o644)
        elif os.path.lexists(self.path(FALLBACK)):
            os.remove(self.path(FALLBACK))
        self.program = program

    def _has_fallen_back(self) -> bool:
        """Whether FALLBACK says that this very fast program failed, and not one that was in this folder before it.

        A damaged record counts too, since the cautious program is the safer guess.
        """
        if not os.path.isfile(self.path(FALLBACK)):
            return False
        with suppress(OSError, ValueError, LookupError, TypeError):
            record = limits.read_json(self.path(FALLBACK), limits.MANIFEST_BYTES)
            return bool(record["failed_sha256"] == self.files.get(self.fast.elf))
        return True


def _read_programs(manifest: Dict[str, Any]) -> Dict[str, Program]:
    """A manifest's programs, by name. Raises ValueError for one whose file name or numbers are not sound."""
    if "programs" not in manifest:  # releases before 1.2 had one
        return {FAST: Program(FAST, "dpu_{}.elf".format(manifest["kernel"]), None, None)}
    programs = {}
    for name, each in manifest["programs"].items():
        if not (_FILE_NAME.match(each["elf"]) and type(each["cycles"]) is int and 0 <= each["dpu_ms"] < math.inf):
            raise ValueError
        programs[name] = Program(name, each["elf"], each["cycles"], each["dpu_ms"])
    return programs


def _validate(manifest: Dict[str, Any], model: Description, tensors: List[PackedTensor]) -> None:
    """Raise ValueError unless the manifest's names, numbers and shapes are as the runtime relies on them to be."""
    file_names = list(manifest["files"]) + [tensor.sample for tensor in tensors]
    file_names += filter(None, [manifest["bitstream"], manifest.get("app")])
    checks = [
        _KERNEL_NAME.match(manifest["kernel"]),
        len(model.heads) > 0,
        (model.preprocessor.shape,) + model.shapes == tuple(tensor.shape for tensor in tensors),
        type(manifest["coco_ids"]) is list and len(manifest["coco_ids"]) == len(model.classes),
        type(manifest["memory_bytes"]) is int,
        0 < manifest.get("score", DEFAULT_SCORE) < 1 and 0 <= manifest.get("nms", DEFAULT_NMS) <= 1,
        all(type(digest) is str for digest in manifest["files"].values()),
        all(_FILE_NAME.match(name) for name in file_names),
        all(_NODE_NAME.match(tensor.node) and tensor.position in _POSITIONS for tensor in tensors),
        all(type(side) is int for tensor in tensors for side in tensor.shape),
    ]
    if not all(checks):
        raise ValueError
    if tile_count(model.tiling) * workload_of(model).tensor_bytes > limits.TENSOR_BYTES:
        raise limits.PastLimit("for tensors over the limit of {} MiB".format(limits.TENSOR_BYTES >> 20))
