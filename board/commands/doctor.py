"""`doctor`: everything that the detector needs, checked in turn, with the fix for what is missing."""

import os
import re
from argparse import Namespace
from functools import partial
from typing import Callable, Iterator, Optional, Tuple

from ..device.driver import checked_version, design_loaded, is_loaded
from ..device.selftest import compare_rates
from ..device.supervisor import Supervisor, library_name
from ..device.system import emulator, read_system_file, system_path
from ..device.time_limit import describe_limit, is_past_limit
from ..errors import BoardError
from ..native.checking import library_status
from ..package import Package

# A check returns what it found, or raises BoardError with the fix.
_Check = Callable[[], str]


def doctor(package: Package, options: Namespace) -> None:
    """Print a line for each check and for the core's time limit, and raise BoardError at the end if any failed."""
    if emulator():
        print("This is the emulator, so there is no driver, device, library or memory to check.")
    failed = []
    for name, check in _checks(package, options.bitstream or package.bitstream):
        try:
            _print_line("ok", name, check())
        except BoardError as error:
            _print_line("FAIL", name, str(error))
            failed.append(name)
    if package.cautious:
        _print_line("note", "program", _describe_program(package))
    _print_line("WARN" if is_past_limit() else "note", "time", describe_limit())
    if failed:
        raise BoardError("Failed: {}. Start with the first.".format(", ".join(failed)))


def _print_line(status: str, name: str, text: str) -> None:
    print("{:5} {:8} {}".format(status, name, text))


def _describe_program(package: Package) -> str:
    """Say which of a package's two programs is in use, and what would put the other in use."""
    if package.program == package.fast:
        return "The fast program is in use. `selftest` falls back on the cautious one if it fails."
    message = "The cautious program is in use, since the fast one failed. {} `selftest` tries the fast one again."
    return message.format(compare_rates(package))


def _checks(package: Package, bitstream: Optional[str]) -> Iterator[Tuple[str, _Check]]:
    """Yield the checks that apply here with their names, each after those that it depends on."""
    yield "package", partial(_check_files, package)
    if not emulator():
        if bitstream:  # it brings the driver and the device
            yield "design", partial(_check_design, bitstream)
        yield "driver", _check_driver
        yield "device", _check_device
        yield "library", _check_library
        yield "memory", partial(_check_memory, package)
    yield "model", partial(_check_model, package)
    yield "cpu", partial(library_status, package)


def _check_files(package: Package) -> str:
    """Verify the package's digests and its ELF, and return the ELF's name."""
    package.verify()
    return os.path.basename(package.checked_elf())


def _check_driver() -> str:
    """Require a loaded dpu.ko that suits the library, and return its version."""
    if not is_loaded():
        raise BoardError(
            "dpu.ko is not loaded. As root, run `insmod dpu.ko` once the DPU's bitstream is in, or put it beside "
            "the .bit that you give as bitstream. Stock PYNQ images have neither."
        )
    return "version " + checked_version()


def _check_device() -> str:
    """Require that this user may read and write /dev/dpu, and return that path."""
    if not os.path.exists(system_path("/dev/dpu")):
        raise BoardError("/dev/dpu does not exist. Load the DPU's bitstream first, and then its driver.")
    # It is not opened: whoever holds it open keeps dead processes' memory from being freed.
    if not os.access(system_path("/dev/dpu"), os.R_OK | os.W_OK):
        raise BoardError("/dev/dpu is not writable. Run as root, or `chmod 666 /dev/dpu`.")
    return "/dev/dpu"


def _check_library() -> str:
    """Look for the vendor's library where the loader would, and return its path."""
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":") + ["/usr/local/lib", "/usr/lib", "/lib"]
    for path in [os.path.join(folder, library_name()) for folder in folders]:
        if os.path.isfile(path):
            return path
    raise BoardError("{} was not found. Run install.sh of DNNDK 3.1's board package.".format(library_name()))


def _check_memory(package: Package) -> str:
    """Require that Linux has reserved enough contiguous memory (CMA) for the package, and return the amounts.

    Too little of it free is no fault, since Linux moves its file cache out of the way.
    """
    found = re.search(r"CmaTotal:\s*(\d+).*CmaFree:\s*(\d+)", read_system_file("/proc/meminfo"), re.DOTALL)
    total_mb = int(found.group(1)) >> 10 if found else 0
    free_mb = int(found.group(2)) >> 10 if found else 0
    needed_mb = (package.memory_bytes >> 20) + 1
    state = "{} of {} MB of contiguous memory free, about {} needed".format(free_mb, total_mb, needed_mb)
    if total_mb << 20 < package.memory_bytes:
        raise BoardError(state + ". Add cma=256M to the kernel's boot arguments.")
    return state


def _check_design(bitstream: str) -> str:
    """Load the bitstream and its driver, and return the bitstream's path."""
    with design_loaded(bitstream):
        return bitstream


def _check_model(package: Package) -> str:
    """Have the library load the package's kernel, and say so."""
    Supervisor(package).close()
    return "the library loads kernel " + package.kernel
