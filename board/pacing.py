"""When to take a camera's next frame, so that it reaches the DPU just as that falls free, and waits in no queue."""

import math
from collections import deque
from statistics import median
from typing import NamedTuple, Optional

from .flow import Frame

PREPROCESSORS = 2  # threads, one for each core

_WARM_UP_FRAMES = 3  # go one at a time, so that their times hold no wait for another frame
_REMEMBERED = 7  # frames, of whose times the median is taken
_JITTER_SECONDS = 0.004  # by which a prediction may be out. A frame is taken this early, lest the DPU idle.
_MOST_READING_SECONDS = 0.005  # any longer time is taken for a wait, which a slow camera causes each time
_OLDEST_SECONDS = 0.11  # of boxes, from their frame's arrival. Where fresh frames can meet it, stale ones are dropped.
# The most of the rate that is given up for that. A JPEG's decoding leaves it little time to wait, so it gets more.
_LOST_SHARE = 0.095
_LOST_SHARE_OF_JPEGS = 0.2

_Timing = NamedTuple("_Timing", [("preprocessing", float), ("round_trip", float), ("dpu", float), ("handling", float)])


class Timing(_Timing):
    """The seconds that one frame took.

    preprocessing: with any decoding.
    round_trip: from its submission until the main thread had its outputs.
    dpu: the part of that on the DPU.
    handling: the main thread's, for the boxes and the sinks.
    """

    __slots__ = ()


class Pacer:
    """Predicts, from the last frames' times, when the main thread will get each frame's outputs.

    All times are on one clock, which the caller reads. Call it from one thread at a time.
    """

    def __init__(self) -> None:
        self._timings = deque(maxlen=_REMEMBERED)  # type: deque[Timing]
        self._in_flight = deque()  # type: deque[float]  # when each frame was taken whose outputs are not back
        self._last_outputs = -math.inf
        self._transfer = math.inf  # the least that a round trip has added to the DPU's time
        self._least_age = math.inf  # the shortest time so far from taking a frame to the sinks' having its boxes
        self._preprocessing = 0.0
        self._dpu = 0.0
        self._handling = 0.0
        self._reading = _MOST_READING_SECONDS  # to get a frame from the driver
        self._delivery = math.inf  # the least time from a frame's stamp to its being taken
        self._period = math.inf  # the camera's
        self._last_seen = (-1, -math.inf)  # a frame's number and stamp
        self._taken_since_drop = 0

    def time_to_take(self) -> Optional[float]:
        """When the next frame should be taken, or None if not before another is done."""
        if len(self._timings) < _WARM_UP_FRAMES:
            return None if self._in_flight else -math.inf
        return self._earliest_outputs() - self._latency() - self._reading - _JITTER_SECONDS

    def take(self, frame: Frame, asked: float, now: float) -> bool:
        """Take the frame that the camera was asked for at `asked`, or return False if the next is worth the wait."""
        number = frame.number
        stamp = frame.time
        last_number, last_stamp = self._last_seen
        self._period = (stamp - last_stamp) / max(number - last_number, 1)
        self._last_seen = number, stamp
        self._reading = min(self._reading, now - asked)  # the least is that of a frame which was there already
        self._delivery = min(self._delivery, now - stamp)  # a driver may stamp a frame as its transfer begins
        lost_share = _LOST_SHARE if frame.jpeg is None else _LOST_SHARE_OF_JPEGS
        if len(self._timings) >= _WARM_UP_FRAMES and self._is_worth_dropping(stamp + self._delivery, now, lost_share):
            self._taken_since_drop = 0
            return False
        self._taken_since_drop += 1
        self._in_flight.append(now)
        return True

    def note_outputs(self, now: float) -> None:
        """Note that the main thread has the oldest frame's outputs, or knows that there will be none."""
        self._in_flight.popleft()
        self._last_outputs = now

    def note_timing(self, timing: Timing) -> None:
        """Learn from a frame that is done."""
        self._timings.append(timing)
        self._transfer = min(self._transfer, timing.round_trip - timing.dpu)
        self._least_age = min(self._least_age, timing.preprocessing + timing.round_trip + timing.handling)
        self._preprocessing = median(each.preprocessing for each in self._timings)
        self._dpu = median(each.dpu for each in self._timings)
        self._handling = median(each.handling for each in self._timings)

    def _latency(self) -> float:
        """The seconds from taking a frame to its outputs, if it waits nowhere."""
        return self._preprocessing + self._transfer + self._dpu

    def _interval(self) -> float:
        """The seconds that the slowest stage needs for each frame."""
        return max(self._preprocessing / PREPROCESSORS, self._dpu, self._handling)

    def _earliest_outputs(self) -> float:
        """The earliest time for one more frame's outputs, after those of the frames that are in flight."""
        interval = self._interval()
        earliest = self._last_outputs + interval
        for taken in self._in_flight:
            earliest = max(earliest, taken + self._latency()) + interval
        return earliest

    def _is_worth_dropping(self, arrival: float, now: float, lost_share: float) -> bool:
        """Whether to drop the frame that arrived at `arrival`, and wait for the next.

        That is so if its boxes would be too old, a fresh frame's would not, and the DPU idles for at most `lost_share`.
        A drop also gives cores that have fallen behind the time to catch up.
        """
        if self._least_age > _OLDEST_SECONDS or not self._taken_since_drop:
            return False
        outputs = max(self._earliest_outputs(), now + self._latency())
        age_after_reading = outputs + self._handling - arrival
        if age_after_reading < self._least_age + _JITTER_SECONDS:  # the next frame would fare no better
            return False
        age = self._reading + age_after_reading
        idle = arrival + self._period + self._latency() - outputs
        busy = self._taken_since_drop * max(self._interval(), self._period)
        return age > _OLDEST_SECONDS - _JITTER_SECONDS and idle <= lost_share * (busy + idle)
