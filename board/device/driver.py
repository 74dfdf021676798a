"""dpu.ko: whether it suits the library, where it is kept, and loading it with a design of the user's."""

import fcntl
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from typing import Iterator, List

from ..errors import BoardError, NeedsRoot
from . import overlay
from .system import read_system_file, system_path
from .time_limit import note_design_loaded

DRIVER = "dpu.ko"
VERSION_FILE = "/sys/module/dpu/parameters/version"  # its second line is the date of the build
_PYNQ_PYTHON = "/usr/local/share/pynq-venv/bin/python3"  # from PYNQ 2.7 on, no other has `pynq`
WRONG_DRIVER_FIX = "Run install.sh of DNNDK 3.1's board package, which has dpu.ko 3.0.0, or put that beside your .bit."


def is_loaded() -> bool:
    """Whether Linux has dpu.ko loaded."""
    return os.path.isdir(system_path("/sys/module/dpu"))


def checked_version() -> str:
    """The loaded driver's version. Raises BoardError where libn2cube would refuse it: for 1.x, 2.x, or none."""
    found = re.search(r"DPU Driver version *(\S+)", read_system_file(VERSION_FILE))
    if not found or found.group(1).startswith(("1.", "2.")):
        version = "is version " + found.group(1) if found else "states no version"
        raise BoardError("dpu.ko {}, and libn2cube needs 3.0.0 or later. {}".format(version, WRONG_DRIVER_FIX))
    return found.group(1)


@contextmanager
def design_loaded(bitstream: str) -> Iterator[None]:
    """Load a bitstream and its driver, unless the DPU is in use, and keep other runs from loading during the block.

    Open the device inside the block: until then, another run could unload the driver again.
    """
    if not os.path.isfile(bitstream):
        raise BoardError("{} does not exist. Give the DPU design's .bit file.".format(bitstream))
    with open(bitstream, "rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        is_idle = read_system_file("/sys/module/dpu/refcnt") in ("", "0")
        if is_idle:
            _load(os.path.abspath(bitstream))
            note_design_loaded()
        else:  # replacing the logic under a running program can hang the board
            print("warning: the DPU is in use, so {} is not loaded again.".format(bitstream), file=sys.stderr)
        yield


def _modules(bitstream: str) -> List[str]:
    """The paths of the drivers that are there to try with a bitstream.

    The design's own comes first, then that of DNNDK's installer or PetaLinux, then the community PYNQ image's.
    """
    installed = "/lib/modules/{}/extra".format(os.uname().release)
    folders = [os.path.dirname(bitstream), system_path(installed), system_path("/home/xilinx")]
    paths = [os.path.join(folder, DRIVER) for folder in folders]
    return [path for path in paths if os.path.isfile(path)]


def _load(bitstream: str) -> None:
    """Load a bitstream and its driver: in this process, in PYNQ's own Python if there is one, or else under sudo."""
    python = system_path(_PYNQ_PYTHON) if os.path.exists(system_path(_PYNQ_PYTHON)) else sys.executable
    modules = _modules(bitstream)
    command = [python, "-B", overlay.__file__, str(is_loaded()), bitstream] + modules
    is_root = os.geteuid() == 0
    if is_root and python != sys.executable:
        _run_loader(command, BoardError("{} could not load {}. Its message is above.".format(python, bitstream)))
        return
    try:
        overlay.load(bitstream, modules, is_loaded())
    except overlay.LoadFailure as failure:
        if is_root:
            raise BoardError(str(failure)) from None
        # Only the loading runs as root, since the driver opens its device to everyone.
        sudo = ["sudo"] if os.isatty(0) else ["sudo", "-n"]  # with no terminal, nobody could give a password
        message = "Only root can load {}. Run this as root, or at a terminal, where sudo asks."
        _run_loader(sudo + command, NeedsRoot(message.format(bitstream)))


def _run_loader(command: List[str], refused: BoardError) -> None:
    """Run overlay.py by `command`. If that fails, raise what it printed, or `refused` if it printed nothing."""
    try:
        done = subprocess.run(command, stdout=subprocess.PIPE)
    except FileNotFoundError:
        raise refused from None
    if done.returncode != 0:
        said = done.stdout.decode("utf-8", "replace").strip()  # sudo's own refusal goes to stderr
        raise BoardError(said) if said else refused
