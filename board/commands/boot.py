"""Starting the detector at boot. PetaLinux has SysV init and PYNQ has systemd; both run one script."""

import os
import shlex
import subprocess
import sys
from contextlib import contextmanager, suppress
from typing import Iterator, List

from ..device.system import relink, replace_file, system_path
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
    """The name of the init script, and of the systemd unit, that start a package's kernel at boot."""
    return "yolo2dpu-" + package.kernel


@contextmanager
def paused(name: str) -> Iterator[None]:
    """Stop the service `name` for the length of a block, if the service is running."""
    script = system_path("/etc/init.d/" + name)
    was_running = os.path.exists(script) and subprocess.call([script, "stop"]) == 0
    try:
        yield
    finally:  # after a failure, the old package starts
        if was_running and os.path.exists(script):
            # systemd restarts it by itself, and may have done so with the old package in the meantime.
            subprocess.call([script, "stop" if _has_systemd() else "start"])


def set_boot(name: str, folder: str, arguments: List[str]) -> None:
    """Have the service `name` run run.py in `folder` with `arguments` at boot. No arguments remove the service."""
    command = " ".join(map(shlex.quote, [sys.executable, "run.py"] + arguments))
    script = "/etc/init.d/" + name
    files = {script: _script_text(name, folder, command)}
    if _has_systemd():
        target = "/etc/systemd/system/{}.service".format(name)
        link = "/etc/systemd/system/multi-user.target.wants/{}.service".format(name)
        files[target] = _UNIT.format(name=name)
    else:
        target = script
        link = "/etc/rc5.d/S99" + name
    try:
        if arguments:
            for path, text in files.items():
                replace_file(system_path(path), text, 0o755 if path == script else 0o644)
            relink(target, system_path(link))
        else:
            for path in [link] + list(files):
                with suppress(FileNotFoundError):
                    os.remove(system_path(path))
    except PermissionError:
        raise NeedsRoot("Only root can change what starts at boot. Run this as root.") from None
    print("At boot it runs: " + command if arguments else "It does not start at boot.")


def _script_text(name: str, folder: str, command: str) -> str:
    """The init script of the service `name`, which runs the shell command `command` in `folder`."""
    return _SCRIPT.format(
        folder=shlex.quote(folder),
        command=command,
        pid=shlex.quote(system_path("/var/run/{}.pid".format(name))),
        log=shlex.quote(system_path("/var/log/{}.log".format(name))),
        home=shlex.quote(os.path.expanduser("~")),
    )
