import time
from contextlib import closing

import cv2
import numpy as np
import pytest

from yolo2dpu.board import BoardError
from yolo2dpu.board.sources import camera as camera_module
from yolo2dpu.board.sources.camera import CameraSource


class FakeCamera:
    """Stands in for cv2.VideoCapture. Each picture is the number of frames that were taken before it."""

    taken = 0
    plugged_in = True
    decodes = True

    def isOpened(self):
        return True

    def set(self, name, value):
        pass

    def grab(self):
        time.sleep(0.001)
        self.taken += 1
        return self.plugged_in

    def retrieve(self):
        return self.decodes, np.array(self.taken - 1)

    def release(self):
        pass

    def wait_for(self, count):
        goal = self.taken + count
        while self.taken < goal:
            time.sleep(0.001)


@pytest.fixture
def camera(monkeypatch):
    fake = FakeCamera()
    monkeypatch.setattr(cv2, "VideoCapture", lambda _: fake)
    return fake


@pytest.fixture
def frames(camera):
    with closing(CameraSource("camera", 0, (640, 480)).frames(())) as frames:
        yield frames


def test_a_slow_reader_gets_the_newest_frame(camera, frames):
    first = next(frames)
    camera.wait_for(20)
    assert next(frames).pixels >= first.pixels + 20


def test_the_numbers_count_the_frames_that_were_dropped(camera, frames):
    next(frames)
    camera.wait_for(20)
    frame = next(frames)
    assert frame.number == frame.pixels


def test_the_time_is_that_of_the_capture_on_the_monotonic_clock(frames):
    next(frames)
    before = time.monotonic()
    frame = next(frames)
    assert before <= frame.time <= time.monotonic()


def test_a_camera_that_is_unplugged_is_named(camera, frames):
    next(frames)
    camera.plugged_in = False
    with pytest.raises(BoardError, match="camera stopped"):
        list(frames)


def test_a_camera_that_gives_no_frames_is_named(camera, frames, monkeypatch):
    monkeypatch.setattr(camera_module, "_FRAME_SECONDS", 0.2)
    camera.decodes = False
    with pytest.raises(BoardError, match="gives no frames"):
        next(frames)
