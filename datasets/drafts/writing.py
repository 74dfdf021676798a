"""Writing a new batch. Nothing that is already in the folder of batches is ever written to."""

import hashlib
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.common.console import track_each
from yolo2dpu.datasets.boxes import labels_of
from yolo2dpu.datasets.drafts.batch import IMAGES, Batch, Draft, DraftBox, Mark, Record, marked_stem
from yolo2dpu.datasets.drafts.candidates import Candidate
from yolo2dpu.datasets.drafts.checked import CHECKED, TEMPLATE
from yolo2dpu.datasets.drafts.copies import save_copy
from yolo2dpu.datasets.drafts.instructions import write_instructions
from yolo2dpu.datasets.drafts.tool_files import write_cvat, write_label_studio


class Drafted(NamedTuple):
    """A picture with the boxes that a model drew on it."""

    picture: Candidate
    boxes: Detections
    certainty: float


class Drafter(NamedTuple):
    """What a batch records of the model that drew it."""

    name: str  # in words
    digest: str  # of the model and its thresholds
    score: float
    classes: Sequence[str]


def _next_batch_folder(folder: Path) -> Path:
    """The path of the next batch in a folder of batches: the number after the highest that is there."""
    numbers = [int(path.name) for path in folder.glob("*") if path.name.isdecimal()]
    return folder / str(max(numbers, default=0) + 1)


def write_batch(
    folder: Path, staging: Path, drafted: Sequence[Drafted], drafter: Drafter, sets: Sequence[Path]
) -> Batch:
    """Add a batch, with its pictures in the order given, to a folder of batches.

    It is put together in `staging`, so that it is whole or absent. `sets` are those whose training is to read it.
    """
    home = _next_batch_folder(folder)
    shutil.rmtree(staging, ignore_errors=True)  # what a killed run left
    identity = " ".join([drafter.digest, *(each.picture.origin_sha256 for each in drafted)])
    batch_id = hashlib.sha256(identity.encode()).hexdigest()[:8]
    (staging / IMAGES).mkdir(parents=True)
    drafts = []
    for number, (picture, boxes, certainty) in enumerate(track_each(drafted, "copying pictures"), 1):
        stem = marked_stem(Mark(batch_id, number), len(drafted), picture.photo.path.stem)
        size = picture.photo.header().upright
        draft = Draft(
            name=save_copy(picture.photo, staging / IMAGES, stem),
            origin=_printable(picture.origin),
            origin_sha256=picture.origin_sha256,
            size=size,
            certainty=round(certainty, 4),
            boxes=_draft_boxes(boxes, size),
        )
        drafts.append(draft)
    record = Record(
        id=batch_id,
        labelled_by=_printable(f"model-labelled by {drafter.name}"),
        model_digest=drafter.digest,
        sets=[os.path.relpath(path.resolve(), home.resolve()) for path in sets],
        score=drafter.score,
        classes=list(dict.fromkeys(map(_printable, drafter.classes))),
        drafts=drafts,
    )
    record.write(staging)
    write_cvat(record, staging)
    write_label_studio(record, staging, home.name)
    (staging / CHECKED).write_text(TEMPLATE)
    write_instructions(record, staging, home)
    folder.mkdir(exist_ok=True)
    shutil.move(staging, home)
    return Batch(home, record)


def _draft_boxes(boxes: Detections, size: tuple[int, int]) -> list[DraftBox]:
    """A picture's boxes, cut to the picture and rounded to tenths of a pixel, without any that has no area left."""
    corners = boxes.corners.astype(float).clip(0, np.tile(size, 2)).round(1).tolist()
    return [
        DraftBox(label=_printable(label), score=round(score, 4), corners=(left, top, right, bottom))
        for label, score, (left, top, right, bottom) in zip(
            labels_of(boxes), boxes.scores.tolist(), corners, strict=True
        )
        if left < right and top < bottom
    ]


def _printable(text: str) -> str:
    """Text that XML and UTF-8 can hold: control characters, and bytes that were not text, become U+FFFD."""
    return re.sub(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)
