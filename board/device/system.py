"""The system that the runtime finds itself on: a board, or a workstation that rehearses."""

import os
import shlex
from contextlib import suppress
from typing import List

EMULATOR = "YOLO2DPU_EMULATOR"


def emulator() -> List[str]:
    """In a rehearsal, the command that runs a Python script with the emulator for its libn2cube."""
    return shlex.split(os.environ.get(EMULATOR, ""))


def read_system_file(path: str) -> str:
    try:
        with open(system_path(path), errors="replace") as file:
            return file.read(1 << 16).strip()
    except OSError:
        return ""


def system_path(path: str) -> str:
    """YOLO2DPU_SYSTEM_ROOT points /etc, /dev, /proc and /sys at a mounted image, or at a test's folder."""
    return os.environ.get("YOLO2DPU_SYSTEM_ROOT", "") + path


def relink(target: str, link: str) -> None:
    """Point `link` at `target` in one step."""
    os.makedirs(os.path.dirname(link), exist_ok=True)
    with suppress(FileNotFoundError):
        os.remove(link + ".incoming")
    os.symlink(target, link + ".incoming")
    os.replace(link + ".incoming", link)
