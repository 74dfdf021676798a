"""`doctor`: everything that the detector needs, checked in turn, with the fix for what is missing."""

import os
import re
from argparse import Namespace
from typing import Callable, List, Tuple

from ..device.driver import checked_version, design_loaded, is_loaded
from ..device.supervisor import Supervisor, library_name
from ..device.system import emulator, read_system_file, system_path
from ..errors import BoardError
from ..package import Package


def _files(package: Package) -> str:
    package.verify()
    return os.path.basename(package.checked_elf())


def _driver() -> str:
    if not is_loaded():
        raise BoardError(
            "dpu.ko is not loaded. As root, run `insmod dpu.ko` once the DPU's bitstream is in, or put it beside "
            "the .bit that you give as bitstream. Stock PYNQ images have neither."
        )
    return "version " + checked_version()


def _device() -> str:
    if not os.path.exists(system_path("/dev/dpu")):
        raise BoardError("/dev/dpu does not exist. Load the DPU's bitstream first, and then its driver.")
    # It is not opened: whoever holds it open keeps dead processes' memory from being freed.
    if not os.access(system_path("/dev/dpu"), os.R_OK | os.W_OK):
        raise BoardError("/dev/dpu is not writable. Run as root, or `chmod 666 /dev/dpu`.")
    return "/dev/dpu"


def _library() -> str:
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":") + ["/usr/local/lib", "/usr/lib", "/lib"]
    for path in [os.path.join(folder, library_name()) for folder in folders]:
        if os.path.isfile(path):
            return path
    raise BoardError("{} was not found. Run install.sh of DNNDK 3.1's board package.".format(library_name()))


def _memory(package: Package) -> str:
    found = re.search(r"CmaTotal:\s*(\d+).*CmaFree:\s*(\d+)", read_system_file("/proc/meminfo"), re.DOTALL)
    total, free = (int(kilobytes) >> 10 for kilobytes in found.groups()) if found else (0, 0)
    state = "{} of {} MB of contiguous memory free, about {} needed".format(
        free, total, (package.memory_bytes >> 20) + 1
    )
    if total << 20 < package.memory_bytes:
        raise BoardError(state + ". Add cma=256M to the kernel's boot arguments.")
    return state  # less than that free is no fault, since the kernel moves its file cache out of the way


def doctor(package: Package, options: Namespace) -> None:
    bitstream = str(options.bitstream or package.bitstream or "")

    def design() -> str:
        with design_loaded(bitstream):
            return bitstream

    def load() -> str:
        Supervisor(package).close()
        return "the library loads kernel " + package.kernel

    checks = [
        ("package", lambda: _files(package)),
        ("driver", _driver),
        ("device", _device),
        ("library", _library),
        ("memory", lambda: _memory(package)),
        ("model", load),
    ]  # type: List[Tuple[str, Callable[[], str]]]
    if bitstream:  # first, since it brings the driver and the device
        checks.insert(1, ("design", design))
    if emulator():
        print("This is the emulator, so there is no driver, device, library or memory to check.")
        checks = checks[:1] + checks[-1:]
    failed = []
    for name, check in checks:
        try:
            print("ok    {:8} {}".format(name, check()))
        except BoardError as error:
            print("FAIL  {:8} {}".format(name, error))
            failed.append(name)
    if failed:
        raise BoardError("Failed: {}. Start with the first.".format(", ".join(failed)))
