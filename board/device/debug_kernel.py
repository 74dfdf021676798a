"""Running a debug kernel, which the library runs one node at a time, and comparing each node's dump with its record.

A package has two: the twin of its fast program, and the probes. Each comes with a JSON record of what its nodes give
on the emulator, as `layers`.
"""

import glob
import os
import zlib
from contextlib import closing, contextmanager
from typing import Any, Dict, Iterator, NamedTuple, Optional

import numpy as np

from ..errors import BoardError
from ..model.description import Shape
from ..package import Package
from .supervisor import Supervisor, TestKernel

DEBUG_ELF = "selftest/debug.elf"
LAYERS = "selftest/layers.json"
PROBES_ELF = "selftest/probes.elf"
PROBES = "selftest/probes.json"
RECORD_VERSION = 1
_SUMMED_AXES = {"rows": (1, 2), "columns": (0, 2), "channels": (0, 1)}

# A report holds at most this much of a wrong node.
_MOST_LISTED = 64
_CODE_BYTES = 4096
_PATCH_SIDE = 4
_PATCH_CHANNELS = 24

_Dumps = NamedTuple("_Dumps", [("folder", Optional[str]), ("kernel", str), ("failure", Optional[str])])


class Dumps(_Dumps):
    """The files of one run of a debug kernel.

    folder: where they are, or None if the kernel did not start.
    failure: the library's, if there was one. The nodes before it have been dumped all the same.
    """

    __slots__ = ()

    def fault(self, layer: Dict[str, Any]) -> Optional[Dict[str, Any]]:
        """How a node's dumps differ from its entry in a record's `layers`, with its first instructions, or None."""
        for number, expected in enumerate(layer["outputs"]):
            difference = _difference(self._read(layer, "out{}".format(number)), expected)
            if difference:
                code = self._read(layer, "code")[:_CODE_BYTES]
                return dict(difference, layer=layer["layer"], code=code.tobytes().hex())
        return None

    def _read(self, layer: Dict[str, Any], part: str) -> np.ndarray:
        """The bytes, as int8, of the file to which the library writes one part of a node, or none if it never did."""
        name = "{}_{}_{}.bin".format(self.kernel, layer["node"], part)
        paths = glob.glob(os.path.join(glob.escape(str(self.folder)), "dump_*", name))
        return np.fromfile(paths[0], np.int8) if paths else np.zeros(0, np.int8)


def fingerprint(tensor: np.ndarray) -> Dict[str, Any]:
    """A tensor's shape, CRC-32, and the sum of each row, column and channel: enough to tell where it is wrong."""
    sums = {name: tensor.sum(axis=axes, dtype=np.int64).tolist() for name, axes in _SUMMED_AXES.items()}
    return {"shape": list(tensor.shape), "crc32": zlib.crc32(tensor.tobytes()), "sums": sums}


def probe_input(shape: Shape) -> np.ndarray:
    """The int8 noise on which the probes run. RandomState gives the same bytes in every release of numpy."""
    noise = np.random.RandomState(0).bytes(int(np.prod(shape)))
    return np.frombuffer(noise, np.int8).reshape(shape)


@contextmanager
def dumped(package: Package, kernel: TestKernel, sample: np.ndarray) -> Iterator[Dumps]:
    """Run a debug kernel once on the input `sample`, and keep its dumps for the length of a block."""
    try:
        dpu = Supervisor(package, kernel)
    except BoardError as error:
        yield Dumps(None, package.kernel, str(error))
        return
    with closing(dpu):
        dpu.inputs[0][:] = sample
        dpu.submit(0)
        failure = None
        try:
            dpu.wait()
        except BoardError as error:
            failure = str(error)
        yield Dumps(dpu.folder, package.kernel, failure)


def _difference(values: np.ndarray, expected: Dict[str, Any]) -> Optional[Dict[str, Any]]:
    """Where a dumped tensor departs from the `expected` fingerprint, with a patch of its values there, or None."""
    if values.size != np.prod(expected["shape"]):
        return {"shape": expected["shape"], "values_written": values.size}
    tensor = values.reshape(expected["shape"])
    found = fingerprint(tensor)
    if found == expected:
        return None
    difference = {"shape": expected["shape"], "crc32": found["crc32"]}
    corner = []
    for name in "rows", "columns", "channels":
        errors = np.subtract(found["sums"][name], expected["sums"][name])
        wrong = np.flatnonzero(errors)
        listed = wrong[:_MOST_LISTED]
        difference[name] = {"wrong": len(wrong), "first": listed.tolist(), "sums_off_by": errors[listed].tolist()}
        corner.append(int(wrong[0]) if len(wrong) else 0)
    row, column, channel = corner
    patch = tensor[row : row + _PATCH_SIDE, column : column + _PATCH_SIDE, channel : channel + _PATCH_CHANNELS]
    return dict(difference, patch={"at": corner, "values": patch.tolist()})
