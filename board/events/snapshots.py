"""JPEG files of the frames that have events, made on a thread of their own."""

import os
import threading
from collections import deque
from typing import Dict, NamedTuple, Optional, Sequence

import cv2
import numpy as np

from ..errors import BadImage
from ..files import remove_file, replace_file
from ..flow import Frame
from ..model.detections import Detection
from ..model.drawing import annotated, as_jpeg
from ..model.preprocessing import size_of
from ..waiting import Notifier
from .background import reason_of, say
from .event import Event
from .folder import SNAPSHOTS, Folder, IdRange, snapshot_name

MOST_SNAPSHOTS = 1000
SNAPSHOTS_BYTES = 64 << 20
SPARE_BYTES = 32 << 20  # of the card, which snapshots leave for the log and the system
QUEUED_BYTES = 16 << 20  # of the frames that wait for the encoder. One frame alone may have more.
LONGEST_SIDE = 1280
LIVE_BURST = 30  # snapshots in quick succession, after which a live source gets LIVE_RATE of them a second
LIVE_RATE = 1.0
_QUALITY = 80
_WAIT_SECONDS = 3  # for a snapshot that is asked for before it is written
_DRAIN_SECONDS = 10

# `pixel_bytes` is the size of the decoded frame, by which the time to encode it goes too.
_Job = NamedTuple("_Job", [("ids", IdRange), ("frame", Frame), ("pixel_bytes", int), ("events", Sequence[Event])])


class Snapshots:
    """The snapshots in a folder, of which the oldest are deleted to keep within the limits.

    `stored` has the ids of those that exist. `offer` and `take` are for one thread, and `read` for any.
    """

    def __init__(self, folder: Folder, stored: Sequence[IdRange], is_live: bool) -> None:
        self._folder = folder
        self._is_live = is_live
        self._allowance = float(LIVE_BURST)
        self._allowed_at = None  # type: Optional[float]
        self._has_warned = False
        self._has_failed = False
        self._thread = None  # type: Optional[threading.Thread]
        self._changed = Notifier()
        self._lock = threading.Lock()  # it guards the attributes below
        self._sizes = {ids: _size_or_zero(self._path(ids)) for ids in stored}  # type: Dict[IdRange, int]
        self._jobs = deque()  # type: deque[_Job]  # the first stays until its file is written
        self._is_closed = False

    def offer(self, frame: Frame, ids: IdRange, events: Sequence[Event]) -> bool:
        """Take a snapshot if the encoder is not behind, the card has room, and the rate allows it.

        Return whether the events may name it. After a snapshot that failed, they may not until one has been written.
        """
        with self._lock:
            queued_bytes = sum(job.pixel_bytes for job in self._jobs)
        if queued_bytes and queued_bytes + frame.decoded_bytes > QUEUED_BYTES:
            return False
        if not self._has_room() or not self._use_allowance(frame.time):
            return False
        is_likely = not self._has_failed
        self.take(frame, ids, events)
        return is_likely

    def take(self, frame: Frame, ids: IdRange, events: Sequence[Event]) -> None:
        """Have a snapshot made of a frame, with the boxes of its events."""
        job = _Job(ids, frame, frame.decoded_bytes, list(events))
        with self._lock:
            self._jobs.append(job)
        self._changed.notify_all()
        if self._thread is None:
            self._thread = threading.Thread(target=self._run, name="event snapshots", daemon=True)
            self._thread.start()

    def read(self, event_id: int) -> Optional[bytes]:
        """The JPEG of an event, after a short wait if it is still being made, or None if the event has none."""
        self._changed.wait_for(lambda: not self._is_queued(event_id), _WAIT_SECONDS)
        with self._lock:
            found = [(first, last) for first, last in self._sizes if first <= event_id <= last]
        if not found:
            return None
        try:
            with open(self._path(found[0]), "rb") as file:
                return file.read()
        except OSError:
            return None

    def drain(self) -> None:
        """Wait until the snapshots that events have named are written, or for _DRAIN_SECONDS."""
        self._changed.wait_for(lambda: not self._jobs, _DRAIN_SECONDS)

    def close(self) -> None:
        """Write the snapshots that are queued, and end the thread."""
        self.drain()
        with self._lock:
            self._is_closed = True
        self._changed.notify_all()

    def _path(self, ids: IdRange) -> str:
        return self._folder.join(snapshot_name(ids))

    def _is_queued(self, event_id: int) -> bool:
        """Whether an event's snapshot waits for the encoder, or is being made."""
        with self._lock:
            return any(job.ids[0] <= event_id <= job.ids[1] for job in self._jobs)

    def _has_room(self) -> bool:
        """Whether the card has SPARE_BYTES free. The first time that it has not, this warns."""
        try:
            status = os.statvfs(self._folder.path)
        except OSError:
            return False
        has_room = status.f_bavail * status.f_frsize >= SPARE_BYTES
        if not has_room:
            self._warn("the card has under {} MiB free".format(SPARE_BYTES >> 20))
        return has_room

    def _use_allowance(self, seconds: float) -> bool:
        """Whether a live source's token bucket has a snapshot left at a frame's time, which is then taken from it."""
        if not self._is_live:
            return True
        if self._allowed_at is not None:
            earned = max(seconds - self._allowed_at, 0) * LIVE_RATE
            self._allowance = min(self._allowance + earned, LIVE_BURST)
        self._allowed_at = seconds
        if self._allowance < 1:
            return False
        self._allowance -= 1
        return True

    def _warn(self, reason: str) -> None:
        """Say why events go without snapshots, once in a run."""
        if not self._has_warned:
            self._has_warned = True
            say("warning: events get no snapshots in {} for now ({}).".format(self._folder.join(SNAPSHOTS), reason))

    def _run(self) -> None:
        """Make each queued snapshot in turn, until closed."""
        while True:
            self._changed.wait_for(lambda: bool(self._jobs) or self._is_closed)
            if self._is_closed:
                return
            self._make(self._jobs[0])
            with self._lock:
                self._jobs.popleft()
            self._changed.notify_all()

    def _make(self, job: _Job) -> None:
        """Draw, encode and write a snapshot. A failure is a warning."""
        try:
            jpeg = as_jpeg(_marked(job.frame.image, job.events), _QUALITY)
            self._make_room(len(jpeg))
            if not os.path.isdir(self._folder.join(SNAPSHOTS)):
                os.mkdir(self._folder.join(SNAPSHOTS))
            replace_file(self._path(job.ids), [jpeg])
        except (OSError, MemoryError, BadImage, cv2.error) as error:
            self._has_failed = True
            self._warn(reason_of(error))
            return
        self._has_failed = False
        with self._lock:
            self._sizes[job.ids] = len(jpeg)

    def _make_room(self, size: int) -> None:
        """Delete the oldest snapshots, until one more of `size` bytes is within the limits."""
        sizes = self._sizes  # no other thread changes it
        while sizes and (len(sizes) >= MOST_SNAPSHOTS or sum(sizes.values()) + size > SNAPSHOTS_BYTES):
            oldest = min(sizes)
            remove_file(self._path(oldest))
            with self._lock:
                del sizes[oldest]


def _size_or_zero(path: str) -> int:
    """A file's size, or 0 if it is missing."""
    return os.path.getsize(path) if os.path.exists(path) else 0


def _marked(image: np.ndarray, events: Sequence[Event]) -> np.ndarray:
    """A copy of a BGR image, no larger than LONGEST_SIDE, with each event's object, its label and its track."""
    width, height = size_of(image)
    scale = min(LONGEST_SIDE / max(width, height), 1)
    if scale < 1:
        size = max(round(scale * width), 1), max(round(scale * height), 1)
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    objects = {}
    for event in events:
        found = Detection(event.label, 0, 1.0, tuple(scale * side for side in event.box))
        if event.in_frame:
            found = event.in_frame.zoomed(scale)[0]._replace(**found._asdict())
        found.track = event.track
        objects[event.track] = found
    return annotated(image, [objects[track] for track in sorted(objects)], with_scores=False)
