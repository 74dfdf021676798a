"""How a data set is laid out: its splits, and the pictures of the one that is wanted. Splits are never pooled."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_lines
from yolo2dpu.datasets.archives import unpacked
from yolo2dpu.datasets.labels import ndjson
from yolo2dpu.datasets.labels.config import configured_splits, has_config_suffix
from yolo2dpu.datasets.labels.formats import format_of
from yolo2dpu.datasets.labels.splits import (
    Purpose,
    first_split_named,
    is_plain_split_name,
    preferred_split,
    split_named,
)
from yolo2dpu.datasets.listing import is_list, is_picture, list_pictures

_LARGEST_CONFIG = 1 << 18  # bytes
_FLATTERS = "flatters a model trained on them"


@dataclass(frozen=True)
class Layout:
    """The pictures of one split of a data set, or of a whole set that has no splits."""

    root: Path  # the set's folder
    pictures: list[str]
    split: str | None = None
    splits: tuple[str, ...] = ()  # all that the set has
    config: Path | None = None  # its data.yaml or .data file
    lists: tuple[Path, ...] = ()  # the files that listed the pictures, which may hold their boxes too
    notes: list[str] = field(default_factory=list)  # what was left out or guessed
    stored_sizes: dict[str, tuple[int, int]] = field(default_factory=dict)  # of videos' frames that were stretched


def find_layout(source: Path, purpose: Purpose) -> Layout:
    """Find the pictures that serve a purpose in a folder, an archive, a config file, a list, a picture or a video.

    A set's splits are those of its config file, or else of its lists of pictures, or else of its NDJSON file, or else
    of its folders' names.
    """
    root = _without_wrapping_folders(unpacked(source))
    config = _find_config(root, purpose)
    if config:
        sources = configured_splits(config)
        if not sources:
            raise UserError(f"{config} names no train or val pictures that exist. Correct its paths.")
    else:
        sources = _listed_splits(root) if root.is_dir() and purpose != "all" else {}

    notes: list[str] = []
    if sources:
        split = _choose_split(list(sources), purpose, source, notes)
        pictures = list(dict.fromkeys(path for each in sources[split] for path in list_pictures(each, notes)))
        lists = tuple(filter(is_list, sources[split]))
        if split != "train" and sources[split] == sources.get("train"):
            notes.append(f"{source} gives its training pictures for {split} too, which {_FLATTERS}.")
        layout = Layout(root if root.is_dir() else root.parent, pictures, split, tuple(sources), config, lists, notes)
    elif listing := _find_ndjson(root, purpose):
        layout = _layout_by_ndjson(listing, purpose, notes)
    elif root.is_dir():
        layout = _layout_by_folder_names(root, purpose, notes)
    else:
        layout = Layout(root.parent, list_pictures(root, notes), lists=(root,) if is_list(root) else (), notes=notes)

    if not layout.pictures:
        if root.is_file() and format_of(root):
            hint = "Give it as labels=, and its pictures here."
        else:
            hint = "Give a data set, a folder of JPEG or PNG files, a list of them, or a video."
        raise UserError(" ".join([f"{source} holds no images.", *notes, hint]))
    return layout


def _without_wrapping_folders(root: Path) -> Path:
    """Go down through folders that hold only one other, such as a zip's own or VOCdevkit, but not into a split."""
    while root.is_dir():
        inside = _visible_entries(root)
        if len(inside) != 1 or not inside[0].is_dir() or split_named(inside[0].name):
            break
        root = inside[0]
    return root


def _visible_entries(folder: Path) -> list[Path]:
    """A folder's entries that are not hidden. Pictures, which may be very many, are left out after the first two."""
    names = sorted(name for name in os.listdir(folder) if name[0] != "." and name != "__MACOSX")
    return [folder / name for index, name in enumerate(names) if index < 2 or not is_picture(name)]


def _find_config(root: Path, purpose: Purpose) -> Path | None:
    """The set's config file: `root` itself, or the first in that folder that names pictures that exist."""
    if not root.is_dir():
        return root if has_config_suffix(root) else None
    if purpose == "all":
        return None
    for path in filter(has_config_suffix, _visible_entries(root)):
        if path.is_file() and path.stat().st_size < _LARGEST_CONFIG and configured_splits(path):
            return path
    return None


def _listed_splits(root: Path) -> dict[str, list[Path]]:
    """The list of pictures of each split: those in Pascal VOC's ImageSets, or two or more such as train.txt."""
    voc_lists = root / "ImageSets" / "Main"
    if voc_lists.is_dir():
        paths = [path for path in sorted(voc_lists.glob("*.txt")) if is_plain_split_name(path.stem)]
        return {str(split_named(path.stem)): [path] for path in paths if path.is_file() and path.stat().st_size}
    paths = sorted(path for path in root.glob("*.txt") if split_named(path.stem) and path.is_file())
    found = {str(split_named(path.stem)): [path] for path in paths if _starts_with_a_file_name(path)}
    return found if len(found) > 1 else {}


def _starts_with_a_file_name(path: Path) -> bool:
    """Whether a text file's first line names a file, which tells a list train.txt from the labels of a train.jpg."""
    lines = [text for _, text in read_lines(path)]
    return bool(lines and re.search(r"\.[A-Za-z]{3,4}\b", lines[0]))


def _find_ndjson(root: Path, purpose: Purpose) -> Path | None:
    """The set's file of Ultralytics' NDJSON: `root` itself, or the only one in that folder."""
    if not root.is_dir():
        return root if root.suffix.lower() == ndjson.SUFFIX and root.is_file() else None
    if purpose == "all":
        return None
    paths = [path for path in _visible_entries(root) if path.suffix.lower() == ndjson.SUFFIX and path.is_file()]
    found = [path for path in paths if format_of(path)]
    return found[0] if len(found) == 1 else None


def _layout_by_ndjson(listing: Path, purpose: Purpose, notes: list[str]) -> Layout:
    """The layout of a set whose NDJSON file gives each picture's split."""
    splits = ndjson.pictures_by_split(listing)
    if purpose == "all":
        return Layout(listing.parent, [path for pictures in splits.values() for path in pictures], lists=(listing,))
    split = _choose_split(list(splits), purpose, listing, notes)
    return Layout(listing.parent, splits[split], split, tuple(splits), lists=(listing,), notes=notes)


def _layout_by_folder_names(root: Path, purpose: Purpose, notes: list[str]) -> Layout:
    """The layout of a folder whose subfolders may be named after splits.

    One folder that happens to be called `train` or `test`, among others with pictures, makes no split.
    """
    pictures = list_pictures(root, notes)
    folders = [os.path.dirname(path) or "." for path in pictures]
    split_of = {folder: first_split_named(Path(folder).relative_to(root).parts) for folder in set(folders)}
    splits = sorted(set(filter(None, split_of.values())))
    if purpose == "all" or not splits or (len(splits) == 1 and None in split_of.values()):
        return Layout(root, pictures, notes=notes)
    split = _choose_split(splits, purpose, root, notes)
    chosen = [path for path, folder in zip(pictures, folders, strict=True) if split_of[folder] == split]
    strays = [path for path, folder in zip(pictures, folders, strict=True) if split_of[folder] is None]
    if strays:
        notes.append(f"{len(strays)} picture(s) are in no split and are left out, such as {strays[0]}.")
    return Layout(root, chosen, split, tuple(splits), notes=notes)


def _choose_split(splits: list[str], purpose: Purpose, source: Path, notes: list[str]) -> str:
    """The split that best serves a purpose. A note is added if a model would be scored on training pictures."""
    split = preferred_split(splits, purpose)
    if purpose in ("valid", "test") and split in ("train", "trainval"):
        notes.append(f"{source} has only training pictures, so they are scored, which {_FLATTERS}.")
    return split
