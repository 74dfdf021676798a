"""The board's own file system."""

import os
from contextlib import suppress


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
