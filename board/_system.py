"""Paths of the board's own system."""

import os


def system_path(path: str) -> str:
    """YOLO2DPU_SYSTEM_ROOT points /etc, /dev, /proc and /sys at a mounted image, or at a test's folder."""
    return os.environ.get("YOLO2DPU_SYSTEM_ROOT", "") + path
