"""The small file that tells of a failed self-test. It has no weights and no picture."""

import json
import os
import platform
from typing import Any, Dict

from ..own_files import free_name
from ..package import Package
from .driver import VERSION_FILE
from .system import emulator, read_system_file
from .time_limit import design_hours

REPORT_VERSION = 1


def write_report(package: Package, findings: Dict[str, Any], path: str) -> str:
    """Write the self-test's findings with the system's versions, and return a sentence that says where they are.

    If `path` is taken, the report gets a number in its name. If it cannot be written, the sentence says so.
    """
    report = {
        "version": REPORT_VERSION,
        "system": "the emulator" if emulator() else platform.platform(),
        "driver": read_system_file(VERSION_FILE),
        "design_hours": design_hours(),
        "tensors": [tensor._asdict() for tensor in package.tensors],
        "elf_sha256": package.files.get(package.fast.elf),
    }
    report.update(findings)
    path = free_name(path)
    try:
        with open(path, "x") as file:
            json.dump(report, file, sort_keys=True)
    except OSError as error:
        return "The report could not be written ({}). Run `selftest` again with another --report.".format(error)
    return "Please attach {} to a bug report.".format(os.path.abspath(path))
