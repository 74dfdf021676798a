"""Running a source's frames through the stages, which overlap on the board's two cores and its DPU.

    feeder thread     two threads             worker process     main thread
    takes a frame ──  decode, preprocess ───  copy, DPU, copy ── boxes, steps, sinks

A frame keeps one of `Inference`'s slots from the first stage until the sinks have its boxes. Its tiles go through
each stage together.
"""

import atexit
import queue
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from itertools import islice
from typing import Container, Generator, Iterator, NamedTuple, Optional, Tuple, Union

from .errors import BadImage, BoardError
from .flow import Frame, Sink, Source, Unreadable
from .inference import Inference
from .model.detections import Detections
from .pacing import PREPROCESSORS, Pacer, Timing
from .waiting import MonotonicEvent

_HELD_BYTES = 40 << 20  # of the pictures in flight. Beside more, there is no room to read another.
_MOST_DAMAGED = 100  # frames of a camera, one after another
_STOP_SECONDS = 5  # for a source to end the reading of a frame

Results = Generator[Union[Tuple[Frame, Detections], Unreadable], None, None]

# A frame in flight. `submitted` gives the seconds of its preprocessing and the time of its submission to the DPU.
_Job = NamedTuple("_Job", [("frame", Frame), ("slot", int), ("held_bytes", int), ("submitted", Future)])  # type: ignore[type-arg]


def run_frames(
    source: Source, inference: Inference, sink: Sink, done: Container[str] = (), count: Optional[int] = None
) -> None:
    """Detect in a source's frames, but for those named in `done`, and write the results to `sink` in their order.

    The run ends with the frames, after `count` of them, or when the sink wants no more.
    """
    with closing(detected_frames(source, inference, done, count)) as results:
        for result in results:
            if isinstance(result, Unreadable):
                sink.write_unreadable(result)
                continue
            sink.write(*result)
            if not sink.wants_more():
                break
    sink.finish()


def detected_frames(
    source: Source, inference: Inference, done: Container[str] = (), count: Optional[int] = None
) -> Results:
    """Yield up to `count` of a source's frames with their boxes, in order, but for those named in `done`.

    Close the generator to stop its threads and close the source. The caller's time on a frame counts in the pacing.
    """
    frames = source.frames(done)
    yielded = 0
    damaged = 0
    with closing(_Feeder(source, frames if source.is_live else islice(frames, count), inference)) as feeder:
        for item in feeder:
            if isinstance(item, Unreadable):
                yield item
                continue
            try:
                yield from _finish(item, feeder, inference)
            except _DamagedFrame:  # a camera loses part of a frame now and then, and the next is on its way
                damaged += 1
                if damaged == _MOST_DAMAGED:
                    message = "The last {} frames of {} were damaged. {}"
                    raise BoardError(message.format(damaged, source.name, source.damage_advice)) from None
                continue
            damaged = 0
            yielded += 1
            if yielded == count:
                break


class _DamagedFrame(Exception):
    """A camera's frame did not decode."""


def _finish(job: _Job, feeder: "_Feeder", inference: Inference) -> Iterator[Tuple[Frame, Detections]]:
    """Wait for a frame's outputs, yield the frame with its boxes, and then free its slot."""
    try:
        preprocessing_seconds, submitted = job.submitted.result()
    except BadImage:
        feeder.note_outputs()
        feeder.release(job, None)
        raise _DamagedFrame from None
    slot, dpu_seconds = inference.wait()
    received = feeder.note_outputs()
    detections = inference.decode(slot, job.frame.size)
    detections.seconds = job.frame.time
    yield job.frame, detections
    feeder.release(job, Timing(preprocessing_seconds, received - submitted, dpu_seconds, time.monotonic() - received))


class _Feeder:
    """Takes a source's frames on a thread of its own, and has each preprocessed and submitted to the DPU.

    Iterating over it gives, in the source's order, a `_Job` for each frame. A failure of the source is raised in turn.
    Files are read as soon as there is room. A camera's frames are taken when a `Pacer` says.
    """

    def __init__(self, source: Source, frames: Iterator[Union[Frame, Unreadable]], inference: Inference) -> None:
        self._source = source
        self._frames = frames
        self._inference = inference
        self._items = queue.Queue()  # type: queue.Queue[Union[_Job, Unreadable, BaseException, None]]
        self._preprocessors = ThreadPoolExecutor(PREPROCESSORS)
        self._last_submitted = None  # type: Optional[Future[Tuple[float, float]]]
        self._is_closed = False
        self._changed = MonotonicEvent()  # set when the next frame's turn may have moved
        self._fed = MonotonicEvent()  # set as the thread ends
        self._lock = threading.Lock()  # it guards the attributes below
        self._pacer = Pacer() if source.is_live else None
        self._free_slots = list(range(inference.slots))
        self._held_bytes = 0
        self._thread = threading.Thread(target=self._feed, daemon=True)
        self._thread.start()
        atexit.register(self.close)  # later, the thread would be frozen, perhaps with the source's lock held

    def __iter__(self) -> Iterator[Union[_Job, Unreadable]]:
        for item in iter(self._items.get, None):
            if isinstance(item, BaseException):
                raise item
            yield item

    def note_outputs(self) -> float:
        """Note that the oldest job has left the DPU, or will never reach it, and return the time."""
        now = time.monotonic()
        if self._pacer:
            with self._lock:
                self._pacer.note_outputs(now)
        return now

    def release(self, job: _Job, timing: Optional[Timing]) -> None:
        """Free the slot of a job that is done, which took `timing` if it had a picture."""
        with self._lock:
            self._free_slots.append(job.slot)
            self._held_bytes -= job.held_bytes
            if self._pacer and timing:
                self._pacer.note_timing(timing)
        self._changed.set()

    def close(self) -> None:
        """Stop taking frames, close the source, and wait for the threads."""
        if self._is_closed:
            return
        self._is_closed = True
        self._changed.set()
        atexit.unregister(self.close)
        self._source.close()
        if self._fed.wait(_STOP_SECONDS):
            self._thread.join()
        self._preprocessors.shutdown()

    def _feed(self) -> None:
        """Queue an item for each frame, and then None for the end, or else the failure."""
        try:
            while self._wait_for_turn() and self._take_frame():
                pass
        except BaseException as error:
            self._items.put(error)
        else:
            self._items.put(None)
        self._fed.set()

    def _wait_for_turn(self) -> bool:
        """Wait until the next frame is to be taken. Return False if the feeder is closed first."""
        while True:
            self._changed.clear()  # before the look, so that no change after it is missed
            if self._is_closed:
                return False
            with self._lock:
                seconds = self._seconds_to_turn()
            if seconds is not None and seconds <= 0:
                return True
            self._changed.wait(seconds)

    def _seconds_to_turn(self) -> Optional[float]:
        """How long to wait before taking a frame, or None if another must be done first."""
        if not self._free_slots or self._held_bytes > _HELD_BYTES:
            return None
        if self._pacer is None:
            return 0
        when = self._pacer.time_to_take()
        return None if when is None else when - time.monotonic()

    def _take_frame(self) -> bool:
        """Start the source's next frame on its way, unless the pacer drops it. Return False if there is none."""
        asked = time.monotonic()
        frame = next(self._frames, None)
        if frame is None:
            return False
        if isinstance(frame, Unreadable):
            self._items.put(frame)
            return True
        held_bytes = frame.decoded_bytes
        with self._lock:
            if self._pacer and not self._pacer.take(frame, asked, time.monotonic()):
                return True
            slot = self._free_slots.pop()
            self._held_bytes += held_bytes
        self._last_submitted = self._preprocessors.submit(self._submit, frame, slot, self._last_submitted)
        self._items.put(_Job(frame, slot, held_bytes, self._last_submitted))
        return True

    def _submit(
        self, frame: Frame, slot: int, previous: "Optional[Future[Tuple[float, float]]]"
    ) -> Tuple[float, float]:
        """Preprocess a frame, and submit it to the DPU once the `previous` frame has been submitted.

        Return how many seconds the preprocessing took, and the time of the submission.
        """
        started = time.monotonic()
        try:
            self._inference.preprocess(frame.pixels, slot)
            seconds = time.monotonic() - started
        finally:
            if previous:  # even after a failure, or the next frame could overtake that one
                wait([previous])
        submitted = time.monotonic()
        self._inference.submit(slot)
        return seconds, submitted
