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
from .elf import lend_parameters
from .supervisor import DebugKernel, Supervisor
from .system import emulator, read_system_file

DEBUG_ELF, LAYERS = "selftest/debug.elf", "selftest/layers.json"
LAYERS_VERSION = REPORT_VERSION = 1
_AXES = {"rows": (1, 2), "columns": (0, 2), "channels": (0, 1)}
_MOST_LISTED, _CODE_BYTES = 64, 4096


def fingerprint(tensor: np.ndarray) -> Dict[str, Any]:
    """Enough to tell whether a tensor is right, and in which rows, columns and channels it is not."""
    sums = {name: tensor.sum(axis=axes, dtype=np.int64).tolist() for name, axes in _AXES.items()}
    return {"shape": list(tensor.shape), "crc32": zlib.crc32(tensor.tobytes()), "sums": sums}


def write_report(package: Package, sample: np.ndarray, symptoms: List[str], path: str) -> str:
    """Returns what to tell the user."""
    report = {
        "version": REPORT_VERSION,
        "symptoms": symptoms,
        "system": "the emulator" if emulator() else platform.platform(),
        "driver": read_system_file("/sys/module/dpu/parameters/version"),
        "tensors": [tensor._asdict() for tensor in package.tensors],
        "elf_sha256": package.files.get("dpu_{}.elf".format(package.kernel)),
    }  # type: Dict[str, Any]
    verdict = "This package has no debug kernel to find the layer with."
    if LAYERS in package.files:
        try:
            expected = limits.read_json(package.path(LAYERS), limits.LAYERS_BYTES)
            # A fault of heat or timing moves from run to run, and one of the program does not.
            first, second = (_debug_run(package, sample, expected) for _ in range(2))
            report.update(compiler=expected["compiler"], debug_run=first, repeatable=first == second)
            verdict = _verdict(first, first == second)
        except (ValueError, LookupError, TypeError) as error:  # the rest of the report is still of use
            fault = error if isinstance(error, limits.PastLimit) else "damaged"
            verdict = "{} is {}, so the layer cannot be found.".format(package.path(LAYERS), fault)
    path = free_name(path)
    with open(path, "x") as file:
        json.dump(report, file, sort_keys=True)
    return "{} Please attach {} to a bug report.".format(verdict, os.path.abspath(path))


def _verdict(run: Dict[str, Any], repeatable: bool) -> str:
    if "first_wrong" not in run:
        return "The debug kernel did not start." if run["failure"] else "Run one at a time, every layer is as emulated."
    again = "and is wrong in the same way twice" if repeatable else "but a second run differs: check cooling and clock"
    return "The first wrong layer is {}, {}.".format(run["first_wrong"]["layer"], again)


def _debug_run(package: Package, sample: np.ndarray, expected: Dict[str, Any]) -> Dict[str, Any]:
    run = {"failure": None, "right": []}  # type: Dict[str, Any]
    with tempfile.TemporaryDirectory(prefix="yolo2dpu-") as folder:
        elf = shutil.copyfile(package.path(DEBUG_ELF), os.path.join(folder, "debug.elf"))
        lend_parameters(package.checked_elf(), elf, package.kernel)
        try:
            dpu = Supervisor(package, DebugKernel(elf, expected["ends"]))
        except BoardError as error:
            return dict(run, failure=str(error))
        with closing(dpu):
            dpu.inputs[0][:] = sample
            dpu.submit(0)
            try:
                dpu.wait()
            except BoardError as error:  # the layers before it have been written all the same
                run["failure"] = str(error)
            for layer in expected["layers"]:
                stem = os.path.join(glob.escape(dpu.folder), "dump_*", "{}_{}_".format(package.kernel, layer["node"]))
                for number, wanted in enumerate(layer["outputs"]):
                    difference = _difference(_dumped("{}out{}.bin".format(stem, number)), wanted)
                    if difference:
                        code = _dumped(stem + "code.bin")[:_CODE_BYTES].tobytes().hex()
                        return dict(run, first_wrong=dict(difference, layer=layer["layer"], code=code))
                run["right"].append(layer["layer"])
    return run


def _dumped(pattern: str) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.int8)] + [np.fromfile(path, np.int8) for path in glob.glob(pattern)])


def _difference(values: np.ndarray, wanted: Dict[str, Any]) -> Optional[Dict[str, Any]]:
    if values.size != np.prod(wanted["shape"]):
        return {"shape": wanted["shape"], "values_written": values.size}
    tensor = values.reshape(wanted["shape"])
    found = fingerprint(tensor)
    if found == wanted:
        return None
    difference, corner = {"shape": wanted["shape"], "crc32": found["crc32"]}, []
    for name in "rows", "columns", "channels":
        errors = np.subtract(found["sums"][name], wanted["sums"][name])
        wrong = np.flatnonzero(errors)
        listed = wrong[:_MOST_LISTED]
        difference[name] = {"wrong": len(wrong), "first": listed.tolist(), "sums_off_by": errors[listed].tolist()}
        corner.append(int(wrong[0]) if len(wrong) else 0)
    row, column, channel = corner
    patch = tensor[row : row + 4, column : column + 4, channel : channel + 24]
    return dict(difference, patch={"at": corner, "values": patch.tolist()})
