"""Putting a DPU design into a PYNQ's logic, and its driver on top. It is also a script, for sudo to run."""

import os
import subprocess
import sys
from typing import List


class LoadFailure(Exception):
    """The message names the cause and the fix."""


def load(bitstream: str, modules: List[str], driver_is_loaded: bool) -> None:
    """The driver reads the DPU's registers as it loads, so it goes out before the design and in after it."""
    # From PYNQ 2.7 on, pynq needs these, and only a login shell sets them.
    os.environ.setdefault("XILINX_XRT", "/usr")
    os.environ["PATH"] = os.environ.get("PATH", os.defpath) + os.pathsep + os.path.dirname(sys.executable)
    try:
        import pynq  # before anything is unloaded

        complaint = _complaint("rmmod", "dpu") if modules and driver_is_loaded else ""
        if not complaint:
            pynq.Overlay(bitstream)
    except ImportError:
        raise LoadFailure("Loading {} needs a PYNQ image. On others, give no bitstream.".format(bitstream)) from None
    except Exception as error:  # pynq's parsers raise whatever a bad file happens to cause
        raise LoadFailure("pynq cannot load {} ({}). Put its .hwh beside it.".format(bitstream, error)) from None
    if complaint:
        raise LoadFailure("dpu.ko cannot be unloaded ({}). Stop other DPU programs.".format(complaint))
    complaints = []
    for module in modules:
        complaints.append(_complaint("insmod", module))
        if not complaints[-1]:
            return
    if complaints:
        message = "{} does not load ({}). Put a dpu.ko built for Linux {} beside the .bit; `dmesg` tells more."
        raise LoadFailure(message.format(modules[0], complaints[0], os.uname().release))


def _complaint(*command: str) -> str:
    """Empty if the command succeeds."""
    env = dict(os.environ, PATH=os.environ.get("PATH", "") + ":/sbin:/usr/sbin")  # which ssh's PATH may lack
    try:
        done = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except OSError as error:
        return str(error)
    return (done.stdout.decode("utf-8", "replace").strip() or command[0] + " failed") if done.returncode else ""


if __name__ == "__main__":
    try:
        load(sys.argv[2], sys.argv[3:], sys.argv[1] == "True")
    except LoadFailure as failure:
        print(failure)
        sys.exit(1)
