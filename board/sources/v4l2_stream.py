"""Streaming from a camera through the driver's own buffers, which are mapped into memory."""

import ctypes
import errno
import mmap
import os
import select
import time
from fractions import Fraction
from typing import List, NamedTuple, Optional, Tuple, Union

import numpy as np

from . import v4l2
from .camera_formats import copy_picture
from .v4l2_device import Device, Layout

# The driver drops new frames while all its buffers are full, so there are enough to outlast a slow model's frame.
_BYTES_FOR_BUFFERS = 20 << 20
_FEWEST_BUFFERS = 4
_MOST_BUFFERS = 32
_SEQUENCE_MASK = 0xFFFFFFFF
_LONGEST_GAP = 1 << 31  # in frames. A longer one is a count that began again.

# `number` counts the camera's frames from the stream's first, and `time` is in seconds on the monotonic clock.
Captured = NamedTuple("Captured", [("number", int), ("time", float), ("picture", Union[np.ndarray, bytes])])


class Stream:
    """A camera that is capturing. No thread attends to it: frames gather in the driver until one is asked for.

    Every failure is an OSError, after which the stream is fit only to be closed.

    layout, interval: what the driver granted, of the format and the seconds between frames that were asked for.
    frame_count: how many frames the camera is known to have captured, whether they were taken, dropped or damaged.
    ends_damaged: whether frames have come since the last whole one, and were flagged as errors or cut short.
    """

    def __init__(self, path: str, layout: Layout, interval: Optional[Fraction]) -> None:
        self.frame_count = 0
        self.ends_damaged = False
        self._sequence = None  # type: Optional[int]
        self._memories = []  # type: List[mmap.mmap]
        self._started = time.monotonic()
        self._device = Device(path)
        try:
            self.layout = self._device.set_format(layout.fourcc, layout.size)
            if interval is not None:
                self._device.set_interval(interval)
            self.interval = self._device.interval()
            self._queue_new_buffers()
            self._device.request(v4l2.VIDIOC_STREAMON, ctypes.c_int(v4l2.BUF_TYPE_VIDEO_CAPTURE))
        except BaseException:
            self.close()
            raise
        self._records = [_buffer_record() for _ in self._memories]  # made once, and filled in by each dequeue
        self._poll = select.poll()
        self._poll.register(self._device.descriptor, select.POLLIN)

    def _queue_new_buffers(self) -> None:
        """Have the driver allocate its buffers, map each one, and give it to the driver to fill."""
        affordable = _BYTES_FOR_BUFFERS // max(self.layout.buffer_bytes, 1)
        count = min(max(affordable, _FEWEST_BUFFERS), _MOST_BUFFERS)
        granted = v4l2.RequestBuffers(count=count, type=v4l2.BUF_TYPE_VIDEO_CAPTURE, memory=v4l2.MEMORY_MMAP)
        self._device.request(v4l2.VIDIOC_REQBUFS, granted)
        if not granted.count:
            raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM))
        for index in range(granted.count):
            record = _buffer_record(index)
            self._device.request(v4l2.VIDIOC_QUERYBUF, record)
            self._memories.append(mmap.mmap(self._device.descriptor, record.length, offset=record.m.offset))
            self._device.request(v4l2.VIDIOC_QBUF, record)

    def close(self) -> None:
        """Stop the camera, and leave it free for other programs."""
        for memory in self._memories:
            memory.close()
        self._device.close()

    def take_newest(self) -> Optional[Captured]:
        """Copy out the newest whole frame that has gathered and drop the others, or return None if there is none.

        If every buffer is full then all are dropped, since the camera has gone on to frames that none of them holds.
        """
        filled = self._dequeue_filled()
        is_stale = len(filled) == len(self._memories)
        captured = None if is_stale else self._copy_newest(filled)
        self._requeue(filled)
        return captured

    def wait_for_next(self, seconds: float) -> Optional[Captured]:
        """Wait for a frame and copy it out, or return None if no whole one comes within `seconds`."""
        self._poll.poll(1000 * seconds)
        filled = self._dequeue_filled()
        captured = self._copy_newest(filled)
        self._requeue(filled)
        return captured

    def _dequeue_filled(self) -> List[Tuple[int, v4l2.Buffer]]:
        """Take every filled buffer from the driver, the oldest first, each with its frame's number."""
        filled = []
        for record in self._records:
            try:
                self._device.request(v4l2.VIDIOC_DQBUF, record)
            except BlockingIOError:
                break
            self._count_up_to(record.sequence)
            filled.append((self.frame_count - 1, record))
        return filled

    def _count_up_to(self, sequence: int) -> None:
        """Count a frame, and those before it that the driver numbered and dropped. Some drivers number none."""
        gap = 1 if self._sequence is None else (sequence - self._sequence) & _SEQUENCE_MASK
        self.frame_count += gap if 0 < gap < _LONGEST_GAP else 1
        self._sequence = sequence

    def _copy_newest(self, filled: List[Tuple[int, v4l2.Buffer]]) -> Optional[Captured]:
        """A copy of the last undamaged frame in some dequeued buffers, or None if they have none."""
        for number, record in reversed(filled):
            if not record.flags & v4l2.BUF_FLAG_ERROR:
                picture = copy_picture(self._memories[record.index], record.bytesused, self.layout)
                if picture is not None:
                    self.ends_damaged = False
                    return Captured(number, self._capture_time(record), picture)
            self.ends_damaged = True
        return None

    def _capture_time(self, record: v4l2.Buffer) -> float:
        """A frame's timestamp on the monotonic clock, or the present time if the driver's is not on that clock."""
        now = time.monotonic()
        stamp = record.timestamp
        seconds = float(stamp.tv_sec + stamp.tv_usec / 1e6)
        is_monotonic = record.flags & v4l2.BUF_FLAG_TIMESTAMP_MASK == v4l2.BUF_FLAG_TIMESTAMP_MONOTONIC
        # uvcvideo sets that flag even if it was loaded with another clock.
        return seconds if is_monotonic and self._started <= seconds <= now else now

    def _requeue(self, filled: List[Tuple[int, v4l2.Buffer]]) -> None:
        """Give dequeued buffers back to the driver to fill again."""
        for _, record in filled:
            self._device.request(v4l2.VIDIOC_QBUF, record)


def _buffer_record(index: int = 0) -> v4l2.Buffer:
    """A record that names one of the driver's mapped capture buffers."""
    return v4l2.Buffer(index=index, type=v4l2.BUF_TYPE_VIDEO_CAPTURE, memory=v4l2.MEMORY_MMAP)
