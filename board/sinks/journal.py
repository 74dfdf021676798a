"""The results as JSON lines in a file, which is also the journal from which a stopped run resumes."""

import fcntl
import os
import time
from typing import BinaryIO, Callable, Iterator

from ..errors import BoardError
from ..flow import Frame, ResumableSink, Source, Unreadable
from ..model.detections import Detections
from .records import Record, as_line, frame_record, read_records, unreadable_record

_SYNC_SECONDS = 2  # a power cut costs this much work, and the SD card is spared a write per frame


class Journal(ResumableSink):
    """Appends a record for each frame to a locked file. `done` names the frames that earlier runs have finished.

    `run` identifies the model, the thresholds and the source, so that one file never mixes two runs. An earlier record
    stays only if both the source and `sinks_can_skip`, which is the other sinks' `can_skip`, allow its frame to be
    skipped. A live source's file only grows, whatever model wrote its earlier lines.
    """

    def __init__(self, path: str, run: str, source: Source, sinks_can_skip: Callable[[str, bool], bool]) -> None:
        self._path = path
        self._run = run
        self._source = source
        os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
        self._file = _open_locked(path)
        self._synced = time.monotonic()

        is_done = {}
        for record in self._records():  # of a live source too, since reading checks each line
            if not source.is_live:
                name = record["image"]
                was_readable = "error" not in record
                is_done[name] = sinks_can_skip(name, was_readable) and source.can_skip(name, record.get("file"))
        self._file.truncate(self._file.tell())  # which drops a torn last line
        self.done = {name for name in is_done if is_done[name]}
        if len(self.done) < len(is_done):
            self._keep_only_done()

    def write(self, frame: Frame, detections: Detections) -> None:
        """Append the record of a frame's boxes."""
        self._append(frame_record(frame, detections, self._source))

    def write_unreadable(self, unreadable: Unreadable) -> None:
        """Append a record with `error` in place of the boxes."""
        self._append(unreadable_record(unreadable, self._source))

    def close(self) -> None:
        """Put every record on the card, and unlock the file."""
        self._sync()
        self._file.close()

    def _records(self) -> Iterator[Record]:
        """The file's records from its start. Unless the source is live, one of another run is a BoardError."""
        return read_records(self._file, self._path, None if self._source.is_live else self._run)

    def _keep_only_done(self) -> None:
        """Replace the file, in one step, by one with only the records of the frames in `done`."""
        folder, name = os.path.split(self._path)
        partial = os.path.join(folder, ".partial." + name)
        fresh = _open_locked(partial)
        fresh.truncate(0)
        for record in self._records():
            if record["image"] in self.done:
                fresh.write(as_line(self._run, record).encode())
        old = self._file
        self._file = fresh
        self._sync()
        os.replace(partial, self._path)
        old.close()

    def _append(self, record: Record) -> None:
        """Write a record's line where a kill cannot lose it, and sync the file if that is due."""
        self._file.write(as_line(self._run, record).encode())
        self._file.flush()
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            self._sync()

    def _sync(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())
        self._synced = time.monotonic()


def _open_locked(path: str) -> BinaryIO:
    """Open a file to read and append, with a lock that keeps other runs out until the file is closed."""
    file = open(path, "a+b")  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise BoardError("Another run is writing {}. Stop it, or choose another file.".format(path)) from None
    return file
