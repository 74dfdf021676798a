"""The names of the classes that a label file gives by number. Each folder goes by the list nearest to it."""

import re
from collections.abc import Sequence
from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_names, read_text
from yolo2dpu.datasets.labels.layout import CONFIG_SUFFIXES, config_entries
from yolo2dpu.datasets.listing import located

_USUAL = "classes.txt", "_classes.txt", "_darknet.labels", "classes.names", "obj.names", "data.yaml", "dataset.yaml"
_ONLY_INSIDE_THE_SET = "*.names", "*classes.txt", "labels.txt"  # further up, they may be a model's


def is_names_file(path: Path) -> bool:
    return any(path.match(pattern) for pattern in _USUAL + _ONLY_INSIDE_THE_SET) or "readme" in path.name.lower()


def names_file_near(folder: Path, root: Path) -> Path | None:
    for place in [folder.absolute(), *folder.absolute().parents[:2]]:
        usual = [place / name for name in _USUAL if (place / name).is_file()]
        inside = place.resolve().is_relative_to(root.resolve()) and place.resolve() != Path.cwd()
        others = (
            [path for pattern in _ONLY_INSIDE_THE_SET for path in place.glob(pattern)] if inside and not usual else []
        )
        if usual or len(others) == 1:
            return (usual or others)[0]
    return None


def names_file_of(config: Path) -> Path | None:
    names = config_entries(config).get("names")
    if isinstance(names, str) and not (found := located(config, names)):
        raise UserError(f"{config}: its names file {names} does not exist. Correct the path.")
    return found if isinstance(names, str) else config if names else None


def read_class_list(path: Path) -> tuple[str, ...]:
    if path.suffix.lower() not in CONFIG_SUFFIXES:
        if doubtful := re.search(r"(?m)^#[^\W\d].*", read_text(path)):
            raise UserError(
                f"{path}: {doubtful[0][:40]!r} may be a name or a comment. Rename it, or start it with `# `."
            )
        return read_names(path)
    if (other := names_file_of(path)) != path:
        return read_names(other) if other else ()
    names = config_entries(path)["names"]
    if isinstance(names, dict) and set(names) == set(map(str, range(len(names)))):
        names = [names[str(number)] for number in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise UserError(f"{path}: names must be a list, or be numbered from 0 with no gap. Correct it.")
    return tuple(name.strip() for name in names)


def _keypoint_values(config: Path) -> int:
    shape = config_entries(config).get("kpt_shape")
    if not shape:
        return 0
    if not isinstance(shape, list) or not re.fullmatch(r"[0-9]{1,4} [23]", " ".join(map(str, shape))):
        raise UserError(f"{config}: kpt_shape must be a number of keypoints and 2 or 3, such as [17, 3]. Correct it.")
    return int(shape[0]) * int(shape[1])


class ClassLists:
    def __init__(self, root: Path, config: Path | None, model_classes: Sequence[str]) -> None:
        self._root, self._config, self._model_classes = root, config, tuple(model_classes)
        self._by_folder: dict[Path, tuple[str, tuple[str, ...]]] = {}
        self._keypoint_values: dict[Path, int] = {}

    @property
    def origins(self) -> list[str]:
        return list(dict.fromkeys(origin for origin, _ in self._by_folder.values()))

    def of(self, label_file: Path) -> tuple[str, tuple[str, ...]]:
        """Where the names come from, and the names."""
        if label_file.parent not in self._by_folder:
            self._by_folder[label_file.parent] = self._find(label_file.parent)
        return self._by_folder[label_file.parent]

    def keypoint_values(self, label_file: Path) -> int:
        """How many numbers follow each box in a pose set, by its `kpt_shape`. It is 0 in any other set."""
        folder = label_file.parent
        if folder not in self._keypoint_values:
            lists = self._config, names_file_near(folder, self._root)
            configs = [path for path in lists if path and path.suffix.lower() in CONFIG_SUFFIXES]
            self._keypoint_values[folder] = next(filter(None, map(_keypoint_values, configs)), 0)
        return self._keypoint_values[folder]

    def _find(self, folder: Path) -> tuple[str, tuple[str, ...]]:
        near = names_file_near(folder, self._root)
        lists = [(str(path), names) for path in (self._config, near) if path and (names := read_class_list(path))]
        both_apply = len(lists) == 2 and near and near.parent == folder.absolute()
        if both_apply and any(first != second for first, second in zip(lists[0][1], lists[1][1], strict=False)):
            raise UserError(f"{self._config} and {near} number the classes differently. Correct or remove one.")
        return lists[0] if lists else ("the model's own order, as the set has no list", self._model_classes)
