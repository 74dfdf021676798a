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

DRIVER = "dpu.ko"
_PYNQ_PYTHON = "/usr/local/share/pynq-venv/bin/python3"  # from PYNQ 2.7 on, no other has `pynq`
WRONG_DRIVER_FIX = "Run install.sh of DNNDK 3.1's board package, which has dpu.ko 3.0.0, or put that beside your .bit."


def is_loaded() -> bool:
    return os.path.isdir(system_path("/sys/module/dpu"))


def checked_version() -> str:
    """libn2cube refuses versions 1 and 2, and a file without these words. The second line is the build's date."""
    found = re.search(r"DPU Driver version *(\S+)", read_system_file("/sys/module/dpu/parameters/version"))
    if not found or found.group(1).startswith(("1.", "2.")):
        version = "is version " + found.group(1) if found else "states no version"
        raise BoardError("dpu.ko {}, and libn2cube needs 3.0.0 or later. {}".format(version, WRONG_DRIVER_FIX))
    return found.group(1)


@contextmanager
def design_loaded(bitstream: str) -> Iterator[None]:
    """Open the device inside this block: until then, another run could unload it again."""
    if not os.path.isfile(bitstream):
        raise BoardError("{} does not exist. Give the DPU design's .bit file.".format(bitstream))
    with open(bitstream, "rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if read_system_file("/sys/module/dpu/refcnt") in ("", "0"):
            _load(os.path.abspath(bitstream))
        else:  # replacing the logic under a running program can hang the board
            print("warning: the DPU is in use, so {} is not loaded again.".format(bitstream), file=sys.stderr)
        yield


def _modules(bitstream: str) -> List[str]:
    """The design's own, then where DNNDK's installer and PetaLinux put it, then the community PYNQ image's."""
    installed = "/lib/modules/{}/extra".format(os.uname().release)
    folders = [os.path.dirname(bitstream), system_path(installed), system_path("/home/xilinx")]
    return [path for path in (os.path.join(folder, DRIVER) for folder in folders) if os.path.isfile(path)]


def _load(bitstream: str) -> None:
    python = system_path(_PYNQ_PYTHON) if os.path.exists(system_path(_PYNQ_PYTHON)) else sys.executable
    command = [python, "-B", overlay.__file__, str(is_loaded()), bitstream] + _modules(bitstream)
    if os.geteuid() == 0 and python != sys.executable:
        _run_loader(command, BoardError("{} could not load {}. Its message is above.".format(python, bitstream)))
        return
    try:
        overlay.load(bitstream, _modules(bitstream), is_loaded())
    except overlay.LoadFailure as failure:
        if os.geteuid() == 0:
            raise BoardError(str(failure)) from None
        # Only the loading runs as root, since the driver opens its device to everyone.
        sudo = ["sudo"] if os.isatty(0) else ["sudo", "-n"]  # with no terminal, nobody could give a password
        message = "Only root can load {}. Run this as root, or at a terminal, where sudo asks."
        _run_loader(sudo + command, NeedsRoot(message.format(bitstream)))


def _run_loader(command: List[str], refused: BoardError) -> None:
    try:
        done = subprocess.run(command, stdout=subprocess.PIPE)
    except FileNotFoundError:
        raise refused from None
    if done.returncode:
        said = done.stdout.decode("utf-8", "replace").strip()  # sudo's own refusal goes to stderr
        raise BoardError(said) if said else refused
