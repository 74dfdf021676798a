"""Putting a DPU design into a PYNQ's logic, and its driver on top.

It is also a script, for sudo or for PYNQ's own Python to run, so it imports nothing of the runtime:
`overlay.py DRIVER_IS_LOADED BITSTREAM MODULE...`, with True or False first. It prints why it failed.
"""

import os
import subprocess
import sys
from typing import List, Optional


class LoadFailure(Exception):
    """A design or its driver could not be loaded. The message names the cause and the fix."""


def load(bitstream: str, modules: List[str], driver_is_loaded: bool) -> None:
    """Load a bitstream with pynq, and then the first that loads of `modules`, which are the paths of drivers.

    The driver reads the DPU's registers as it loads, so a loaded one is removed first, unless none could replace it.
    """
    # From PYNQ 2.7 on, pynq needs these, and only a login shell sets them.
    os.environ.setdefault("XILINX_XRT", "/usr")
    os.environ["PATH"] = os.environ.get("PATH", os.defpath) + os.pathsep + os.path.dirname(sys.executable)
    try:
        import pynq  # before anything is unloaded

        if modules and driver_is_loaded:
            _remove_driver()
        pynq.Overlay(bitstream)
    except LoadFailure:
        raise
    except ImportError:
        raise LoadFailure("Loading {} needs a PYNQ image. On others, give no bitstream.".format(bitstream)) from None
    except Exception as error:  # pynq's parsers raise whatever a bad file happens to cause
        raise LoadFailure("pynq cannot load {} ({}). Put its .hwh beside it.".format(bitstream, error)) from None
    if modules:
        _insert_driver(modules)


def _remove_driver() -> None:
    complaint = _try_command("rmmod", "dpu")
    if complaint is not None:
        raise LoadFailure("dpu.ko cannot be unloaded ({}). Stop other DPU programs.".format(complaint))


def _insert_driver(modules: List[str]) -> None:
    """Try each kernel module in turn until one loads. If none does, raise LoadFailure with the first one's reason."""
    complaints = []
    for module in modules:
        complaint = _try_command("insmod", module)
        if complaint is None:
            return
        complaints.append(complaint)
    message = "{} does not load ({}). Put a dpu.ko built for Linux {} beside the .bit; `dmesg` tells more."
    raise LoadFailure(message.format(modules[0], complaints[0], os.uname().release))


def _try_command(*command: str) -> Optional[str]:
    """Run a system command, and return None if it succeeds, or else what it said."""
    env = dict(os.environ, PATH=os.environ.get("PATH", "") + ":/sbin:/usr/sbin")  # which ssh's PATH may lack
    try:
        done = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except OSError as error:
        return str(error)
    if done.returncode == 0:
        return None
    return done.stdout.decode("utf-8", "replace").strip() or command[0] + " failed"


if __name__ == "__main__":
    try:
        load(bitstream=sys.argv[2], modules=sys.argv[3:], driver_is_loaded=sys.argv[1] == "True")
    except LoadFailure as failure:
        print(failure)
        sys.exit(1)
