"""Frames from a source, through a detector and steps, to sinks."""

import cv2
import numpy as np
import pytest

from support.board import blank_frame, cats
from yolo2dpu.board import BoardError
from yolo2dpu.board.flow import Branch, Frame, ResumableSink, Sink, Unreadable, run_frames
from yolo2dpu.board.steps import ScoreThreshold


class OverlappingDetector:
    """Takes the next image before it gives a result, as the real one does. A score is the image's first byte, in %."""

    def stream(self, images):
        results = []
        for image in images:
            results.append(cats(image[0, 0, 0] / 100))
            if len(results) == 2:
                yield results.pop(0)
        yield from results


class Recorder(ResumableSink):
    """Lists all that it is told in `events`, and wants no more after `limit` of them."""

    def __init__(self, limit=np.inf):
        self.events = []
        self.limit = limit

    def write(self, frame, detections):
        self.events.append((frame.number, detections.scores.tolist()))

    def write_unreadable(self, unreadable):
        self.events.append(unreadable)

    def wants_more(self):
        return len(self.events) < self.limit

    def finish(self):
        self.events.append("finished")

    def close(self):
        self.events.append("closed")


def frames(*numbers):
    """Frames in each of which `OverlappingDetector` finds one box, whose score is the frame's number in %."""
    for number in numbers:
        frame = blank_frame(f"{number}.png", number)
        frame.image[:] = number
        yield frame


def branch(steps, *sinks):
    made = Branch(steps)
    for sink in sinks:
        made.add(sink)
    return made


def test_each_frame_reaches_the_sink_in_order_with_its_own_boxes():
    sink = Recorder()
    run_frames(frames(10, 20, 30), OverlappingDetector(), sink)
    assert sink.events == [(10, [0.1]), (20, [0.2]), (30, [0.3]), "finished"]


def test_an_unreadable_frame_reaches_the_sinks_but_no_step():
    seen = []

    def watch(frame, detections):
        seen.append(frame.number)
        return detections

    sink = Recorder()
    unreadable = Unreadable("bad.png", "bad.png is corrupt")
    run_frames([unreadable, *frames(10)], OverlappingDetector(), branch([watch], sink))
    assert sink.events == [unreadable, (10, [0.1]), "finished"]
    assert seen == [10]


def test_one_sink_can_end_the_run_and_the_others_still_get_its_last_frame():
    other = Recorder()
    run_frames(frames(10, 20, 30), OverlappingDetector(), branch([], Recorder(limit=1), other))
    assert other.events == [(10, [0.1]), "finished"]


def test_a_run_that_fails_is_not_finished():
    def failing_source():
        yield from frames(10, 20)
        raise BoardError("The camera stopped.")

    sink = Recorder()
    with pytest.raises(BoardError):
        run_frames(failing_source(), OverlappingDetector(), sink)
    assert sink.events == [(10, [0.1])]


def test_each_step_gets_the_result_of_the_one_before():
    def halve(frame, detections):
        return detections.replace(scores=detections.scores / 2)

    sink = Recorder()
    branch([halve, ScoreThreshold(0.3)], sink).write(blank_frame(), cats(0.8, 0.4))
    assert sink.events == [(0, [0.4])]


def test_the_steps_of_an_inner_branch_reach_only_its_own_sinks():
    inner = Recorder()
    outer = Recorder()
    branch([], branch([ScoreThreshold(0.5)], inner), outer).write(blank_frame(), cats(0.8, 0.4))
    assert inner.events == [(0, [0.8])]
    assert outer.events == [(0, [0.8, 0.4])]


def test_a_frame_is_skipped_only_if_every_sink_allows_that():
    class LacksB(Recorder):
        def can_skip(self, name, was_readable):
            return name != "b"

    both = branch([], Recorder(), LacksB())
    assert both.can_skip("a", was_readable=True)
    assert not both.can_skip("b", was_readable=True)


def test_every_sink_is_closed_though_one_fails_to_close():
    class Full(Recorder):
        def close(self):
            raise BoardError("The disk is full.")

    first = Recorder()
    last = Recorder()
    with pytest.raises(BoardError, match="full"):
        branch([], first, Full(), last).close()
    assert first.events == last.events == ["closed"]


def test_a_sink_gets_every_frame_again_unless_it_says_otherwise():
    assert not Sink().can_skip("a", was_readable=True)


def test_a_frame_in_yuyv_keeps_its_pixels_and_gives_bgr():
    white = np.tile(np.uint8([235, 128]), (4, 6, 1))
    frame = Frame("camera", 0, 0.0, white)
    assert frame.pixels is white
    assert frame.size == (6, 4)
    assert np.array_equal(frame.image, np.full((4, 6, 3), 255))


def test_a_frame_in_jpeg_keeps_its_bytes_and_gives_bgr():
    jpeg = cv2.imencode(".jpg", np.full((8, 16, 3), 90, np.uint8))[1].tobytes()
    frame = Frame("camera", 0, 0.0, jpeg)
    assert frame.jpeg == jpeg
    assert np.array_equal(frame.image, np.full((8, 16, 3), 90))
