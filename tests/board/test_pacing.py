"""The pacer on a simulated clock, with a camera at 30 frames a second. Times are in milliseconds."""

import heapq
import math

import numpy as np
import pytest

from yolo2dpu.board.flow import Frame
from yolo2dpu.board.pacing import Pacer, Timing

PERIOD = 1000 / 30
COPY = 4  # into the DPU, and again out of it
FRAMES = 200
YUYV = np.zeros((2, 2, 2), np.uint8), 8  # a picture, and the time of its preprocessing
JPEG = b"", 46


def simulate(camera, dpu, handling=5, stamp_lead=0, period=PERIOD):
    """The rate and the oldest boxes of a paced run, once it has settled. Frames are stamped `stamp_lead` early."""
    picture, preprocessing = camera
    pacer = Pacer()
    events = []  # what the main thread will tell the pacer: when, and the timing or None for the outputs
    done = []  # when each frame arrived, and when its boxes were out
    dpu_free = 0
    main_free = 0
    number = -1
    now = 0
    asked = None
    while len(done) < FRAMES:
        now += 0.25
        while events and events[0][0] <= now:
            when, timing = heapq.heappop(events)
            if timing:
                pacer.note_timing(Timing(*(each / 1000 for each in timing)))
            else:
                pacer.note_outputs(when / 1000)
        due = pacer.time_to_take()
        if due is None or now / 1000 < due:
            continue
        asked = asked or now
        if math.floor(now / period) == number:
            continue
        number = math.floor(now / period)
        frame = Frame("camera", number, (number * period - stamp_lead) / 1000, picture)
        is_taken = pacer.take(frame, asked / 1000, now / 1000)
        asked = None
        if not is_taken:
            continue
        submitted = now + preprocessing
        dpu_free = max(dpu_free, submitted + COPY) + dpu
        outputs = max(dpu_free + COPY, main_free)
        main_free = outputs + handling
        heapq.heappush(events, (outputs, ()))
        heapq.heappush(events, (main_free, (preprocessing, outputs - submitted, dpu, handling)))
        done.append((number * period, main_free))
    settled = done[20:]
    rate = 1000 * (len(settled) - 1) / (settled[-1][1] - settled[0][1])
    return rate, max(out - arrival for arrival, out in settled)


@pytest.mark.parametrize(("camera", "share"), [(YUYV, 0.9), (JPEG, 0.795)])
@pytest.mark.parametrize("dpu", [10, 23, 34, 36, 42, 50, 58, 70, 80, 450])
def test_the_rate_is_most_of_the_dpus_or_the_cameras(camera, share, dpu):
    rate, _ = simulate(camera, dpu)
    assert rate >= share * min(30, 1000 / dpu)


@pytest.mark.parametrize("dpu", [10, 36, 58, 450])
def test_a_frame_waits_for_no_more_than_the_cameras_period(dpu):
    _, oldest = simulate(YUYV, dpu)
    assert oldest <= 8 + 2 * COPY + dpu + 5 + PERIOD + 5


def test_while_boxes_are_fresh_enough_the_dpu_never_idles():
    rate, _ = simulate(YUYV, 36)
    assert rate == pytest.approx(1000 / 36, rel=0.002)


@pytest.mark.parametrize("stamp_lead", [0, 30])
def test_a_stale_jpeg_is_dropped_for_the_next(stamp_lead):
    _, oldest = simulate(JPEG, 36, stamp_lead=stamp_lead)
    assert oldest <= 110


@pytest.mark.parametrize("camera", [YUYV, JPEG])
@pytest.mark.parametrize("camera_rate", [5, 7.5, 15])
def test_a_camera_that_is_slower_than_the_board_loses_no_frame(camera, camera_rate):
    rate, _ = simulate(camera, 48, period=1000 / camera_rate)
    assert rate == pytest.approx(camera_rate, rel=0.002)


def test_frames_do_not_queue_behind_a_slow_sink():
    rate, oldest = simulate(YUYV, 23, handling=150)
    assert rate == pytest.approx(1000 / 150, rel=0.01)
    assert oldest <= 8 + 2 * COPY + 23 + 150 + PERIOD + 5
