"""Keeping the user's folders out of what is passed on to others: the package and the report."""

import os
import re
from pathlib import Path

from yolo2dpu.pipeline.settings import Settings

_PATH_START = r"(?<![\w./<])"  # not within a word, a relative path or a closing HTML tag
_ANY_FOLDERS = r"(?:/[^\s/]+)+/(?=[^\s/])"  # up to the last slash before a file's name


def without_folders(text: str, settings: Settings) -> str:
    """Cut the folders off each absolute path in `text`.

    The folders of paths in the settings are matched by their whole text, so those may have spaces in them.
    """
    known = [re.escape(f"{folder}/") for folder in _known_folders(settings)]
    folders = "|".join([*known, _ANY_FOLDERS])
    return re.sub(f"{_PATH_START}(?:{folders})", "", text)


def _known_folders(settings: Settings) -> list[str]:
    """The working folder and the parent of each path in the settings, with and without links, longest first."""
    folders = {str(Path.cwd())}
    for path in settings.out, *settings.paths():
        folders.add(os.path.dirname(os.path.abspath(path)))
        folders.add(os.path.dirname(os.path.realpath(path)))
    return sorted(folders - {"/"}, key=len, reverse=True)
