"""Finding image files, the same way on the workstation and on the board."""

import os
from typing import List

OUTPUT_MARKER = ".yolo2dpu"  # a folder that has this one in it holds our results, not input
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mjpeg", ".mjpg")


def find_files(folder: str, suffixes: "tuple[str, ...]" = IMAGE_SUFFIXES) -> List[str]:
    """Sorted paths relative to `folder`, at any depth, without hidden files or our own output folders."""
    found = []
    visited = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited or (OUTPUT_MARKER in folders and parent != folder):
            del folders[:]
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        prefix = os.path.join(os.path.relpath(parent, folder), "") if parent != folder else ""
        found += [prefix + name for name in files if name.lower().endswith(suffixes) and name[0] != "."]
    return sorted(found)


def image_id_of(path: str) -> "int | str":
    """COCO's own files are named after their ids. Any other file is known by its name without the suffix."""
    stem = os.path.splitext(os.path.basename(path))[0]
    return int(stem) if stem.isdecimal() else stem
