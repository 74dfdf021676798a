"""After a failed self-test: the first wrong layer, found with the debug kernel, and a small file that tells of it."""

import glob
import json
import os
import platform
import shutil
import tempfile
import zlib
from contextlib import closing
from typing import Any, Dict, List, Optional

import numpy as np

from .. import limits
from ..errors import BoardError
from ..own_files import free_name
from ..package import Package
from .driver import VERSION_FILE
from .elf import lend_parameters
from .supervisor import DebugKernel, Supervisor
from .system import emulator, read_system_file

DEBUG_ELF = "selftest/debug.elf"
LAYERS = "selftest/layers.json"  # the fingerprint of each layer's outputs on the emulator
LAYERS_VERSION = 1
REPORT_VERSION = 1
_SUMMED_AXES = {"rows": (1, 2), "columns": (0, 2), "channels": (0, 1)}

# A report holds at most this much of the wrong layer.
_MOST_LISTED = 64
_CODE_BYTES = 4096
_PATCH_SIDE = 4
_PATCH_CHANNELS = 24


def fingerprint(tensor: np.ndarray) -> Dict[str, Any]:
    """A tensor's shape, CRC-32, and the sum of each row, column and channel: enough to tell where it is wrong."""
    sums = {name: tensor.sum(axis=axes, dtype=np.int64).tolist() for name, axes in _SUMMED_AXES.items()}
    return {"shape": list(tensor.shape), "crc32": zlib.crc32(tensor.tobytes()), "sums": sums}


def write_report(package: Package, sample: np.ndarray, symptoms: List[str], path: str) -> str:
    """Look for the first wrong layer on the input `sample`, write the report, and return what to tell the user.

    If `path` is taken, the report gets a number in its name.
    """
    report = {
        "version": REPORT_VERSION,
        "symptoms": symptoms,
        "system": "the emulator" if emulator() else platform.platform(),
        "driver": read_system_file(VERSION_FILE),
        "tensors": [tensor._asdict() for tensor in package.tensors],
        "elf_sha256": package.files.get(package.fast.elf),
    }  # type: Dict[str, Any]
    verdict = "This package has no debug kernel to find the layer with."
    if LAYERS in package.files:
        try:
            expected = limits.read_json(package.path(LAYERS), limits.LAYERS_BYTES)
            first = _debug_run(package, sample, expected)
            # A fault of heat or timing moves from run to run, and one of the program does not.
            repeatable = first == _debug_run(package, sample, expected)
            report.update(compiler=expected["compiler"], debug_run=first, repeatable=repeatable)
            verdict = _verdict(first, repeatable)
        except (ValueError, LookupError, TypeError) as error:  # the rest of the report is still of use
            fault = error if isinstance(error, limits.PastLimit) else "damaged"
            verdict = "{} is {}, so the layer cannot be found.".format(package.path(LAYERS), fault)
    path = free_name(path)
    with open(path, "x") as file:
        json.dump(report, file, sort_keys=True)
    return "{} Please attach {} to a bug report.".format(verdict, os.path.abspath(path))


def _verdict(run: Dict[str, Any], repeatable: bool) -> str:
    """A sentence on what a debug run found. `repeatable` is whether a second run found the same."""
    if "first_wrong" not in run:
        return "The debug kernel did not start." if run["failure"] else "Run one at a time, every layer is as emulated."
    again = "and is wrong in the same way twice" if repeatable else "but a second run differs: check cooling and clock"
    return "The first wrong layer is {}, {}.".format(run["first_wrong"]["layer"], again)


def _debug_run(package: Package, sample: np.ndarray, expected: Dict[str, Any]) -> Dict[str, Any]:
    """Run the debug kernel once, and compare each layer's dump with `expected`, which is the content of LAYERS.

    The result has any `failure` of the library, the layers that are `right`, and the `first_wrong` one if there is one.
    """
    run = {"failure": None, "right": []}  # type: Dict[str, Any]
    with tempfile.TemporaryDirectory(prefix="yolo2dpu-") as folder:
        elf = shutil.copyfile(package.path(DEBUG_ELF), os.path.join(folder, "debug.elf"))
        lend_parameters(package.checked_elf(package.fast), elf, package.kernel)
        try:
            dpu = Supervisor(package, DebugKernel(elf, expected["ends"]))
        except BoardError as error:
            return dict(run, failure=str(error))
        with closing(dpu):
            dpu.inputs[0][:] = sample
            dpu.submit(0)
            try:
                dpu.wait()
            except BoardError as error:  # the layers before the failure have been dumped all the same
                run["failure"] = str(error)
            for layer in expected["layers"]:
                fault = _layer_fault(dpu.folder, package.kernel, layer)
                if fault:
                    return dict(run, first_wrong=fault)
                run["right"].append(layer["layer"])
    return run


def _layer_fault(folder: str, kernel: str, layer: Dict[str, Any]) -> Optional[Dict[str, Any]]:
    """How a layer's dumps under `folder` differ from its entry in LAYERS, with its first instructions, or None."""
    stem = os.path.join(glob.escape(folder), "dump_*", "{}_{}_".format(kernel, layer["node"]))
    for number, expected in enumerate(layer["outputs"]):
        difference = _difference(_read_dump("{}out{}.bin".format(stem, number)), expected)
        if difference:
            code = _read_dump(stem + "code.bin")[:_CODE_BYTES]
            return dict(difference, layer=layer["layer"], code=code.tobytes().hex())
    return None


def _read_dump(pattern: str) -> np.ndarray:
    """The bytes, as int8, of the files that match a glob pattern. There are none for a layer that never ran."""
    parts = [np.fromfile(path, np.int8) for path in glob.glob(pattern)]
    return np.concatenate(parts) if parts else np.zeros(0, np.int8)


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
