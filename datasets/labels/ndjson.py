"""Ultralytics' NDJSON: a line on the whole set, and then one for each picture, with its split and YOLO's rows.

Pictures are looked for on the disk. The addresses that the file gives for them are never opened.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import open_text
from yolo2dpu.datasets.labels.base import (
    MALFORMED,
    FileLabels,
    Format,
    KeypointLayout,
    PictureLabels,
    SetContext,
    stated_size,
)
from yolo2dpu.datasets.labels.pairing import file_name, pair_names
from yolo2dpu.datasets.labels.splits import are_disjoint, split_named
from yolo2dpu.datasets.labels.yolo import read_rows
from yolo2dpu.datasets.listing import list_pictures

SUFFIX = ".ndjson"


class _Record(NamedTuple):
    """One line of the file."""

    place: str  # for messages
    content: dict[str, Any]

    @property
    def split(self) -> str:
        """The split of a picture's record. One that names none is for training."""
        return split_named(str(self.content.get("split"))) or "train"

    @property
    def name(self) -> str:
        """The end of a picture's path as Ultralytics lays a set out, which tells two splits' 1.jpg apart."""
        if not isinstance(self.content.get("file"), str):
            raise self.malformed()
        return f"{self.content.get('split') or 'train'}/{self.content['file']}"

    def malformed(self) -> UserError:
        """The error for a line that cannot be understood."""
        return UserError(f"{self.place} is not as Ultralytics' NDJSON has it: {str(self.content)[:160]}. Correct it.")


def pictures_by_split(path: Path) -> dict[str, list[str]]:
    """For each split of a file, those of its pictures that are at hand: under its `path`, or else under its folder."""
    header, records = _header_and_pictures(path)
    split_of = {record.name: record.split for record in records}
    stated_folder = path.parent / str(header.content.get("path") or "")
    folder = stated_folder if stated_folder.is_dir() else path.parent
    as_listed = {Path(picture): picture for picture in list_pictures(folder, [])}
    splits: dict[str, list[str]] = {}
    for name, picture in sorted(pair_names(split_of, as_listed, path).items()):
        splits.setdefault(split_of[name], []).append(as_listed[picture])
    if not splits:
        raise UserError(
            f"{path} is Ultralytics' NDJSON, which holds labels alone, and none of its {len(split_of)} picture(s) is "
            f"in {folder}. They are not downloaded: put them there, under the names that it gives as `file`."
        )
    return splits


def read_ndjson(path: Path, context: SetContext) -> FileLabels:
    """Read the boxes, as fractions, of the wanted pictures of the context's split."""
    header, records = _header_and_pictures(path)
    try:
        names = {int(key): str(name).strip() for key, name in header.content.get("class_names", {}).items()}
        shape = header.content.get("kpt_shape")
        layout = KeypointLayout(*map(int, shape)) if shape else None
        if layout and layout.values_each not in (2, 3):
            raise ValueError("kpt_shape")
    except MALFORMED:
        raise header.malformed() from None
    pictures = []
    unwanted = []
    for record in records:
        if are_disjoint(record.split, context.split):
            continue
        if file_name(record.name) in context.wanted:
            pictures.append(_picture(record, names, layout, context))
        else:
            unwanted.append(record.name)
    return FileLabels(pictures, {key: names[key] for key in sorted(names)}, unwanted=unwanted)


def _picture(
    record: _Record, names: dict[int, str], layout: KeypointLayout | None, context: SetContext
) -> PictureLabels:
    """The labels in a picture's record. Its rows are under one key, which is named after the set's task."""
    from yolo2dpu.datasets.boxes import rename_classes

    try:
        rows: list[Any] = next(filter(None, (record.content.get("annotations") or {}).values()), [])
        lines = [(record.place, " ".join(map(str, row))) for row in rows]
        size = stated_size(record.content.get("width"), record.content.get("height"))
    except MALFORMED:
        raise record.malformed() from None
    (picture,) = read_rows(record.name, lines, layout, context.shape_kind).pictures
    numbers = list(map(int, picture.boxes.classes))
    if names and not names.keys() >= set(numbers):
        raise UserError(f"{record.place}: class {max(set(numbers) - names.keys())} is not in class_names. Add it.")
    rename_classes(picture.boxes, {str(number): names.get(number, f"class_{number}") for number in numbers})
    return replace(picture, size=size)


def _header_and_pictures(path: Path) -> tuple[_Record, Iterator[_Record]]:
    """A file's first record, which describes the set, and the others, which are read as they are asked for."""
    records = _records(path)
    header = next(records, None)
    if header is None or header.content.get("type") != "dataset":
        raise UserError(f'{path} is not Ultralytics\' NDJSON, whose first line has "type": "dataset". Export it again.')
    return header, records


def _records(path: Path) -> Iterator[_Record]:
    """Each line that is not blank. This does without json_stream.py, which is too slow to import on every run."""
    limits.enforce(path.stat().st_size, limits.COCO_JSON_BYTES, f"{path}, size in bytes", "Split the file.")
    number = 0
    with open_text(path) as file:
        try:
            while line := file.readline(limits.JSON_ITEM_BYTES + 1):
                number += 1
                limits.enforce(len(line), limits.JSON_ITEM_BYTES, f"{path}, bytes in line {number}", "Split it.")
                if line.strip():
                    yield _Record(f"{path}, line {number}", {**json.loads(line)})
        except (ValueError, TypeError, RecursionError):
            raise UserError(f"{path}, line {max(number, 1)} is not a JSON object. Export or copy it again.") from None


FORMAT = Format("Ultralytics NDJSON", read_ndjson, SUFFIX, r'\A\s*\{[^\n]*"type"\s*:\s*"dataset"')
