"""Between the paths of files and the names of frames.

A frame's name is UTF-8 whatever the locale, which differs between a login and a start at boot.
"""

import os

from ..flow import FileStamp


def as_text(path: str) -> str:
    """A path as the operating system gave it, with its bytes read as UTF-8."""
    return os.fsencode(path).decode("utf-8", "surrogateescape")


def path_in(folder: str, name: str) -> str:
    """The path of the file in `folder` whose relative path `as_text` turned into `name`."""
    return os.path.join(folder, os.fsdecode(name.encode("utf-8", "surrogateescape")))


def stamp_of(path: str) -> FileStamp:
    """A file's size, and its time of change in whole seconds. The list is empty if there is no such file."""
    if not os.path.exists(path):
        return []
    return [os.path.getsize(path), int(os.path.getmtime(path))]
