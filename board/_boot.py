"""Starting the detector at boot. PetaLinux has SysV init and PYNQ has systemd; both run one script."""

import os
import shlex
import subprocess
import sys
from contextlib import contextmanager, suppress
from typing import Iterator, List

from ._errors import NeedsRoot
from ._system import relink, system_path

_SCRIPT = """#!/bin/sh
# Written by yolo2dpu. `deploy boot=no` removes it.
pid={pid}
running() {{ grep -qs run.py "/proc/$(cat "$pid" 2>/dev/null)/cmdline"; }}
case "$1" in
    run) echo $$ >"$pid"; cd {folder} && exec {command} ;;
    start) trap '' HUP; "$0" run </dev/null >{log} 2>&1 & ;;
    stop) [ -f "$pid" ] && running && kill "$(cat "$pid")" && while running; do sleep 1; done ;;
esac
"""
_UNIT = """[Unit]
Description=yolo2dpu detector

[Service]
ExecStart=/etc/init.d/{name} run
Restart=on-failure
RestartSec=5

[Install]
WantedBy=multi-user.target
"""


def _has_systemd() -> bool:
    return os.path.isdir(system_path("/run/systemd/system"))


@contextmanager
def paused(name: str) -> Iterator[None]:
    """Stop the detector if it is running, and start it again afterwards."""
    script = system_path("/etc/init.d/" + name)
    was_running = os.path.exists(script) and subprocess.call([script, "stop"]) == 0
    try:
        yield
    finally:  # after a failure, it is the old one that starts
        if was_running and os.path.exists(script) and not _has_systemd():  # systemd restarts it by itself
            subprocess.call([script, "start"])


def set_boot(name: str, folder: str, arguments: List[str]) -> None:
    """No arguments means no start."""
    script, unit = "/etc/init.d/" + name, "/etc/systemd/system/{}.service".format(name)
    command = " ".join(map(shlex.quote, [sys.executable, "run.py"] + arguments))
    pid, log = (shlex.quote(system_path(path.format(name))) for path in ("/var/run/{}.pid", "/var/log/{}.log"))
    files = {script: _SCRIPT.format(folder=shlex.quote(folder), command=command, pid=pid, log=log)}
    target, link = script, "/etc/rc5.d/S99" + name
    if _has_systemd():
        files[unit] = _UNIT.format(name=name)
        target, link = unit, "/etc/systemd/system/multi-user.target.wants/{}.service".format(name)
    try:
        for path in [link] + list(files):
            with suppress(FileNotFoundError):
                os.remove(system_path(path))
        if arguments:
            for path, text in files.items():
                os.makedirs(os.path.dirname(system_path(path)), exist_ok=True)
                with open(system_path(path), "wb") as file:
                    file.write(os.fsencode(text))
            os.chmod(system_path(script), 0o755)
            relink(target, system_path(link))
    except PermissionError:
        raise NeedsRoot("Only root can change what starts at boot. Run this as root.") from None
    print("At boot it runs: " + command if arguments else "It does not start at boot.")
