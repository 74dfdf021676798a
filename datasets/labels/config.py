"""A data set's config file: Ultralytics' data.yaml, or Darknet's .data file."""

import re
from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_lines, read_names, read_yaml
from yolo2dpu.datasets.labels.base import KeypointLayout
from yolo2dpu.datasets.labels.splits import is_plain_split_name, split_named
from yolo2dpu.datasets.listing import find_path

_SUFFIXES = ".yaml", ".yml", ".data"


def has_config_suffix(path: Path) -> bool:
    """Whether a path ends in .yaml, .yml or .data, in any case."""
    return path.suffix.lower() in _SUFFIXES


def configured_splits(config: Path) -> dict[str, list[Path]]:
    """For each split of a config file, its folders or lists of pictures.

    A split with a path that does not exist is left out, as one that was not downloaded.
    """
    entries = _entries(config)
    splits = {}
    for key, value in entries.items():
        if not is_plain_split_name(key) or not value:
            continue
        texts = value if isinstance(value, list) else [value]
        paths = [_split_path(config, entries.get("path"), text) for text in texts if isinstance(text, str)]
        if paths and all(paths):
            splits[str(split_named(key))] = [path for path in paths if path and path != config]
    return splits


def configured_names_file(config: Path) -> Path | None:
    """The file that has a config file's class names: the one that it points to, itself, or None if it gives none."""
    names = _entries(config).get("names")
    if not isinstance(names, str):
        return config if names else None
    found = find_path(config, names)
    if not found:
        raise UserError(f"{config}: its names file {names} does not exist. Correct the path.")
    return found


def configured_class_names(config: Path) -> tuple[str, ...]:
    """The class names that a config file lists or points to, in the order of their numbers. There may be none."""
    names_file = configured_names_file(config)
    if names_file != config:
        return read_names(names_file) if names_file else ()
    names = _entries(config)["names"]
    if isinstance(names, dict) and set(names) == set(map(str, range(len(names)))):
        names = [names[str(number)] for number in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise UserError(f"{config}: names must be a list, or be numbered from 0 with no gap. Correct it.")
    return tuple(name.strip() for name in names)


def configured_keypoint_layout(config: Path) -> KeypointLayout | None:
    """A config file's `kpt_shape`, if it has one with any keypoints."""
    shape = _entries(config).get("kpt_shape")
    if not shape:
        return None
    if not isinstance(shape, list) or not re.fullmatch(r"[0-9]{1,4} [23]", " ".join(map(str, shape))):
        raise UserError(f"{config}: kpt_shape must be a number of keypoints and 2 or 3, such as [17, 3]. Correct it.")
    layout = KeypointLayout(*map(int, shape))
    return layout if layout.keypoints else None


def _entries(config: Path) -> dict[str, object]:
    """A config file's values by key. A .data file has `key = value` on each line."""
    if config.suffix.lower() != ".data":
        return dict(read_yaml(config))
    pairs = (text.split(" #")[0].partition("=") for _, text in read_lines(config))
    return {key.strip(): value.strip() for key, _, value in pairs}


def _split_path(config: Path, base: object, text: str) -> Path | None:
    """Find a split's path, first under `base`, which is the config file's `path` entry if it has one."""
    under_base = find_path(config, f"{base}/{text}") if isinstance(base, str) else None
    return under_base or find_path(config, text)
