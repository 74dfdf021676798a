"""The format of the JSON lines: one record for each frame."""

import json
from functools import partial
from typing import Any, BinaryIO, Dict, Iterator, Optional

from .. import limits
from ..errors import BoardError
from ..flow import Frame, Source, Unreadable
from ..model.detections import Detections

JOURNAL_VERSION = 1
_LINE_START = '{{"version": {}, "'.format(JOURNAL_VERSION).encode()  # of every line, whatever its record's keys

Record = Dict[str, Any]


def frame_record(frame: Frame, detections: Detections, source: Source) -> Record:
    """The record of a frame's name, size and boxes, with its file's stamp if the source has one."""
    width, height = frame.size
    return _stamped({"image": frame.name, "width": width, "height": height, "detections": detections.as_json()}, source)


def unreadable_record(unreadable: Unreadable, source: Source) -> Record:
    """The record of a frame's name and of why it has no picture, with its file's stamp if the source has one."""
    return _stamped({"image": unreadable.name, "error": unreadable.reason}, source)


def _stamped(record: Record, source: Source) -> Record:
    stamp = source.stamp(record["image"])
    return record if stamp is None else dict(record, file=stamp)


def as_line(run: str, record: Record) -> str:
    """A record as a line of JSON, with the identifier of its run. The version comes first, and the rest is sorted."""
    members = json.dumps(dict(record, run=run), sort_keys=True)[1:-1]
    return '{{"version": {}, {}}}\n'.format(JOURNAL_VERSION, members)


def read_records(file: BinaryIO, path: str, run: Optional[str] = None) -> Iterator[Record]:
    """Yield the records in a file without their versions, and leave the file's position after the last whole one.

    A torn last line is passed over. Any other line that is not a record, or is of another run than a given `run`, is
    a BoardError that names `path`.
    """
    file.seek(0)
    whole_bytes = 0
    for line in iter(partial(file.readline, limits.JOURNAL_LINE_BYTES + 1), b""):
        record = _parsed(line, path)
        if not record and _is_torn(line, follows_a_record=whole_bytes > 0):
            break
        is_ours = _is_record(record) and record["version"] == JOURNAL_VERSION
        if not is_ours or (run is not None and record["run"] != run):
            message = "{} holds something else than this model's results on this source. Remove it, or choose another."
            raise BoardError(message.format(path))
        del record["version"]
        whole_bytes += len(line)
        yield record
    file.seek(whole_bytes)


def _parsed(line: bytes, path: str) -> Any:
    """The JSON value of a line, or None if the line has no end or is not JSON. One past a limit is a BoardError."""
    if not line.endswith(b"\n") and len(line) <= limits.JOURNAL_LINE_BYTES:
        return None
    try:
        return limits.parse_json(line, limits.JOURNAL_LINE_BYTES)
    except limits.PastLimit as limit:
        message = "{} has a line {}, so it is something else than results. Choose another file."
        raise BoardError(message.format(path, limit)) from None
    except ValueError:
        return None


def _is_torn(line: bytes, follows_a_record: bool) -> bool:
    """Whether a line is the start of one of ours. A kill leaves half a line, and a power cut can add zeros."""
    written, _, after_a_zero = line.partition(b"\0")
    if after_a_zero.strip(b"\0") and not follows_a_record:  # as in any binary file
        return False
    starts_like_ours = _LINE_START.startswith(written[: len(_LINE_START)])
    return starts_like_ours and not written.endswith(b"\n") and not _is_foreign_json(written)


def _is_foreign_json(text: bytes) -> bool:
    """Whether a text is whole JSON that names no run, such as a file of the user's with no newline at its end."""
    try:
        return "run" not in limits.parse_json(text, limits.JOURNAL_LINE_BYTES)
    except ValueError:
        return False


def _is_record(value: Any) -> bool:
    """Whether a JSON value has all that resuming and the COCO results rely on. It may have more."""
    try:
        return (
            {"version", "run"} <= value.keys()
            and b"\0" not in value["image"].encode("utf-8", "surrogateescape")
            and all(_is_detection(found) for found in value.get("detections", []))
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        return False


def _is_detection(found: Any) -> bool:
    """Whether a JSON object has a label, a score, a class index, a box of four numbers, and any keypoints as triples.

    Other values may raise.
    """
    return (
        {"label", "score"} <= found.keys()
        and type(found["class_index"]) is int
        and len(found["box"]) == 4
        and all(type(side) in (int, float) for side in found["box"])
        and all(len(point) == 3 for point in found.get("keypoints", []))
    )
