"""How a data set is laid out: its splits, and the pictures of the one that is wanted. Splits are never pooled."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_lines, read_yaml
from yolo2dpu.datasets.archives import unpacked
from yolo2dpu.datasets.labels.formats import format_of
from yolo2dpu.datasets.listing import LIST_SUFFIXES, is_picture, list_pictures, located

Purpose = Literal["train", "valid", "test", "all"]
CONFIG_SUFFIXES = ".yaml", ".yml", ".data"
_PREFERENCE = {
    "train": ("train", "trainval", "valid", "test"),
    "valid": ("valid", "test", "train", "trainval"),
    "test": ("test", "valid", "train", "trainval"),
}
_SPLIT = re.compile(
    r"(?i)(?:\w+?[_-])?(trainval|train|val|test)(?:ing|id|idation)?[_-]?(?:\d{4}|data|images|set|list|labels)?"
)


@dataclass(frozen=True)
class Layout:
    root: Path
    pictures: list[str]
    split: str | None = None
    splits: tuple[str, ...] = ()  # all that the set has
    config: Path | None = None  # its data.yaml or .data file
    lists: tuple[Path, ...] = ()  # the files that listed the pictures, which may hold their boxes too
    notes: list[str] = field(default_factory=list)


def split_named(name: str) -> str | None:
    match = _SPLIT.fullmatch(name)
    return match[1].lower().replace("val", "valid").replace("trainvalid", "trainval") if match else None


def find_layout(source: Path, purpose: Purpose) -> Layout:
    root, notes = unpacked(source), list[str]()
    while (
        root.is_dir() and len(inside := _visible(root)) == 1 and inside[0].is_dir() and not split_named(inside[0].name)
    ):
        root = inside[0]  # a zip's own folder, or VOCdevkit
    config = root if root.suffix.lower() in CONFIG_SUFFIXES and not root.is_dir() else None
    if root.is_dir() and purpose != "all":
        config = next((path for path in _visible(root) if _is_config(path) and _configured_splits(path)), None)
    sources = _configured_splits(config) if config else {} if purpose == "all" else _listed_splits(root)
    if config and not sources:
        raise UserError(f"{config} names no train or val pictures that exist. Correct its paths.")
    if sources:
        split = _chosen(list(sources), purpose, source, notes)
        pictures = list(dict.fromkeys(path for each in sources[split] for path in list_pictures(each, notes)))
        lists, splits = tuple(each for each in sources[split] if each.suffix.lower() in LIST_SUFFIXES), tuple(sources)
        layout = Layout(root if root.is_dir() else root.parent, pictures, split, splits, config, lists, notes)
    elif root.is_dir():
        layout = _by_folder(root, list_pictures(root, notes), purpose, notes)
    else:
        lists = (root,) if root.suffix.lower() in LIST_SUFFIXES else ()
        layout = Layout(root.parent, list_pictures(root, notes), lists=lists, notes=notes)
    if not layout.pictures:
        hint = (
            "Give it as labels=, and its pictures here."
            if root.is_file() and format_of(root)
            else "Give a data set, a folder of JPEG or PNG files, a list of them, or a video."
        )
        raise UserError(" ".join([f"{source} holds no images.", *notes, hint]))
    return layout


def _visible(folder: Path) -> list[Path]:
    """Without most of the pictures, which may be very many."""
    names = sorted(name for name in os.listdir(folder) if name[0] != "." and name != "__MACOSX")
    return [folder / name for index, name in enumerate(names) if not (index > 1 and is_picture(name))]


def _is_config(path: Path) -> bool:
    return path.suffix.lower() in CONFIG_SUFFIXES and path.is_file() and path.stat().st_size < 1 << 18


def config_entries(config: Path) -> dict[str, object]:
    if config.suffix.lower() != ".data":
        return dict(read_yaml(config))
    pairs = (text.split(" #")[0].partition("=") for _, text in read_lines(config))
    return {key.strip(): value.strip() for key, _, value in pairs}


def _configured_splits(config: Path) -> dict[str, list[Path]]:
    """A split whose files are absent was not downloaded."""
    entries, splits = config_entries(config), {}
    base = entries.get("path")
    for key, value in entries.items():
        if key in ("train", "val", "valid", "validation", "test") and value:
            texts = [text for text in (value if isinstance(value, list) else [value]) if isinstance(text, str)]
            found = [
                (isinstance(base, str) and located(config, f"{base}/{text}")) or located(config, text) for text in texts
            ]
            if found and all(found):
                splits[str(split_named(key))] = [path for path in found if path and path != config]
    return splits


def _listed_splits(root: Path) -> dict[str, list[Path]]:
    if not root.is_dir():
        return {}
    kit = root / "ImageSets" / "Main"
    if kit.is_dir():
        return {
            str(split_named(name)): [path]
            for name in ("train", "val", "test", "trainval")
            if (path := kit / f"{name}.txt").is_file() and path.stat().st_size
        }
    lists = (path for path in root.glob("*.txt") if split_named(path.stem) and path.is_file())
    found = {str(split_named(path.stem)): [path] for path in sorted(lists) if _lists_pictures(path)}
    return found if len(found) > 1 else {}


def _lists_pictures(path: Path) -> bool:
    """A picture called train.jpg has its labels in train.txt."""
    return any(re.search(r"\.[A-Za-z]{3,4}\b", text) for _, text in list(read_lines(path))[:1])


def _by_folder(root: Path, pictures: list[str], purpose: Purpose, notes: list[str]) -> Layout:
    """One folder that happens to be called `train` or `test` among others makes no split."""
    folders = {
        folder: next(filter(None, map(split_named, Path(folder).relative_to(root).parts)), None)
        for folder in {os.path.dirname(path) or "." for path in pictures}
    }
    splits = sorted(set(filter(None, folders.values())))
    if purpose == "all" or not splits or (len(splits) == 1 and None in folders.values()):
        return Layout(root, pictures, notes=notes)
    split = _chosen(splits, purpose, root, notes)
    if strays := [path for path in pictures if folders[os.path.dirname(path) or "."] is None]:
        notes.append(f"{len(strays)} picture(s) are in no split and are left out, such as {strays[0]}.")
    return Layout(
        root,
        [path for path in pictures if folders[os.path.dirname(path) or "."] == split],
        split,
        tuple(splits),
        notes=notes,
    )


def _chosen(splits: list[str], purpose: Purpose, source: Path, notes: list[str]) -> str:
    split = chosen_split(splits, purpose)
    if purpose in ("valid", "test") and split.startswith("train"):
        notes.append(
            f"{source} has only training pictures, so they are scored, which flatters a model trained on them."
        )
    return split


def chosen_split(splits: list[str], purpose: Purpose) -> str:
    return next(split for split in _PREFERENCE.get(purpose, _PREFERENCE["valid"]) if split in splits)
