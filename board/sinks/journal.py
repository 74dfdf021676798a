"""Results as JSON lines, one per frame. The file is also the record from which a stopped run resumes."""

import fcntl
import json
import os
import time
from typing import Any, BinaryIO, Callable, Dict, Iterator, Optional, Sequence

from .. import limits
from ..errors import BoardError
from ..sources.listing import image_id_of

JOURNAL_VERSION = 1
_START = '{{"version": {}, "'.format(JOURNAL_VERSION).encode()
_SYNC_SECONDS = 2  # a power cut costs this much work, and the SD card is spared a write per frame


def as_line(run: str, record: Dict[str, Any]) -> str:
    return '{{"version": {}, {}\n'.format(JOURNAL_VERSION, json.dumps(dict(record, run=run), sort_keys=True)[1:])


def _is_torn(line: bytes) -> bool:
    """Whether it is the start of one of our records, and not a whole JSON text that lacks only its newline."""
    written = line.split(b"\0")[0]
    return not written.endswith(b"\n") and _START.startswith(written[: len(_START)]) and not _is_foreign_json(written)


def _is_foreign_json(text: bytes) -> bool:
    try:
        return "run" not in limits.parse_json(text, limits.JOURNAL_LINE_BYTES)
    except ValueError:
        return False


def _is_whole(line: bytes) -> bool:
    """Whether more of it can never have been meant: it ends, or is longer than any that we write."""
    return line.endswith(b"\n") or len(line) > limits.JOURNAL_LINE_BYTES


def _is_record(record: Any) -> bool:
    """Whether it has all that resuming and `as_coco` rely on."""
    try:
        return (
            {"version", "run"} <= record.keys()
            and b"\0" not in record["image"].encode("utf-8", "surrogateescape")
            and all(
                {"label", "score"} <= found.keys()
                and type(found["class_index"]) is int
                and len(found["box"]) == 4
                and all(type(side) in (int, float) for side in found["box"])
                for found in record.get("detections", [])
            )
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        return False


class Journal:
    """`run` names the model, thresholds and source, so that one file never mixes two runs.

    Records that are no longer `current` are dropped, to be done again. A camera's log has no such test:
    it only grows, whatever model wrote its earlier lines.
    """

    def __init__(self, path: str, run: str, current: Optional[Callable[[Dict[str, Any]], bool]]) -> None:
        self._path, self._run, self._one_run = path, run, current is not None
        os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
        self._file = self._locked(path)
        verdicts = {record["image"]: current(record) for record in self._records() if current}
        self.done = {name for name in verdicts if verdicts[name]}
        if len(self.done) < len(verdicts):
            partial = os.path.join(os.path.dirname(path), ".partial." + os.path.basename(path))
            fresh = self._locked(partial)
            fresh.truncate(0)
            fresh.writelines(as_line(run, record).encode() for record in self._records() if verdicts[record["image"]])
            self._file, old = fresh, self._file
            self._sync()
            os.replace(partial, path)
            old.close()
        self._synced = time.monotonic()

    def _locked(self, path: str) -> BinaryIO:
        file = open(path, "a+b")  # noqa: SIM115
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BoardError("Another run is writing {}. Stop it, or choose another file.".format(path)) from None
        return file

    def _sync(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())
        self._synced = time.monotonic()

    def _records(self) -> Iterator[Dict[str, Any]]:
        self._file.seek(0)
        whole = 0
        for line in iter(lambda: self._file.readline(limits.JOURNAL_LINE_BYTES + 1), b""):
            try:
                record = limits.parse_json(line, limits.JOURNAL_LINE_BYTES) if _is_whole(line) else {}
            except limits.PastLimit as limit:
                message = "{} has a line {}, so it is something else than results. Choose another file."
                raise BoardError(message.format(self._path, limit)) from None
            except ValueError:
                record = {}
            # A kill leaves half a line, and a power cut can leave zeros.
            if not record and _is_torn(line) and (whole or b"\0" not in line.rstrip(b"\0")):
                break
            if (
                not _is_record(record)
                or record.pop("version") != JOURNAL_VERSION
                or (self._one_run and record["run"] != self._run)
            ):
                message = (
                    "{} holds something else than this model's results on this source. Remove it, or choose another."
                )
                raise BoardError(message.format(self._path))
            whole += len(line)
            yield record
        self._file.seek(whole)
        self._file.truncate()

    def append(self, record: Dict[str, Any]) -> None:
        self._file.write(as_line(self._run, record).encode())
        self._file.flush()
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            self._sync()

    def as_coco(self, coco_ids: Sequence[int]) -> Iterator[str]:
        """COCO results, in parts. Names go beside the ids, so that `evaluate` can match any dataset's."""
        yield "["
        separator = "\n"
        for record in self._records():
            for found in record.get("detections", []):
                if not 0 <= found["class_index"] < len(coco_ids):
                    raise BoardError("{} has classes of another model. Remove it.".format(self._path))
                left, top, right, bottom = found["box"]
                result = {
                    "image_id": image_id_of(record["image"]),
                    "file_name": record["image"],
                    "category_id": coco_ids[found["class_index"]],
                    "category_name": found["label"],
                    "bbox": [left, top, round(right - left, 2), round(bottom - top, 2)],
                    "score": found["score"],
                }
                yield separator + json.dumps(result, sort_keys=True)
                separator = ",\n"
        yield "\n]\n"

    def close(self) -> None:
        self._sync()
        self._file.close()
