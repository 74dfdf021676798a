"""A batch: the folder that one run of `draft` writes, with the record of what the model drew.

A picture's name is the one mark that survives every tool and every format of export. So the name of a batch's copy says
that it was drafted, in which batch, and at which place in the order.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, ValidationError

from yolo2dpu.board.sources.listing import natural_key
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json, write_json
from yolo2dpu.datasets.labels.pairing import file_name

DRAFTS = "drafts"  # the folder of batches in an output folder
RECORD = "drafts.json"
IMAGES = "images"
CVAT_ANNOTATIONS = "cvat/annotations.xml"
MARK_WORD = "-draft-"
_VERSION = 1
_MARK = re.compile(r"(\d{4,9})" + MARK_WORD + r"([0-9a-f]{8})-")
_LONGEST_STEM = 100  # bytes, which leaves room in a file's name for what the tools add


class Mark(NamedTuple):
    """What the name of a drafted picture says."""

    batch_id: str
    number: int  # from 1, the least certain first


def mark_of(path: str) -> Mark | None:
    """The mark in the name of a drafted picture or of its label file, whatever a tool has added around it."""
    match = _MARK.search(file_name(path))
    return Mark(match[2], int(match[1])) if match else None


class DraftedNames:
    """The names of all drafted pictures and of their label files, and the paths of some `origins`."""

    def __init__(self, origins: Iterable[str] = ()) -> None:
        self._origins = set(origins)

    def __contains__(self, name: object) -> bool:
        return name in self._origins or mark_of(str(name)) is not None


def without_mark(name: str) -> str:
    """A file's name or path as it was before the picture was drafted."""
    return _MARK.sub("", name)


def marked_stem(mark: Mark, count: int, stem: str) -> str:
    """The name, without a suffix, of the copy of a picture in a batch of `count`. Such names sort by their numbers."""
    digits = max(4, len(str(count)))
    plain = re.sub(r"[^\w-]", "_", without_mark(stem))
    short = plain.encode()[:_LONGEST_STEM].decode(errors="ignore")
    return f"{mark.number:0{digits}}{MARK_WORD}{mark.batch_id}-{short}"


class _Part(BaseModel):
    """A JSON object of the record."""

    model_config = ConfigDict(defer_build=True, frozen=True, allow_inf_nan=False)


class DraftBox(_Part):
    """One box that the model drew."""

    label: str
    score: float
    corners: tuple[float, float, float, float]  # left, top, right and bottom, in the upright picture's pixels


class Draft(_Part):
    """One drafted picture."""

    name: str  # of its copy in images/
    origin: str  # the picture or the video's frame that it is a copy of
    origin_sha256: str
    size: tuple[int, int]
    certainty: float
    boxes: list[DraftBox]


class Record(_Part):
    """The content of drafts.json."""

    id: str
    labelled_by: str  # says in words that the labels are a model's, and which
    model_digest: str  # of the model and its thresholds
    sets: list[str]  # the data= and images= that the batch was drafted for, relative to its folder
    score: float
    classes: list[str]
    drafts: list[Draft]  # the least certain first

    def write(self, folder: Path) -> None:
        """Write the record into a batch's folder."""
        write_json(folder / RECORD, {"version": _VERSION, **self.model_dump()})


class Batch(NamedTuple):
    """A batch's folder, and its record."""

    folder: Path
    record: Record

    @classmethod
    def read(cls, folder: Path) -> "Batch":
        """Read the record of the batch in a folder."""
        path = folder / RECORD
        try:
            return cls(folder, Record.model_validate(read_json(path, _VERSION)))
        except ValidationError:
            raise UserError(f"{path} is damaged. Restore it, or move {folder} away and draft again.") from None

    @property
    def drafts(self) -> dict[Mark, Draft]:
        """The drafted pictures by their marks."""
        return {Mark(self.record.id, number): draft for number, draft in enumerate(self.record.drafts, 1)}

    @property
    def pictures(self) -> list[str]:
        """The paths of the pictures' copies, but for any that the user has deleted."""
        paths = (self.folder / IMAGES / draft.name for draft in self.record.drafts)
        return [str(path) for path in paths if path.is_file()]

    def is_for(self, source: Path) -> bool:
        """Whether the batch was drafted for the set at `source`, or for a folder inside it."""
        drafted_for = [(self.folder / name).resolve() for name in self.record.sets]
        return any(path.is_relative_to(source.resolve()) for path in drafted_for)


def batches_in(folder: Path) -> list[Batch]:
    """The batches directly inside a folder, the oldest first. A folder that does not exist has none."""
    folders = [path.parent for path in folder.glob(f"[!.]*/{RECORD}")]
    return [Batch.read(each) for each in sorted(folders, key=lambda each: natural_key(each.name))]


def batches_for(source: Path, folder: Path | None) -> list[Batch]:
    """Those of the batches in a folder, if one is given, that were drafted for the set at `source`."""
    return [batch for batch in batches_in(folder) if batch.is_for(source)] if folder else []
