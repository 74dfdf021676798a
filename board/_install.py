"""`install`: make a freshly unpacked package the current one in a single step, and start it at boot."""

import os
import shlex
import shutil
import sys
from argparse import Namespace
from contextlib import suppress
from typing import List

from ._errors import BoardError
from ._package import MANIFEST, Package
from ._system import system_path

_SCRIPT = """#!/bin/sh
# Written by yolo2dpu. `deploy boot=no` removes it.
pid=/var/run/{name}.pid
case "$1" in
    run) cd {folder} && exec {command} ;;
    start) "$0" run >/var/log/{name}.log 2>&1 & echo $! >$pid ;;
    stop) [ -f $pid ] && kill "$(cat $pid)"; rm -f $pid ;;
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


def install(package: Package, options: Namespace) -> None:
    package.verify()
    package.checked_elf()
    link = os.path.abspath(options.link)
    if os.path.lexists(link) and not (os.path.islink(link) and os.path.isfile(os.path.join(link, MANIFEST))):
        raise BoardError(
            "{} exists, and `deploy` did not make it. Move it away, or choose another remote=.".format(link)
        )
    previous = os.path.realpath(link) if os.path.islink(link) else None
    for name in list(package.files) + [MANIFEST]:  # on the card before anything points at them
        with open(package.path(name), "rb") as file:
            os.fsync(file.fileno())
    _link(package.folder, link)
    if previous and os.path.dirname(previous) == os.path.dirname(package.folder) and previous != package.folder:
        with suppress(BoardError):  # an unreadable manifest cannot say which files are ours, so all stay
            _retire(Package(previous), package)
    print("Installed at " + link)
    if options.boot is not None:
        _set_boot("yolo2dpu-" + package.kernel, link, shlex.split(options.boot))


def _link(target: str, link: str) -> None:
    os.makedirs(os.path.dirname(link), exist_ok=True)
    with suppress(FileNotFoundError):
        os.remove(link + ".incoming")
    os.symlink(target, link + ".incoming")
    os.replace(link + ".incoming", link)


def _retire(old: Package, new: Package) -> None:
    """Delete the old package's own files. Whatever the user kept among them moves to the new one."""
    for parent, folders, files in os.walk(old.folder, topdown=False):
        for name in files + [name for name in folders if os.path.islink(os.path.join(parent, name))]:
            relative = os.path.relpath(os.path.join(parent, name), old.folder)
            if relative in old.files or relative == MANIFEST or os.path.basename(parent) == "__pycache__":
                os.remove(old.path(relative))
            elif not os.path.lexists(new.path(relative)):
                os.makedirs(os.path.dirname(new.path(relative)), exist_ok=True)
                shutil.move(old.path(relative), new.path(relative))
        with suppress(OSError):
            os.rmdir(parent)


def _set_boot(name: str, folder: str, arguments: List[str]) -> None:
    """PetaLinux has SysV init and PYNQ has systemd. Both run one script. No arguments means no start."""
    script, unit = "/etc/init.d/" + name, "/etc/systemd/system/{}.service".format(name)
    command = " ".join(map(shlex.quote, [sys.executable, "run.py"] + arguments))
    files = {script: _SCRIPT.format(name=name, folder=shlex.quote(folder), command=command)}
    target, link = script, "/etc/rc5.d/S99" + name
    if os.path.isdir(system_path("/run/systemd/system")):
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
            _link(target, system_path(link))
    except PermissionError:
        raise BoardError("Only root can change what starts at boot. Deploy to root@ the board.") from None
    print("At boot it runs: " + command if arguments else "It does not start at boot.")
