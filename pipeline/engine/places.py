"""Finding the files that an output folder's stored settings name, from any working folder and after a move."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from yolo2dpu.pipeline.settings import PATH_SETTINGS
from yolo2dpu.pipeline.sources import is_named


class StoredFrom(Protocol):
    """A record of settings that says which working folder its paths are relative to."""

    working_folder: str
    working_folder_from_out: str  # the same, in case both were moved


def with_paths_from_here(values: Mapping[str, Any], record: StoredFrom, out: Path) -> dict[str, Any]:
    """The stored settings `values` of a `record` in the folder `out`, with each path spelt from this working folder."""
    return {
        name: _found_from_here(value, record, out) if name in PATH_SETTINGS else value for name, value in values.items()
    }


def _found_from_here(place: Any, record: StoredFrom, out: Path) -> Any:
    """Spell a stored path, or a list of them, from this working folder, even if the project has moved since."""
    if isinstance(place, list):
        return [_found_from_here(each, record, out) for each in place]
    if place in ("", "coco") or (os.path.isabs(place) and _exists(place)):
        return place
    relative = os.path.relpath(os.path.join(record.working_folder, place), record.working_folder)
    moved_with_out = os.path.normpath(out.resolve() / record.working_folder_from_out)
    for folder in moved_with_out, record.working_folder:
        if _exists(os.path.join(folder, relative)) and not is_named(place, folder):
            is_here = folder == os.getcwd() and not os.path.isabs(place)
            return place if is_here else os.path.relpath(os.path.join(folder, relative))
    return place


def _exists(place: str) -> bool:
    """Whether a path names a file, a folder or a TensorFlow checkpoint, which is named without its endings."""
    return any(os.path.exists(place + ending) for ending in ("", ".meta", ".index"))
