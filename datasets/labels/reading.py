"""Reading a set's label files, and telling what does not add up."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from yolo2dpu.common.console import track_each
from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets.labels.base import Box, Labelled, Sheet, between, canonical
from yolo2dpu.datasets.labels.formats import FORMAT_HINT, Format, format_of
from yolo2dpu.datasets.labels.layout import Layout
from yolo2dpu.datasets.labels.locating import LabelFiles
from yolo2dpu.datasets.labels.names import ClassLists
from yolo2dpu.datasets.labels.pairing import file_name, means_a_namesake, pair_names
from yolo2dpu.datasets.labels.yolo import read_yolo

_MOST_SWAPPED = 0.2  # of the boxes. More than that, and the second corner is probably a size


@dataclass(frozen=True)
class Truth:
    pictures: dict[str, Labelled]  # by path. Others are not labelled, and are not scored
    categories: dict[int | str, str]
    about: str  # the format, and where the names came from
    notes: list[str]


def read_labels(layout: Layout, files: LabelFiles, model_classes: Sequence[str], rename: Mapping[str, str]) -> Truth:
    reader = _Reader(layout, files, model_classes)
    pictures = reader.tables() if files.tables else reader.per_picture()
    return reader.finished(pictures, rename)


class _Reader:
    def __init__(self, layout: Layout, files: LabelFiles, model_classes: Sequence[str]) -> None:
        self._layout, self._files = layout, files
        self._lists = ClassLists(layout.root, files.config, model_classes)
        self._wanted = set(map(file_name, layout.pictures))
        self._formats: dict[str, None] = {}
        self._categories: dict[int | str, str] = {}
        self._numbered: dict[Path, Sheet] = {}
        self._left_out = Counter[str]()
        self._swapped: list[str] = []
        self._notes: list[str] = []

    def per_picture(self) -> dict[str, Labelled]:
        """A picture of nothing needs no file."""
        files, found = self._files, {}
        for picture, path in track_each(list(files.per_picture.items()), "reading labels"):
            if (kind := format_of(path)) is None:
                raise UserError(f"{path} is named after a picture, but holds no labels. {FORMAT_HINT}")
            found[picture] = (self._read(path, kind).pictures or [Labelled(path.name, [])])[0]
        bare = [picture for picture in self._layout.pictures if picture not in found]
        self._weigh(len(found), bare, list(map(str, files.orphans)), "label file(s)", "count as pictures of nothing")
        return {picture: found.get(picture, Labelled("", [])) for picture in self._layout.pictures}

    def tables(self) -> dict[str, Labelled]:
        found, absent = dict[str, Labelled](), list[str]()
        paths = {Path(picture): picture for picture in self._layout.pictures}
        for path, kind in self._files.tables.items():
            sheet = self._read(path, kind)
            by_name = {picture.name: picture for picture in sheet.pictures}
            if len(by_name) < len(sheet.pictures):
                name = Counter(picture.name for picture in sheet.pictures).most_common(1)[0][0]
                raise UserError(f"{path} lists the image {name} twice. Merge the two.")
            below = (
                [picture for picture in paths if picture.resolve().parent.is_relative_to(path.resolve().parent)]
                if len(self._files.tables) > 1
                else []
            )
            pairs = pair_names(by_name, below or paths, path)
            pairs = {name: picture for name, picture in pairs.items() if not means_a_namesake(path, name, picture)}
            found |= {paths[picture]: by_name[name] for name, picture in pairs.items()}
            absent += [*sheet.unwanted, *(name for name in by_name if name not in pairs)]
        if not found:
            first = next(iter(self._files.tables))
            raise UserError(f"{first} labels none of the images in {self._layout.root}. Check val= and labels=.")
        unlisted = [] if self._files.split else [picture for picture in self._layout.pictures if picture not in found]
        self._weigh(len(found), unlisted, absent, "listed image(s)", "are left out")
        return found

    def _weigh(self, paired: int, bare: list[str], orphans: list[str], what: str, fate: str) -> None:
        lacking = f"{len(bare)} picture(s) have no labels, such as {bare[0]}" if bare else ""
        spare = f"{len(orphans)} {what} have no picture here, such as {orphans[0]}" if orphans else ""
        if min(len(bare), len(orphans)) > paired:
            raise UserError(f"the labels seem to be of other pictures: {lacking}, and {spare}. Check val= and labels=.")
        self._notes += [f"{lacking}, and {fate}."] * bool(bare) + [f"{spare}."] * bool(orphans)

    def _read(self, path: Path, kind: Format) -> Sheet:
        if kind.module == "yolo":
            sheet = read_yolo(path, keypoint_values=self._lists.keypoint_values(path))
        else:
            sheet = kind.read(path, self._wanted)
        self._formats[kind.name] = None
        self._categories |= {key: name for key, name in sheet.categories.items() if key not in self._categories}
        self._left_out += sheet.left_out
        if kind.numbered:
            self._numbered[path] = sheet
        for picture in sheet.pictures:
            for index, box in enumerate(picture.boxes):
                if min(box.width, box.height) < 0:
                    xs, ys = (box.left, box.left + box.width), (box.top, box.top + box.height)
                    side, (low, high) = ("x", xs) if box.width < 0 else ("y", ys)
                    self._swapped.append(
                        f"{path}, whose object {index + 1} has {side}min {low:g} above {side}max {high:g}"
                    )
                    picture.boxes[index] = between(box.label, xs, ys, box.ignored)
        return sheet

    def _refuse_poses_as_polygons(self) -> None:
        verdicts = [(path, is_like) for path, sheet in self._numbered.items() for is_like in sheet.polygons_like_poses]
        like_poses = [path for path, is_like in verdicts if is_like]
        if len(like_poses) > max(2, len(verdicts) / 2):
            raise UserError(
                f"{like_poses[0]} and others seem to be pose labels, each a box with keypoints, and not polygons. "
                "Put the set's kpt_shape, such as `kpt_shape: [17, 2]`, in its data.yaml."
            )

    def _name_the_numbers(self) -> list[str]:
        """Returns the names in the lists."""
        numbers = {int(box.label) for sheet in self._numbered.values() for each in sheet.pictures for box in each.boxes}
        every: dict[tuple[str, ...], None] = {}
        for path, sheet in self._numbered.items():
            origin, names = self._lists.of(path)
            names = names or tuple(f"class_{number}" for number in range(min(max(numbers, default=0) + 1, 10_000)))
            every[names] = None
            for picture in sheet.pictures:
                picture.boxes[:] = [
                    box._replace(label=_name(box, names, path, origin, numbers)) for box in picture.boxes
                ]
        return [name for names in every for name in names]

    def finished(self, pictures: dict[str, Labelled], rename: Mapping[str, str]) -> Truth:
        self._refuse_poses_as_polygons()
        listed = self._name_the_numbers()
        seen = Counter(box.label for picture in pictures.values() for box in picture.boxes)
        if len(self._swapped) > max(1, _MOST_SWAPPED * seen.total()):
            raise UserError(
                f"{len(self._swapped)} boxes are inside out, as in {self._swapped[0]}. "
                "If that is a size, add the corner to it."
            )
        if self._swapped:
            self._notes.append(
                f"{len(self._swapped)} box(es) had their corners swapped back, as in {self._swapped[0]}."
            )
        self._notes += [
            f"{count} shape(s) of the kind `{kind}` are no boxes, and are left out."
            for kind, count in self._left_out.items()
        ]
        categories = dict(self._categories)
        for name in dict.fromkeys([*listed, *sorted(seen)]):
            if name not in categories.values():
                categories[len(categories) if len(categories) not in categories else name] = name
        spelt = {canonical(name) for name in categories.values()}
        for name in list(rename)[: spelt.isdisjoint(map(canonical, rename))]:  # one split may lack some of them
            raise UserError(
                f"rename=: the labels have no class {name!r}. They have {', '.join(list(categories.values())[:12])}."
            )
        new = {canonical(old): name for old, name in rename.items()}
        named = {name: new.get(canonical(name), name) for name in categories.values()}
        pictures = {
            path: replace(each, boxes=[box._replace(label=named[box.label]) for box in each.boxes])
            for path, each in pictures.items()
        }
        where = f" in {', '.join(map(str, list(self._files.tables)[:3]))}" if self._files.tables else ""
        origins = f", with class names from {' and '.join(self._lists.origins[:3])}" if self._numbered else ""
        return Truth(
            pictures,
            {key: named[name] for key, name in categories.items()},
            f"{' and '.join(self._formats)}{where}{origins}",
            self._notes,
        )


def _name(box: Box, names: Sequence[str], path: Path, origin: str, numbers: set[int]) -> str:
    if int(box.label) < len(names):
        return names[int(box.label)]
    from_one = 0 not in numbers and max(numbers) == len(names)
    fix = (
        "No label has class 0, so they seem to count from 1. Take 1 off each, or put a spare name first in the list."
        if from_one
        else "Put all of the set's names in a classes.txt beside its labels."
    )
    raise UserError(f"{path}: class {box.label} is not among the {len(names)} names, from 0, of {origin}. {fix}")
