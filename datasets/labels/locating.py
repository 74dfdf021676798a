"""Finding the label files of some pictures: one for each picture, or set files for many. None is read in full."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from yolo2dpu.board.sources.listing import find_files
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import first_bytes, require_file
from yolo2dpu.datasets.archives import unpacked
from yolo2dpu.datasets.drafts.checked import CHECKED
from yolo2dpu.datasets.labels.base import Format
from yolo2dpu.datasets.labels.config import configured_names_file, has_config_suffix
from yolo2dpu.datasets.labels.formats import (
    FORMAT_HINT,
    FORMATS,
    PER_PICTURE_SUFFIXES,
    SUFFIXES,
    format_of,
    set_file_format_of,
)
from yolo2dpu.datasets.labels.layout import Layout
from yolo2dpu.datasets.labels.names import is_names_file, names_file_near
from yolo2dpu.datasets.labels.pairing import is_of_another_split, normalized, pair_names, pair_uploads
from yolo2dpu.datasets.labels.splits import Purpose, first_split_named, preferred_split, split_named
from yolo2dpu.datasets.labels.uploads import PictureNames
from yolo2dpu.datasets.listing import is_list, is_picture

_PICTURE_FOLDERS = "images", "jpegimages", "img", "imgs"  # in lower case
_LABEL_FOLDERS = "labels", "Annotations", "annotations"
_LIKE_A_LABEL_FOLDER = re.compile("(?i)^ann|annot|label")
_NUMBERS = re.compile(rb"(?:\xef\xbb\xbf)?\d+(?:[ \t]+[-+.,\deE]+){4,}")
_RESULT_WORDS = 6  # in a line of a model's results: a class, a box and a score
_OTHER_COCO_TASKS = re.compile("captions_|image_info_|stuff_|panoptic_")  # beside instances_*.json
_COCO_BOXES = "instances_"
_COCO_POSES = "person_keypoints_"


@dataclass(frozen=True)
class LabelFiles:
    """The label files of a layout's pictures. It is false if there are none."""

    per_picture: dict[str, Path] = field(default_factory=dict)  # by the picture's path
    orphans: list[Path] = field(default_factory=list)  # in the same folders, and named after no picture
    set_files: dict[Path, Format] = field(default_factory=dict)  # files that each label many pictures
    split: str | None = None  # the chosen one, if it is the set files that divide the set
    config: Path | None = None
    notes: list[str] = field(default_factory=list)  # what was guessed

    def __bool__(self) -> bool:
        return bool(self.per_picture or self.set_files)

    def paths(self, root: Path) -> list[Path]:
        """Every file that the labels of the set in `root` depend on, with its config file and lists of class names."""
        files = [*self.per_picture.values(), *self.set_files]
        configured_names = configured_names_file(self.config) if self.config else None
        nearby_names = [names_file_near(folder, root) for folder in sorted({path.parent for path in files})]
        return [*files, *filter(None, [self.config, configured_names, *nearby_names])]

    def with_poses(self) -> Self:
        """The same files, with COCO's file of keypoints in place of each file of instances that has one beside it."""
        return replace(self, set_files={poses_beside(path) or path: each for path, each in self.set_files.items()})


def poses_beside(path: Path) -> Path | None:
    """The person_keypoints_NAME.json beside COCO's instances_NAME.json, if `path` is such a file and has one."""
    if not path.name.startswith(_COCO_BOXES):
        return None
    poses = path.with_name(_COCO_POSES + path.name.removeprefix(_COCO_BOXES))
    return poses if poses.is_file() else None


def locate_labels(
    layout: Layout, labels: Path | None, purpose: Purpose, is_foreign: Callable[[Path], bool] = lambda _: False
) -> LabelFiles:
    """Find the label files of a layout's pictures: in the file, folder or archive `labels`, or else near them.

    If `labels` is given and has none for these pictures, that is an error. `is_foreign` tells the set files that
    lie there and are of other pictures.
    """
    config = labels if labels and has_config_suffix(labels) else layout.config
    given = unpacked(labels) if labels else None
    if given and given.is_dir():
        folders = [given, *(given / name for name in _LABEL_FOLDERS)]
        found = _per_picture_under(given, layout.pictures) or _set_files_in(folders, layout, purpose, is_foreign)
    elif given and given != config:
        found = _from_given_file(given, layout)
    else:
        found = (
            LabelFiles(set_files=_with_set_file_formats(list(layout.lists)))
            or _per_picture_nearby(layout.pictures)
            or _set_files_in(list(_set_file_folders(layout)), layout, purpose, is_foreign)
            or _per_picture_elsewhere(layout)
            or _set_files_in(_folders_named_like_labels(layout), layout, purpose, is_foreign)
        )
    if labels and not found:
        raise UserError(f"{labels} gives no labels for the images in {layout.root}. {FORMAT_HINT}")
    return replace(found, config=config)


def _from_given_file(path: Path, layout: Layout) -> LabelFiles:
    """The labels that one file given as labels= stands for."""
    require_file(path)
    label_format = format_of(path)
    if label_format and not label_format.per_picture:
        return LabelFiles(set_files={path: label_format})
    if path in layout.lists:  # it names the pictures, and their labels are beside them
        return _per_picture_nearby(layout.pictures)
    if is_list(path) and is_names_file(path):
        raise UserError(f"{path} holds class names, which are found beside the labels. Give the labels' folder.")
    if label_format and len(layout.pictures) == 1:
        return LabelFiles({layout.pictures[0]: path})
    if label_format:
        raise UserError(
            f"{path} labels one picture at most, as {label_format.name} files do. Give labels= their folder."
        )
    # No format knows the file. The likeliest one's reader can best say what is wrong with it.
    likely = [each for each in FORMATS if each.suffix == path.suffix.lower() and not each.per_picture]
    return LabelFiles(set_files={path: likely[0]} if likely else {})


def _per_picture_nearby(pictures: list[str]) -> LabelFiles:
    """Find each picture's own label file, beside it or in a folder of labels that mirrors the picture's."""
    return _per_picture_in(_label_folders, pictures)


def _per_picture_elsewhere(layout: Layout) -> LabelFiles:
    """Find the label files in folders of any name, such as annots/ beside photos/, by their names and content."""
    chosen = {}
    for folder, pictures in _by_folder(layout.pictures).items():
        places = [place for place in _other_folders(folder, layout.root) if _labels_pictures(place, pictures)]
        places = [place for place in places if _LIKE_A_LABEL_FOLDER.search(os.path.basename(place))] or places
        if len(places) > 1:
            raise UserError(f"{places[0]} and {places[1]} both have labels for {folder}. Choose one with labels=.")
        chosen[folder] = places
    places = [place for places in chosen.values() for place in places]
    if not places:
        return LabelFiles()
    note = f"The labels are taken from {places[0]}, whose files are named after the pictures. labels= gives others."
    return replace(_per_picture_in(chosen.__getitem__, layout.pictures), notes=[note])


def _other_folders(folder: str, root: Path) -> Iterator[str]:
    """The folders in a folder of pictures, and those whose path differs from its path in one name inside the set."""
    own = Path(os.path.abspath(folder))
    top = _enclosing_folders(Path(os.path.abspath(root)))[-1]
    yield from map(str, _subfolders(own))
    for replaced in own, *own.parents:
        if top not in replaced.parents:
            return
        for other in _subfolders(replaced.parent):
            if other != replaced and not split_named(other.name):
                yield str(other / own.relative_to(replaced))


def _subfolders(folder: Path) -> list[Path]:
    """The folders in a folder that are not hidden."""
    paths = [folder / name for name in _names_in(str(folder)) if not is_picture(name)]
    return list(filter(Path.is_dir, paths))


def _labels_pictures(place: str, pictures: list[str]) -> bool:
    """Whether a folder holds label files that are mostly for these pictures, and no pictures of its own."""
    if any(map(is_picture, _names_in(place))):
        return False
    found = _per_picture_in(lambda _: [place], pictures)
    sample = next((path for path in found.per_picture.values() if first_bytes(path).strip()), None)
    return sample is not None and len(found.per_picture) > len(found.orphans) and _holds_true_boxes(sample)


def _holds_true_boxes(path: Path) -> bool:
    """Whether a file that is named after a picture holds labels, and not a caption or a model's results."""
    if path.suffix.lower() != ".txt":
        return format_of(path) is not None
    first_line = first_bytes(path).strip().splitlines()[0]
    return bool(_NUMBERS.match(first_line)) and len(first_line.split()) != _RESULT_WORDS


def _by_folder(pictures: list[str]) -> dict[str, list[str]]:
    """Some pictures' paths, by their folders."""
    by_folder: dict[str, list[str]] = {}
    for picture in pictures:
        by_folder.setdefault(os.path.dirname(picture), []).append(picture)
    return by_folder


def _per_picture_in(places_for: Callable[[str], list[str]], pictures: list[str]) -> LabelFiles:
    """Find each picture's own label file, in the places for the picture's folder, of which the likeliest is first."""
    paired: dict[str, Path] = {}
    orphans: list[Path] = []
    for folder, its_pictures in _by_folder(pictures).items():
        by_stem = {
            _stem(name): Path(place, name)
            for place in reversed(places_for(folder))  # so that the likeliest folder's file wins
            for name in _preferred_last(_names_in(place))
        }
        for picture in its_pictures:
            name = os.path.basename(picture)
            # Some tools add their suffix to the picture's, as in a.jpg.txt.
            if path := by_stem.get(_stem(name)) or by_stem.get(normalized(name)):
                paired[picture] = path
        present = {key for name in _names_in(folder) if is_picture(name) for key in (_stem(name), normalized(name))}
        spare = {str(path): stem for stem, path in by_stem.items() if stem not in present}
        if spare:
            lacking = {os.path.basename(picture): picture for picture in its_pictures if picture not in paired}
            stems = {Path(folder, name): _stem(name) for name in _names_in(folder) if is_picture(name)}
            for file, image in pair_uploads(spare, stems, Path(folder)).items():
                del spare[file]
                if image.name in lacking:
                    paired[lacking[image.name]] = Path(file)
        orphans += map(Path, spare)
    return _without_other_files(paired, orphans)


def _label_folders(folder: str) -> list[str]:
    """Where the label files of a folder of pictures may be, the likeliest first: labels/val for images/val, say."""
    parts = Path(os.path.abspath(folder)).parts
    places = [index for index, part in enumerate(parts) if part.lower() in _PICTURE_FOLDERS]
    mirrors = []
    if places:
        last = places[-1]
        mirrors = [os.path.join(*parts[:last], name, *parts[last + 1 :]) for name in _LABEL_FOLDERS]
    return [folder, *mirrors, *(os.path.join(folder, name) for name in _LABEL_FOLDERS)]


def _per_picture_under(folder: Path, pictures: list[str]) -> LabelFiles:
    """Find each picture's own label file at any depth under a folder. Another split's files are not taken."""
    by_stem = {_stem(name): str(folder / name) for name in _preferred_last(find_files(str(folder), SUFFIXES))}
    files = list(by_stem.values())
    as_listed = {Path(path): path for path in pictures}
    pairs = pair_names(files, as_listed, folder, by_stem=True)
    own_pairs = {file: picture for file, picture in pairs.items() if not is_of_another_split(Path(file), picture)}
    if pairs and not own_pairs:
        file, picture = next(iter(pairs.items()))
        raise UserError(
            f"{picture.parent} has no labels in {folder}: those in {Path(file).parent} are another "
            "split's. Label these pictures, or give that split's."
        )
    used_folders = {os.path.dirname(file) for file in own_pairs}
    picture_folders = {os.path.dirname(path) for path in pictures}
    stems = {_stem(name) for each in picture_folders for name in _names_in(each) if is_picture(name)}
    present = PictureNames(stems)
    orphans = [
        Path(file)
        for file in files
        if os.path.dirname(file) in used_folders and _stem(os.path.basename(file)) not in present
    ]
    paired = {as_listed[picture]: Path(file) for file, picture in sorted(own_pairs.items())}
    return _without_other_files(paired, orphans)


def _without_other_files(paired: dict[str, Path], orphans: list[Path]) -> LabelFiles:
    """Label files by picture, and orphans, less the files that only look like labels by their names.

    Those are the JSON that cameras and photo services leave beside pictures, and lists of classes or of pictures.
    """
    first_json = next((path for path in paired.values() if path.suffix.lower() == ".json"), None)
    if first_json and not format_of(first_json):
        paired = {picture: path for picture, path in paired.items() if path.suffix.lower() != ".json"}
    suffixes = {path.suffix.lower() for path in paired.values()}
    orphans = [path for path in orphans if path.suffix.lower() in suffixes and path.name != CHECKED]
    return LabelFiles(paired, [path for path in orphans if not is_names_file(path) and not split_named(path.stem)])


def _set_file_folders(layout: Layout) -> Iterator[Path]:
    """Where a layout's set files may be: the pictures' folders and the set's own, and their folders of labels."""
    picture_folders = sorted({Path(os.path.dirname(path)) for path in layout.pictures})
    for folder in [*picture_folders, layout.root]:
        for place in _enclosing_folders(folder):
            yield place
            yield from (place / name for name in _LABEL_FOLDERS)


def _folders_named_like_labels(layout: Layout) -> list[Path]:
    """The folders at the top of a set that have a name such as annots/ or Labels/."""
    folders = [folder for place in _enclosing_folders(layout.root) for folder in _subfolders(place)]
    return [folder for folder in folders if _LIKE_A_LABEL_FOLDER.search(folder.name)]


def _enclosing_folders(folder: Path) -> list[Path]:
    """A folder and those above it, up to the set's own. One named `images` or after a split is part of a larger set."""
    folders = [folder]
    while (name := folders[-1].absolute().name).lower() in _PICTURE_FOLDERS or split_named(name):
        folders.append(folders[-1].absolute().parent)
    return folders


def _set_files_in(
    folders: list[Path], layout: Layout, purpose: Purpose, is_foreign: Callable[[Path], bool]
) -> LabelFiles:
    """Find the set file in each folder that is for the layout's split, or is named after no split.

    If the layout has no split and a folder has set files for several, those divide the set, and `purpose` chooses.
    """
    pictures_split = layout.split or first_split_named(reversed(layout.root.absolute().parts[-2:]))
    files_split = None
    set_files: dict[Path, Format] = {}
    for folder in dict.fromkeys(folder.resolve() for folder in folders):
        files = [folder / name for name in _names_in(str(folder)) if name.lower().endswith(SUFFIXES)]
        found = _with_set_file_formats([path for path in files if _may_hold_boxes(path)])
        found = {path: each for path, each in found.items() if not is_foreign(path)}
        split_of = {path: split_named(path.stem.split(".")[0]) for path in found}
        splits = set(filter(None, split_of.values()))
        if not pictures_split and len(splits) > 1:
            files_split = preferred_split(splits, purpose)
        if wanted := pictures_split or files_split:
            found = {path: each for path, each in found.items() if split_of[path] in (None, wanted)}
        # The file of keypoints has only the people, so any other comes first.
        found = {path: each for path, each in found.items() if not path.name.startswith(_COCO_POSES)} or found
        if len(found) > 1:
            both = " and ".join(path.name for path in list(found)[:2])
            raise UserError(f"{folder} has several files of labels, such as {both}. Choose one with labels=.")
        set_files |= found
    return LabelFiles(set_files=set_files, split=files_split)


def _with_set_file_formats(paths: list[Path]) -> dict[Path, Format]:
    """Those of some files that are set files, each with its format."""
    formats = {path: set_file_format_of(path) for path in paths}
    return {path: each for path, each in formats.items() if each}


def _may_hold_boxes(path: Path) -> bool:
    return path.is_file() and not _OTHER_COCO_TASKS.match(path.name)


def _stem(name: str) -> str:
    """A path without its suffix, in the spelling that paths are compared in."""
    return normalized(os.path.splitext(name)[0])


def _names_in(folder: str) -> list[str]:
    """The sorted names in a folder that are not hidden. A folder that is absent or closed to us has none."""
    folder = folder or "."
    if not os.path.isdir(folder) or not os.access(folder, os.R_OK):
        return []
    return sorted(name for name in os.listdir(folder) if name[0] != ".")


def _preferred_last(names: list[str]) -> list[str]:
    """The names that may be one picture's label file, with the preferred format last, to win in a dictionary."""
    return [name for suffix in PER_PICTURE_SUFFIXES for name in names if name.lower().endswith(suffix)]
