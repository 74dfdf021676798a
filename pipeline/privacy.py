"""Keeping the user's folders out of what is passed on to others: the package and the report."""

import os
import re
from pathlib import Path

from yolo2dpu.pipeline.settings import PATH_SETTINGS, Settings

_PATH_START = r"(?<![\w./<])"
_ANY_FOLDERS = r"(?:/[^\s/]+)+/(?=[^\s/])"


def without_folders(text: str, settings: Settings) -> str:
    """Cut the folders off each absolute path in `text`.

    Those that the settings name are matched whole, since only then can they have spaces.
    """
    places = [settings.out, *filter(None, (getattr(settings, name) for name in PATH_SETTINGS))]
    parents = {os.path.dirname(find(place)) for place in places for find in (os.path.abspath, os.path.realpath)}
    named = sorted({str(Path.cwd()), *parents} - {"/"}, key=len, reverse=True)
    folders = "|".join([*(re.escape(f"{folder}/") for folder in named), _ANY_FOLDERS])
    return re.sub(f"{_PATH_START}(?:{folders})", "", text)
