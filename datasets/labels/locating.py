"""Where the labels of some pictures are: in a file for each, or in files for many. None is read yet."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from yolo2dpu.board.sources.listing import find_files
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import require_file
from yolo2dpu.datasets.archives import unpacked
from yolo2dpu.datasets.labels.formats import FORMAT_HINT, FORMATS, SUFFIXES, Format, format_of
from yolo2dpu.datasets.labels.layout import CONFIG_SUFFIXES, Layout, Purpose, chosen_split, split_named
from yolo2dpu.datasets.labels.names import is_names_file, names_file_near, names_file_of
from yolo2dpu.datasets.labels.pairing import is_of_another_split, normalized, pair_names
from yolo2dpu.datasets.listing import LIST_SUFFIXES, is_picture

_PICTURE_FOLDERS = "images", "JPEGImages", "img", "imgs"
_LABEL_FOLDERS = "labels", "Annotations", "annotations"


@dataclass(frozen=True)
class LabelFiles:
    per_picture: dict[str, Path] = field(default_factory=dict)
    orphans: list[Path] = field(default_factory=list)  # in the same folders, and named after no picture
    tables: dict[Path, Format] = field(default_factory=dict)
    split: str | None = None  # if it is the tables that divide the set
    config: Path | None = None

    def __bool__(self) -> bool:
        return bool(self.per_picture or self.tables)

    def paths(self, root: Path) -> list[Path]:
        """Every file whose content matters."""
        files = [*self.per_picture.values(), *self.tables]
        names = (names_file_near(folder, root) for folder in sorted({path.parent for path in files}))
        configured = names_file_of(self.config) if self.config else None
        return [*files, *filter(None, [self.config, configured, *names])]


def locate_labels(layout: Layout, labels: Path | None, purpose: Purpose) -> LabelFiles:
    """A file given as `labels` is used, or refused."""
    config = labels if labels and labels.suffix.lower() in CONFIG_SUFFIXES else layout.config
    given = unpacked(labels) if labels else None
    if given and given.is_dir():
        found = _in_folder(layout.pictures, given) or _tables(
            layout, [given, *(given / name for name in _LABEL_FOLDERS)], purpose
        )
    elif given and given != config:
        found = _in_file(layout, given)
    else:
        listed = {path: kind for path in layout.lists if (kind := format_of(path)) and not kind.per_picture}
        found = LabelFiles(tables=listed) or _beside(layout.pictures) or _tables(layout, list(_near(layout)), purpose)
    if labels and not found:
        raise UserError(f"{labels} gives no labels for the images in {layout.root}. {FORMAT_HINT}")
    return replace(found, config=config)


def _in_file(layout: Layout, path: Path) -> LabelFiles:
    require_file(path)
    kind = format_of(path)
    if kind and not kind.per_picture:
        return LabelFiles(tables={path: kind})
    if path in layout.lists:  # it names the pictures, and their labels are beside them
        return _beside(layout.pictures)
    if path.suffix.lower() in LIST_SUFFIXES and is_names_file(path):
        raise UserError(f"{path} holds class names, which are found beside the labels. Give the labels' folder.")
    if kind and len(layout.pictures) == 1:
        return LabelFiles({layout.pictures[0]: path})
    if kind:
        raise UserError(f"{path} labels one picture at most, as {kind.name} files do. Give labels= their folder.")
    # Its reader can best say what is wrong with it.
    likeliest = next((each for each in FORMATS if each.suffix == path.suffix.lower() and not each.per_picture), None)
    return LabelFiles(tables={path: likeliest} if likeliest else {})


def _stem(name: str) -> str:
    return normalized(os.path.splitext(name)[0])


def _names_in(folder: str) -> list[str]:
    return sorted(name for name in os.listdir(folder or ".") if name[0] != ".") if os.path.isdir(folder or ".") else []


def _by_preference(names: list[str]) -> list[str]:
    """The preferred kind last, so that it wins in a dictionary."""
    return [name for suffix in reversed(SUFFIXES[:3]) for name in names if name.lower().endswith(suffix)]


def _label_folders(folder: str) -> list[str]:
    """labels/val for images/val, and so on."""
    parts = Path(os.path.abspath(folder)).parts
    places = [index for index, part in enumerate(parts) if part in _PICTURE_FOLDERS][-1:]
    siblings = [os.path.join(*parts[:index], name, *parts[index + 1 :]) for index in places for name in _LABEL_FOLDERS]
    return [folder, *siblings, *(os.path.join(folder, name) for name in _LABEL_FOLDERS)]


def _beside(pictures: list[str]) -> LabelFiles:
    by_folder: dict[str, list[str]] = {}
    for picture in pictures:
        by_folder.setdefault(os.path.dirname(picture), []).append(picture)
    paired, orphans = dict[str, Path](), list[Path]()
    for folder, own in by_folder.items():
        files = {
            _stem(name): Path(place, name)
            for place in reversed(_label_folders(folder))
            for name in _by_preference(_names_in(place))
        }
        # Some tools add their suffix to the picture's, as in a.jpg.txt.
        keys = {picture: (_stem(name := os.path.basename(picture)), normalized(name)) for picture in own}
        paired |= {picture: files[key] for picture, both in keys.items() for key in reversed(both) if key in files}
        present = {key for name in _names_in(folder) if is_picture(name) for key in (_stem(name), normalized(name))}
        orphans += [path for key, path in files.items() if key not in present]
    return _per_picture(paired, orphans)


def _in_folder(pictures: list[str], folder: Path) -> LabelFiles:
    files = {_stem(name): str(folder / name) for name in _by_preference(find_files(str(folder), SUFFIXES))}
    originals = {Path(path): path for path in pictures}
    pairs = pair_names(files.values(), originals, folder, by_stem=True)
    foreign = [name for name, picture in pairs.items() if is_of_another_split(Path(name), picture)]
    if foreign and len(foreign) == len(pairs):
        raise UserError(
            f"{pairs[foreign[0]].parent} has no labels in {folder}: those in {Path(foreign[0]).parent} are another "
            "split's. Label these pictures, or give that split's."
        )
    for name in foreign:
        del pairs[name]
    used = {os.path.dirname(name) for name in pairs}
    present = {
        _stem(name)
        for parent in {os.path.dirname(path) for path in pictures}
        for name in _names_in(parent)
        if is_picture(name)
    }
    orphans = [
        Path(name)
        for name in files.values()
        if os.path.dirname(name) in used and _stem(os.path.basename(name)) not in present
    ]
    return _per_picture({originals[picture]: Path(name) for name, picture in sorted(pairs.items())}, orphans)


def _per_picture(paired: dict[str, Path], orphans: list[Path]) -> LabelFiles:
    """Cameras and photo services leave JSON files beside pictures too."""
    sidecar = next((path for path in paired.values() if path.suffix.lower() == ".json"), None)
    if sidecar and not format_of(sidecar):
        paired = {picture: path for picture, path in paired.items() if path.suffix.lower() != ".json"}
    kinds = {path.suffix.lower() for path in paired.values()}
    return LabelFiles(
        paired,
        [
            path
            for path in orphans
            if path.suffix.lower() in kinds and not is_names_file(path) and not split_named(path.stem)
        ],
    )


def _near(layout: Layout) -> Iterator[Path]:
    """The pictures' folders, the set's own, and those above as far as the names say that they belong to the set."""
    for folder in [*sorted({Path(os.path.dirname(path)) for path in layout.pictures}), layout.root]:
        while True:
            yield from (folder, *(folder / name for name in _LABEL_FOLDERS))
            name = folder.absolute().name
            if not (name in _PICTURE_FOLDERS or split_named(name)):
                break
            folder = folder.absolute().parent


def _tables(layout: Layout, folders: list[Path], purpose: Purpose) -> LabelFiles:
    tables, by_labels = dict[Path, Format](), None
    wanted = layout.split or next(filter(None, map(split_named, reversed(layout.root.absolute().parts[-2:]))), None)
    for folder in dict.fromkeys(folder.resolve() for folder in folders):
        files = (folder / name for name in _names_in(str(folder)) if name.lower().endswith(SUFFIXES))
        found = {
            path: kind for path in files if _may_hold_boxes(path) and (kind := format_of(path)) and not kind.per_picture
        }
        splits = {path: split_named(path.stem.split(".")[0]) for path in found}
        if not wanted and len(named := sorted(set(filter(None, splits.values())))) > 1:
            by_labels = chosen_split(named, purpose)
        found = {
            path: kind
            for path, kind in found.items()
            if splits[path] is None or (wanted or by_labels or splits[path]) == splits[path]
        }
        if len(found) > 1:
            both = " and ".join(path.name for path in list(found)[:2])
            raise UserError(f"{folder} has several files of labels, such as {both}. Choose one with labels=.")
        tables |= found
    return LabelFiles(tables=tables, split=by_labels)


def _may_hold_boxes(path: Path) -> bool:
    return path.is_file() and not re.match("captions_|person_keypoints_|image_info_|stuff_|panoptic_", path.name)
