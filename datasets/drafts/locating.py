"""Finding the batches among a set's pictures, and the exports that may correct them, beside the set's own labels."""

import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from yolo2dpu.board.sources.listing import find_files
from yolo2dpu.common import limits
from yolo2dpu.datasets.archives import is_archive
from yolo2dpu.datasets.drafts.batch import MARK_WORD, RECORD, Batch, Mark, mark_of, without_mark
from yolo2dpu.datasets.drafts.checked import CHECKED
from yolo2dpu.datasets.labels.formats import SUFFIXES
from yolo2dpu.datasets.labels.layout import Layout
from yolo2dpu.datasets.labels.locating import LabelFiles, locate_labels
from yolo2dpu.datasets.labels.pairing import file_name
from yolo2dpu.datasets.labels.splits import Purpose
from yolo2dpu.datasets.labels.uploads import PictureNames
from yolo2dpu.datasets.listing import is_picture

_DELIMITERS = re.compile(r'["<>=,;\t\r\n]')  # of a picture's path, in JSON, XML or CSV


@dataclass(frozen=True)
class TruthFiles(LabelFiles):
    """A set's own label files, with the batches of drafts among its pictures. It is false if it has neither."""

    batches: Sequence[Batch] = ()
    drafted: dict[Mark, str] = field(default_factory=dict)  # the path of each picture of the batches
    exports: Sequence[Path] = ()  # the label files and zips that name pictures of the batches

    def __bool__(self) -> bool:
        return self.has_own_labels or bool(self.batches)

    @property
    def has_own_labels(self) -> bool:
        """Whether any picture that is in no batch has labels."""
        return super().__bool__()

    def own_layout(self, layout: Layout) -> Layout:
        """A layout without the pictures of the batches."""
        return _without_batches(layout, self.batches)

    def checked_folders(self, root: Path) -> list[Path]:
        """Where a checked.txt may be for the own labels of the set in `root`."""
        return [root, *(path.parent for path in self.set_files)]

    def paths(self, root: Path) -> list[Path]:
        """Every file that the truth of the set in `root` depends on."""
        folders = [*self.checked_folders(root), *(batch.folder for batch in self.batches)]
        declarations = [folder / CHECKED for folder in folders if (folder / CHECKED).is_file()]
        records = [batch.folder / RECORD for batch in self.batches]
        return [*super().paths(root), *records, *self.exports, *declarations]


def with_batches(layout: Layout, batches: Sequence[Batch]) -> Layout:
    """A layout with the pictures of some batches added to its own."""
    drafted = [picture for batch in batches for picture in batch.pictures]
    return replace(layout, pictures=list(dict.fromkeys([*layout.pictures, *drafted])))


def locate_truth(layout: Layout, labels: Path | None, purpose: Purpose) -> TruthFiles:
    """Find a layout's label files as `locate_labels` does, and for its drafted pictures their batches and exports.

    `labels` may be an export of drafts alone. The set's own labels are then looked for in the usual places.
    """
    batches = _batches_around(layout.pictures)
    own_layout = _without_batches(layout, batches)
    is_foreign = partial(_is_of_other_drafts, own_layout.pictures)
    if not batches:
        return TruthFiles(**vars(locate_labels(layout, labels, purpose, is_foreign)))
    words = [f"{MARK_WORD}{batch.record.id}-" for batch in batches]
    exports = [path for path in _possible_exports(own_layout, batches) if _mentions(path, words)]
    given_exports = [path for path in _label_files_at(labels) if _mentions(path, words)] if labels else []
    exports = list(dict.fromkeys(path.resolve() for path in [*exports, *given_exports]))
    if given_exports and all(is_archive(path) or is_foreign(path) for path in given_exports):
        labels = None
    own = locate_labels(own_layout, labels, purpose, is_foreign) if own_layout.pictures else LabelFiles()
    ids = {batch.record.id for batch in batches}
    drafted = {mark: path for path in layout.pictures if (mark := mark_of(path)) and mark.batch_id in ids}
    return TruthFiles(**vars(own), batches=batches, drafted=drafted, exports=exports)


def batch_inputs(batches: Sequence[Batch]) -> list[Path]:
    """Every file in the folders of some batches that their checked labels may depend on."""
    return [path for batch in batches for path in [batch.folder / RECORD, *_label_files_at(batch.folder)]]


def original_names(pictures: Sequence[str]) -> list[str]:
    """The paths of some pictures, with each drafted one's replaced by that of the picture or frame it is a copy of."""
    origins = {mark: draft.origin for batch in _batches_around(pictures) for mark, draft in batch.drafts.items()}
    return [origins.get(mark, without_mark(path)) if (mark := mark_of(path)) else path for path in pictures]


def _batches_around(pictures: Sequence[str]) -> list[Batch]:
    """The batches whose folders hold any of these pictures, in the pictures' order."""
    folders = dict.fromkeys(os.path.dirname(path) for path in pictures if MARK_WORD in path and mark_of(path))
    batches = {}
    for folder in map(Path, folders):
        around = [*folder.parents, *folder.resolve().parents]  # as the user spells it, if that reaches far enough
        if home := next((each for each in around if (each / RECORD).is_file()), None):
            batch = Batch.read(home)
            batches[batch.record.id] = batch
    return list(batches.values())


def _without_batches(layout: Layout, batches: Sequence[Batch]) -> Layout:
    """A layout without the pictures that have the marks of these batches, wherever they lie."""
    if not batches:
        return layout
    ids = {batch.record.id for batch in batches}
    own = [path for path in layout.pictures if not (mark := mark_of(path)) or mark.batch_id not in ids]
    return replace(layout, pictures=own)


def _possible_exports(own_layout: Layout, batches: Sequence[Batch]) -> Iterator[Path]:
    """Yield the label files and zips in the batches' folders, and those in the set's that are not one picture's."""
    for batch in batches:
        yield from _label_files_at(batch.folder)
    is_folder = not own_layout.lists and any(Path(path).is_relative_to(own_layout.root) for path in own_layout.pictures)
    if is_folder and all(map(is_picture, own_layout.pictures)):  # around a list or a video, anything may lie
        stems = {os.path.splitext(os.path.basename(path))[0] for path in own_layout.pictures}
        yield from (path for path in _label_files_at(own_layout.root) if path.stem not in stems)


def _label_files_at(place: Path) -> list[Path]:
    """The files under a folder that may hold labels, by their suffixes, or else the file that `place` is."""
    if not place.is_dir():
        return [place] if place.is_file() else []
    paths = [place / name for name in find_files(str(place), (*SUFFIXES, ".zip"))]
    return [path for path in paths if path.name != RECORD]


def _is_of_other_drafts(pictures: Sequence[str], path: Path) -> bool:
    """Whether a label file names drafted pictures, and none of these. A whole project's export has both."""
    if not _mentions(path, [MARK_WORD]):
        return False
    names = PictureNames(map(file_name, pictures))
    words = {word for text in _names_and_texts(path) for word in _DELIMITERS.split(unquote(text))}
    named = [file_name(word) for word in words if is_picture(word) or MARK_WORD in word]
    marks = set(filter(None, map(mark_of, named)))
    return bool(marks) and marks.isdisjoint(map(mark_of, pictures)) and not any(name in names for name in named)


def _mentions(path: Path, words: Sequence[str]) -> bool:
    """Whether the name or the text of a file, or of any label file in a zip, has one of these words."""
    try:
        return any(word.encode() in text for text in _names_and_texts(path) for word in words)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        return True  # so that unpacking it says what is wrong


def _names_and_texts(path: Path) -> Iterator[bytes]:
    """Yield the name and then the start of a file, or of each label file in a zip."""
    if path.suffix.lower() != ".zip":
        yield os.fsencode(path.name)
        with path.open("rb") as file:
            yield file.read(limits.TEXT_BYTES)
        return
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.lower().endswith(SUFFIXES):
                yield os.fsencode(name)
                with archive.open(name) as member:
                    yield member.read(limits.TEXT_BYTES)
