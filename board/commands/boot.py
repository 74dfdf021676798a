"""Starting the detector at boot. PetaLinux has SysV init and PYNQ has systemd; both run one script."""

import os
import shlex
import subprocess
import sys
from contextlib import contextmanager, suppress
from typing import Iterator, List

from ..device.system import relink, system_path
from ..errors import NeedsRoot
from ..package import Package

_SCRIPT = """#!/bin/sh
# Written by yolo2dpu. `deploy boot=no` removes it.
pid={pid}
running() {{ grep -qs run.py "/proc/$(cat "$pid" 2>/dev/null)/cmdline"; }}
log={log}
keep_log() {{  # /var/log is in RAM, so only the last lines are kept
    umask 077; count=0; : >"$log"
    while IFS= read -r line; do
        count=$((count + 1))
        [ $count -le 2000 ] || {{ mv "$log" "$log.old"; count=1; }}
        printf '%s\\n' "$line" >>"$log"
    done
}}
export HOME={home}  # which holds the live view's token
case "$1" in
    run) echo $$ >"$pid"; cd {folder} && exec {command} ;;
    start) trap '' HUP; ( "$0" run 2>&1 | keep_log ) </dev/null >/dev/null 2>&1 & ;;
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


def service_name(package: Package) -> str:
    return "yolo2dpu-" + package.kernel


@contextmanager
def paused(name: str) -> Iterator[None]:
    """Stop the detector if it is running, and start it again afterwards."""
    script = system_path("/etc/init.d/" + name)
    was_running = os.path.exists(script) and subprocess.call([script, "stop"]) == 0
    try:
        yield
    finally:  # after a failure, it is the old one that starts
        if was_running and os.path.exists(script):
            # systemd restarts it by itself, and may have done so with the old package in the meantime.
            subprocess.call([script, "stop" if _has_systemd() else "start"])


def set_boot(name: str, folder: str, arguments: List[str]) -> None:
    """No arguments means no start."""
    script, unit = "/etc/init.d/" + name, "/etc/systemd/system/{}.service".format(name)
    command = " ".join(map(shlex.quote, [sys.executable, "run.py"] + arguments))
    pid, log = (shlex.quote(system_path(path.format(name))) for path in ("/var/run/{}.pid", "/var/log/{}.log"))
    home = shlex.quote(os.path.expanduser("~"))
    files = {script: _SCRIPT.format(folder=shlex.quote(folder), command=command, pid=pid, log=log, home=home)}
    target, link = script, "/etc/rc5.d/S99" + name
    if _has_systemd():
        files[unit] = _UNIT.format(name=name)
        target, link = unit, "/etc/systemd/system/multi-user.target.wants/{}.service".format(name)
    try:
        if arguments:
            for path, text in files.items():
                _replace(system_path(path), text, 0o755 if path == script else 0o644)
            relink(target, system_path(link))
        else:
            for path in [link] + list(files):
                with suppress(FileNotFoundError):
                    os.remove(system_path(path))
    except PermissionError:
        raise NeedsRoot("Only root can change what starts at boot. Run this as root.") from None
    print("At boot it runs: " + command if arguments else "It does not start at boot.")


def _replace(path: str, text: str, mode: int) -> None:
    """Write a file in one step, so that a cut leaves the old one or the new."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path + ".incoming", "wb") as file:
        file.write(os.fsencode(text))
        file.flush()
        os.fsync(file.fileno())
    os.chmod(path + ".incoming", mode)
    os.replace(path + ".incoming", path)
