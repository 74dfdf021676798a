"""Reading a set's label files: pairing them with the pictures, naming the classes, and noting what is amiss."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.common.console import track_each
from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets.boxes import NO_BOXES, as_manifest_rows, rename_classes, xywh_of
from yolo2dpu.datasets.labels.base import (
    BoxesBuilder,
    FileLabels,
    Format,
    PictureLabels,
    SetContext,
    ShapeKind,
    UnknownFormat,
)
from yolo2dpu.datasets.labels.class_matching import canonical
from yolo2dpu.datasets.labels.formats import FORMAT_HINT, format_of
from yolo2dpu.datasets.labels.layout import Layout
from yolo2dpu.datasets.labels.locating import LabelFiles
from yolo2dpu.datasets.labels.names import ClassList, ClassLists
from yolo2dpu.datasets.labels.pairing import file_name, means_another_picture, pair_names
from yolo2dpu.datasets.labels.splits import first_split_named
from yolo2dpu.datasets.labels.uploads import PictureNames

_MOST_SWAPPED = 0.2  # of the boxes. More than that, and the second corner is probably a size
_MOST_UNNAMED_CLASSES = 10_000
_MOST_EMPTY = 0.5  # of a set's pictures. More than that, and the labelling was probably cut short
_USUAL_EMPTY = 0.2  # of an export's pictures. More than that is worth a note
_SIGNS_OF_EXPORTS = "labelmap.txt", "notes.json"  # of CVAT's Pascal VOC and of Label Studio's YOLO
_BACKGROUND = PictureLabels("", NO_BOXES)


@dataclass(frozen=True)
class SetLabels:
    """The labels of a layout's pictures."""

    pictures: dict[str, PictureLabels]  # by path. Others are not labelled, and are not scored
    categories: dict[int | str, str]  # class names by id
    about: str  # the format, and where the names came from
    notes: list[str]  # what was left out or repaired
    presumed_empty: Sequence[str] = ()  # those of the pictures that have no boxes only for lack of labels
    comes_in_splits: bool = False

    def renamed(self, rename: Mapping[str, str]) -> "SetLabels":
        """These labels under the new class names that `rename` has for old ones. The boxes are changed in place."""
        new_names = _new_names(list(self.categories.values()), rename)
        for picture in self.pictures.values():
            rename_classes(picture.boxes, new_names)
        return replace(self, categories={key: new_names[name] for key, name in self.categories.items()})


def read_labels(
    layout: Layout,
    files: LabelFiles,
    model_classes: Sequence[str],
    rename: Mapping[str, str],
    shape_kind: ShapeKind | None = None,
    drafted: Container[str] = (),
) -> SetLabels:
    """Read the label files of a layout's pictures.

    `model_classes` name the class numbers of a set that has no list of its own. `rename` maps old names to new ones.
    `shape_kind` is what to read beside the boxes. No note names a picture or a label in `drafted` for lacking
    its partner.
    """
    wanted = PictureNames(map(file_name, layout.pictures))
    return _SetReader(layout, files, model_classes, wanted, shape_kind, drafted).read().renamed(rename)


def read_unpaired(
    root: Path, files: Mapping[Path, Format], wanted: Container[str], model_classes: Sequence[str]
) -> tuple[list[PictureLabels], list[str]]:
    """What some label files under `root` say of each picture, for a caller that pairs them itself, and notes.

    `wanted` has the file names of the pictures at hand.
    """
    return _SetReader(Layout(root, []), LabelFiles(), model_classes, wanted, None).read_unpaired(files)


class _SetReader:
    """Reads one set's label files, and gathers what can be checked only when all have been read."""

    def __init__(
        self,
        layout: Layout,
        files: LabelFiles,
        model_classes: Sequence[str],
        wanted: Container[str],
        shape_kind: ShapeKind | None,
        drafted: Container[str] = (),
    ) -> None:
        self._drafted = drafted
        self._layout = layout
        self._files = files
        self._class_lists = ClassLists(layout.root, files.config, model_classes)
        self._context = SetContext(wanted, self._class_lists.keypoint_layout, shape_kind, layout.split)
        self._format_names: list[str] = []
        self._categories: dict[int | str, str] = {}  # those that the files list
        # The files whose labels are class numbers. One that serves a.jpg and a.png is read, and listed, twice.
        self._numbered: list[tuple[Path, FileLabels]] = []
        self._left_out = Counter[str]()  # shapes that are not boxes, by kind
        self._swapped: list[str] = []  # where each box is whose corners were the wrong way round
        self._notes: list[str] = []

    def read(self) -> SetLabels:
        """Read and check every file, and pair the labels with the pictures."""
        pictures = self._read_set_files() if self._files.set_files else self._read_per_picture()
        listed_names = self._finish(list(pictures.values()))
        presumed_empty = self._probably_unopened(pictures)
        if not self._files.set_files:
            presumed_empty += [picture for picture in self._layout.pictures if picture not in pictures]
            pictures = {picture: pictures.get(picture, _BACKGROUND) for picture in self._layout.pictures}
        categories = with_ids(self._categories, listed_names, pictures)
        return SetLabels(pictures, categories, self._about(), self._notes, presumed_empty, self._comes_in_splits)

    def read_unpaired(self, files: Mapping[Path, Format]) -> tuple[list[PictureLabels], list[str]]:
        """Read and check some files, and return every picture that they list, with the notes."""
        pictures = [picture for path, each in files.items() for picture in self._read_file(path, each).pictures]
        self._finish(pictures)
        return pictures, self._notes

    def _finish(self, pictures: Sequence[PictureLabels]) -> list[str]:
        """Make the checks that need all the files, and name the class numbers. Returns all names of the lists used."""
        self._refuse_poses_as_polygons()
        listed_names = self._name_class_numbers()
        self._check_swapped_corners(sum(len(picture.boxes) for picture in pictures))
        for kind, count in self._left_out.items():
            self._notes.append(f"{count} shape(s) of the kind `{kind}` are no boxes, and are left out.")
        return listed_names

    @property
    def _comes_in_splits(self) -> bool:
        """Whether the pictures are one split of several, which shows that their labelling was finished."""
        layout = self._layout
        if layout.splits:
            return len(layout.splits) > 1
        return bool(self._files.split or first_split_named(layout.root.absolute().parts[-2:]))

    @property
    def _lists_unlabelled(self) -> bool:
        """Whether the labels are a tool's export that has an entry or a file for every picture, labelled or not."""
        if self._files.set_files:
            return any(each.lists_unlabelled for each in self._files.set_files.values())
        return bool(self._files.config) or any((self._layout.root / name).is_file() for name in _SIGNS_OF_EXPORTS)

    def _probably_unopened(self, pictures: dict[str, PictureLabels]) -> list[str]:
        """The empty pictures, if they are most of an export that lists unlabelled ones too. Else many get a note."""
        empty = [path for path, labels in pictures.items() if not labels.boxes and not labels.author]
        if self._comes_in_splits or len(empty) == len(pictures):
            return []
        if self._lists_unlabelled and len(empty) > _MOST_EMPTY * len(pictures):
            return empty
        if len(empty) > (_USUAL_EMPTY if self._lists_unlabelled else _MOST_EMPTY) * len(pictures):
            self._notes.append(
                f"{len(empty)} of {len(pictures)} pictures are labelled as empty, and count as background, such as "
                f"{empty[0]}. If they are only waiting to be labelled, label them or move them out of the set."
            )
        return []

    def _read_per_picture(self) -> dict[str, PictureLabels]:
        """The labels of those pictures that have a file of their own."""
        found = {}
        for picture, path in track_each(list(self._files.per_picture.items()), "reading labels"):
            label_format = format_of(path)
            if label_format is None:
                raise UserError(f"{path} is named after a picture, but holds no labels. {FORMAT_HINT}")
            in_file = self._read_file(path, label_format).pictures
            found[picture] = in_file[0] if in_file else _BACKGROUND
        unlabelled = [picture for picture in self._layout.pictures if picture not in found]
        self._check_orphans(list(map(str, self._files.orphans)), "label file(s)", len(found), unlabelled)
        return found

    def _read_set_files(self) -> dict[str, PictureLabels]:
        """The labels of those pictures that the set files list."""
        found: dict[str, PictureLabels] = {}
        orphans: list[str] = []
        as_listed = {Path(picture): picture for picture in self._layout.pictures}
        for path, label_format in self._files.set_files.items():
            set_file = self._read_file(path, label_format)
            by_name = {picture.name: picture for picture in set_file.pictures}
            if len(by_name) < len(set_file.pictures):
                ((repeated, _),) = Counter(picture.name for picture in set_file.pictures).most_common(1)
                raise UserError(f"{path} lists the image {repeated} twice. Merge the two.")
            pairs = pair_names(by_name, self._pictures_for(path, list(as_listed)), path)
            pairs = {name: image for name, image in pairs.items() if not means_another_picture(path, name, image)}
            found |= {as_listed[image]: by_name[name] for name, image in pairs.items()}
            orphans += [*set_file.unwanted, *(name for name in by_name if name not in pairs)]
        if not found:
            first = next(iter(self._files.set_files))
            raise UserError(f"{first} labels none of the images in {self._layout.root}. Give theirs with labels=.")
        # If it is the set files that divide the set, the other pictures are another split's.
        unlabelled = [] if self._files.split else [picture for picture in self._layout.pictures if picture not in found]
        unlabelled = [picture for picture in unlabelled if picture not in self._drafted]
        if unlabelled:
            self._notes.append(f"{lacking_labels(unlabelled)}, and are left out.")
        self._check_orphans(orphans, "listed image(s)", len(found), unlabelled)
        return dict(sorted(found.items()))

    def _pictures_for(self, set_file: Path, pictures: list[Path]) -> list[Path]:
        """The pictures that a set file may label. One of several has those under its folder, if there are any."""
        if len(self._files.set_files) == 1:
            return pictures
        folder = set_file.resolve().parent
        return [picture for picture in pictures if picture.resolve().parent.is_relative_to(folder)] or pictures

    def _read_file(self, path: Path, label_format: Format) -> FileLabels:
        """Read one file, put swapped corners right, and record what is needed for the checks of the whole set."""
        try:
            content = label_format.read(path, self._context)
        except UnknownFormat as error:
            raise UserError(f"{error} {FORMAT_HINT}") from None
        if label_format.name not in self._format_names:
            self._format_names.append(label_format.name)
        for key, name in content.categories.items():
            self._categories.setdefault(key, name)
        self._left_out.update(content.left_out)
        if label_format.numbered:
            self._numbered.append((path, content))
        for index, picture in enumerate(content.pictures):
            if picture.boxes and xywh_of(picture.boxes)[:, 2:].min() < 0:
                content.pictures[index] = replace(picture, boxes=self._with_ordered_corners(picture.boxes, path))
        return content

    def _with_ordered_corners(self, boxes: Detections, path: Path) -> Detections:
        """Swap the corners of the boxes of negative size, and record where in `path` each one is."""
        ordered = BoxesBuilder()
        for number, (label, left, top, width, height, ignored) in enumerate(as_manifest_rows(boxes), 1):
            if min(width, height) >= 0:
                ordered.add(label, left, top, width, height, ignored)
                continue
            xs = left, left + width
            ys = top, top + height
            ordered.add_around(label, xs, ys, ignored)
            axis = "x" if width < 0 else "y"
            low, high = xs if width < 0 else ys
            self._swapped.append(f"{path}, whose object {number} has {axis}min {low:g} above {axis}max {high:g}")
        return ordered.build()

    def _check_orphans(self, orphans: list[str], kind: str, paired: int, unlabelled: list[str]) -> None:
        """Note the labels, of this `kind`, that have no picture. Stop if they and the `unlabelled` are both most."""
        orphans = [name for name in orphans if name not in self._drafted]
        if not orphans:
            return
        spare = f"{len(orphans)} {kind} have no picture here, such as {orphans[0]}"
        if min(len(unlabelled), len(orphans)) > paired:
            lacking = lacking_labels(unlabelled)
            raise UserError(f"the labels seem to be of other pictures: {lacking}, and {spare}. Check labels=.")
        self._notes.append(f"{spare}.")

    def _refuse_poses_as_polygons(self) -> None:
        """Stop if most of the set's polygons, and more than two, look like poses."""
        polygons = sum(len(content.polygons_like_poses) for _, content in self._numbered)
        poses = [path for path, content in self._numbered for alike in content.polygons_like_poses if alike]
        if len(poses) > max(2, polygons / 2):
            raise UserError(
                f"{poses[0]} and others seem to be pose labels, each a box with keypoints, and not polygons. "
                "Put the set's kpt_shape, such as `kpt_shape: [17, 2]`, in its data.yaml."
            )

    def _check_swapped_corners(self, boxes: int) -> None:
        """Note that some of the set's `boxes` had their corners swapped, or stop if it is too many for a slip."""
        if not self._swapped:
            return
        count = len(self._swapped)
        example = self._swapped[0]
        if count > max(1, _MOST_SWAPPED * boxes):
            raise UserError(f"{count} boxes are inside out, as in {example}. If that is a size, add the corner to it.")
        self._notes.append(f"{count} box(es) had their corners swapped back, as in {example}.")

    def _name_class_numbers(self) -> list[str]:
        """Replace the class numbers of the numbered files by names, in place. Returns all names of the lists used."""
        pictures = (picture for _, content in self._numbered for picture in content.pictures)
        numbers = {int(label) for picture in pictures for label in picture.boxes.classes}
        count = min(max(numbers, default=0) + 1, _MOST_UNNAMED_CLASSES)
        unnamed = tuple(f"class_{number}" for number in range(count))
        used_lists = []
        for path, content in self._numbered:
            class_list = self._class_lists.for_file(path)
            if not class_list.names:
                class_list = ClassList(class_list.origin, unnamed)
            if class_list.names not in used_lists:
                used_lists.append(class_list.names)
            for picture in content.pictures:
                names = {label: _class_name(int(label), class_list, path, numbers) for label in picture.boxes.classes}
                rename_classes(picture.boxes, names)
        return [name for names in used_lists for name in names]

    def _about(self) -> str:
        """The labels' formats, set files and lists of names, in words."""
        about = " and ".join(self._format_names)
        if self._files.set_files:
            about += f" in {', '.join(map(str, list(self._files.set_files)[:3]))}"
        if self._numbered:
            about += f", with class names from {' and '.join(self._class_lists.origins[:3])}"
        return about


def lacking_labels(pictures: Sequence[str]) -> str:
    """The start of a sentence that counts some pictures without labels, and names one."""
    return f"{len(pictures)} picture(s) have no labels, such as {pictures[0]}"


def _class_name(number: int, class_list: ClassList, path: Path, numbers_in_set: set[int]) -> str:
    """The name of a class number of the label file `path`. A number past the list's end is an error."""
    origin, names = class_list
    if number < len(names):
        return names[number]
    if 0 not in numbers_in_set and max(numbers_in_set) == len(names):
        fix = (
            "No label has class 0, so they seem to count from 1. "
            "Take 1 off each, or put a spare name first in the list."
        )
    else:
        fix = "Put all of the set's names in a classes.txt beside its labels."
    raise UserError(f"{path}: class {number} is not among the {len(names)} names, from 0, of {origin}. {fix}")


def with_ids(
    categories: Mapping[int | str, str], names: Sequence[str], pictures: Mapping[str, PictureLabels]
) -> dict[int | str, str]:
    """Extend class names by id with those of `names`, and then of the pictures' boxes, that are new.

    A new one's id is its place, or if that is taken its name.
    """
    used_names = {name for picture in pictures.values() for name in picture.boxes.classes}
    extended = dict(categories)
    for name in dict.fromkeys([*names, *sorted(used_names)]):
        if name not in extended.values():
            place = len(extended)
            extended[name if place in extended else place] = name
    return extended


def _new_names(names: list[str], rename: Mapping[str, str]) -> dict[str, str]:
    """Map each class name to what rename= makes of it, or to itself.

    One split may lack some of the classes to rename, so it is an error only if it has none of them.
    """
    renamed = {canonical(old): new for old, new in rename.items()}
    if rename and not any(canonical(name) in renamed for name in names):
        raise UserError(f"rename=: the labels have no class {next(iter(rename))!r}. They have {', '.join(names[:12])}.")
    return {name: renamed.get(canonical(name), name) for name in names}
