"""The names of the classes that a label file gives by number. Each folder goes by the list nearest to it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_names, read_text
from yolo2dpu.datasets.labels.base import KeypointLayout
from yolo2dpu.datasets.labels.config import configured_class_names, configured_keypoint_layout, has_config_suffix

_USUAL = "classes.txt", "_classes.txt", "_darknet.labels", "classes.names", "obj.names", "data.yaml", "dataset.yaml"
_ONLY_INSIDE_THE_SET = "*.names", "*classes.txt", "labels.txt"  # further up, they may be a model's


class ClassList(NamedTuple):
    """Class names in the order of their numbers."""

    origin: str  # where they come from, for messages
    names: tuple[str, ...]


class ClassLists:
    """Finds, once for each folder of label files, the list of classes and the shape of poses that apply there."""

    def __init__(self, root: Path, config: Path | None, model_classes: Sequence[str]) -> None:
        self._root = root
        self._config = config
        self._fallback = ClassList("the model's own order, as the set has no list", tuple(model_classes))
        self._lists: dict[Path, ClassList] = {}
        self._keypoint_layouts: dict[Path, KeypointLayout | None] = {}

    @property
    def origins(self) -> list[str]:
        """Where each list that has been asked for came from, without repeats."""
        return list(dict.fromkeys(each.origin for each in self._lists.values()))

    def for_file(self, label_file: Path) -> ClassList:
        """The list that names a label file's classes: the config file's, or the nearest one, or else the model's."""
        folder = label_file.parent
        if folder not in self._lists:
            self._lists[folder] = self._find_list(folder)
        return self._lists[folder]

    def keypoint_layout(self, label_file: Path) -> KeypointLayout | None:
        """The `kpt_shape` of a label file's set, if that is a pose set which states it."""
        folder = label_file.parent
        if folder not in self._keypoint_layouts:
            candidates = self._config, names_file_near(folder, self._root)
            configs = [path for path in candidates if path and has_config_suffix(path)]
            self._keypoint_layouts[folder] = next(filter(None, map(configured_keypoint_layout, configs)), None)
        return self._keypoint_layouts[folder]

    def _find_list(self, folder: Path) -> ClassList:
        """Choose a folder's list. One in that very folder must not contradict the config file's."""
        nearest = names_file_near(folder, self._root)
        configured = _read_class_list(self._config) if self._config else ()
        nearby = _read_class_list(nearest) if nearest else ()
        disagree = any(first != second for first, second in zip(configured, nearby, strict=False))
        if disagree and nearest and nearest.parent == folder.absolute():
            raise UserError(f"{self._config} and {nearest} number the classes differently. Correct or remove one.")
        if configured:
            return ClassList(str(self._config), configured)
        return ClassList(str(nearest), nearby) if nearby else self._fallback


def is_names_file(path: Path) -> bool:
    """Whether a file is named like a list of class names or a README, and so holds no picture's labels."""
    return any(path.match(pattern) for pattern in _USUAL + _ONLY_INSIDE_THE_SET) or "readme" in path.name.lower()


def names_file_near(folder: Path, root: Path) -> Path | None:
    """The nearest list of class names in a folder of the set at `root`, or in the two folders above it.

    A list with an unusual name counts only inside the set, and only if it is the one such file in its folder.
    """
    for place in [folder.absolute(), *folder.absolute().parents[:2]]:
        for name in _USUAL:
            if (place / name).is_file():
                return place / name
        if place.resolve().is_relative_to(root.resolve()) and place.resolve() != Path.cwd():
            others = [path for pattern in _ONLY_INSIDE_THE_SET for path in place.glob(pattern)]
            if len(others) == 1:
                return others[0]
    return None


def _read_class_list(path: Path) -> tuple[str, ...]:
    """The class names in a config file, or in a text file with one on each line."""
    if has_config_suffix(path):
        return configured_class_names(path)
    if doubtful := re.search(r"(?m)^#[^\W\d].*", read_text(path)):
        raise UserError(f"{path}: {doubtful[0][:40]!r} may be a name or a comment. Rename it, or start it with `# `.")
    return read_names(path)
