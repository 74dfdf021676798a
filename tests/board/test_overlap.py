"""A source's frames through the real threads, with stages that only pass a number along."""

import itertools
import queue
import threading

import cv2
import numpy as np
import pytest

from support.board import cats
from support.sinks import Recorder
from yolo2dpu.board import BoardError
from yolo2dpu.board.device.supervisor import SLOTS
from yolo2dpu.board.flow import Frame, Source, Unreadable
from yolo2dpu.board.overlap import run_frames

PATIENCE = 30  # seconds, after which a thread that waits for another fails the test


class Stages:
    """Stands for `Inference`. A frame's one box has the frame's first byte for a score, in %."""

    def __init__(self):
        self.slots = SLOTS
        self.inputs = {}
        self.submitted = queue.Queue()

    def preprocess(self, pixels, slot):
        self.inputs[slot] = int(pixels[0, 0, 0])

    def submit(self, slot):
        self.submitted.put(slot)

    def wait(self):
        return self.submitted.get(timeout=PATIENCE), 0.0

    def decode(self, slot, size):
        return cats(self.inputs[slot] / 100)


class Listed(Source):
    """Gives the items of an iterable."""

    def __init__(self, items, is_live=False):
        super().__init__("the source")
        self.items = items
        self.is_live = is_live
        self.closed = threading.Event()

    def frames(self, done):
        return iter(self.items)

    def close(self):
        self.closed.set()


def frame(number, side=8):
    return Frame(f"{number}.png", number, number / 30, np.broadcast_to(np.uint8(number % 100), (side, side, 3)))


def jpeg_frame(number):
    return Frame("camera", number, number / 30, cv2.imencode(".jpg", frame(number).pixels)[1].tobytes())


def damaged_frame(number):
    return Frame("camera", number, number / 30, jpeg_frame(number).jpeg[:-30])


def events_of(source, stages=None, sink=None, **options):
    sink = sink or Recorder()
    run_frames(source, stages or Stages(), sink, **options)
    return sink.events


def test_each_frame_reaches_the_sink_in_order_with_its_own_boxes():
    events = events_of(Listed(map(frame, range(99))))
    assert events == [*((number, [number / 100]) for number in range(99)), "finished"]


def test_two_frames_are_preprocessed_at_once_and_the_quicker_does_not_overtake():
    second_is_done = threading.Event()

    class SlowFirst(Stages):
        def preprocess(self, pixels, slot):
            if pixels[0, 0, 0] == 10:
                assert second_is_done.wait(PATIENCE)
            super().preprocess(pixels, slot)
            second_is_done.set()

    assert events_of(Listed([frame(10), frame(20)]), SlowFirst()) == [(10, [0.1]), (20, [0.2]), "finished"]


def test_later_frames_reach_the_dpu_while_the_sink_has_the_first():
    submissions = threading.Semaphore(0)

    class Counted(Stages):
        def submit(self, slot):
            super().submit(slot)
            submissions.release()

    class Waiting(Recorder):
        def write(self, frame, detections):
            self.events.append([submissions.acquire(timeout=PATIENCE) for _ in range(SLOTS)])

    assert events_of(Listed(map(frame, range(9))), Counted(), Waiting(limit=1)) == [[True] * SLOTS, "finished"]


def test_a_huge_picture_is_done_before_the_next_is_read():
    sink = Recorder()

    def huge_frames():
        for number in range(3):
            sink.events.append("read")
            yield frame(number, side=4000)

    events = events_of(Listed(huge_frames()), sink=sink)
    assert events == ["read", (0, [0]), "read", (1, [0.01]), "read", (2, [0.02]), "finished"]


def test_an_unreadable_frame_keeps_its_place():
    unreadable = Unreadable("bad.png", "bad.png is corrupt")
    assert events_of(Listed([frame(10), unreadable, frame(20)])) == [(10, [0.1]), unreadable, (20, [0.2]), "finished"]


def test_a_sink_can_end_the_run():
    assert events_of(Listed(map(frame, itertools.count(10))), sink=Recorder(limit=1)) == [(10, [0.1]), "finished"]


def test_no_file_is_read_beyond_the_count():
    numbers = itertools.count(10)
    assert events_of(Listed(map(frame, numbers)), count=2) == [(10, [0.1]), (11, [0.11]), "finished"]
    assert next(numbers) == 12


def test_a_source_that_fails_loses_no_earlier_frame_and_the_run_is_not_finished():
    def failing():
        yield from (frame(10), frame(20))
        raise BoardError("The camera stopped.")

    sink = Recorder()
    with pytest.raises(BoardError, match="The camera stopped"):
        events_of(Listed(failing()), sink=sink)
    assert sink.events == [(10, [0.1]), (20, [0.2])]


def test_a_run_that_ends_wakes_a_source_that_waits_and_leaves_no_thread():
    def one_and_silence():
        yield frame(10)
        source.closed.wait(PATIENCE)

    before = set(threading.enumerate())
    source = Listed(one_and_silence(), is_live=True)
    assert events_of(source, count=1) == [(10, [0.1]), "finished"]
    assert set(threading.enumerate()) <= before


def test_a_cameras_damaged_frame_is_dropped_and_not_counted():
    source = Listed([jpeg_frame(10), damaged_frame(11), jpeg_frame(20), jpeg_frame(30)], is_live=True)
    assert events_of(source, count=2) == [(10, [0.1]), (20, [0.2]), "finished"]


def test_a_camera_that_gives_only_damaged_frames_is_an_error():
    with pytest.raises(BoardError, match=r"The last 100 frames of the source were damaged\. Check the camera"):
        events_of(Listed(map(damaged_frame, itertools.count()), is_live=True))
