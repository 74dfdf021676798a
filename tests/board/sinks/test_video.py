import resource
from contextlib import closing
from pathlib import Path

import cv2
import pytest

from support.board import blank_frame, cats, with_boxes, write_clip
from yolo2dpu.board.flow import Frame
from yolo2dpu.board.sinks.video import VideoSink
from yolo2dpu.board.sources.video_reader import VideoReader


@pytest.mark.parametrize(("source", "rate"), [("clip.avi", 20), ("camera", 10)])
def test_the_video_has_every_frame_at_its_sources_rate(source, rate):
    write_clip("clip.avi", 1, rate=20)
    with closing(VideoSink("boxes.avi", source, with_boxes)) as sink:
        for number in range(3):
            sink.write(blank_frame(number=number), cats(0.5))
    written = VideoReader("boxes.avi")
    assert list(written.frame_numbers()) == [0, 1, 2]
    assert written.rate == rate


def test_a_run_that_writes_a_video_skips_no_frame():
    assert not VideoSink("boxes.avi", "camera", with_boxes).can_skip("a.png", was_readable=True)


@pytest.mark.parametrize("name", ["boxes.avi", "boxes.mp4", "boxes.webm"])
def test_a_video_that_has_no_room_is_an_error(board, name):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))  # enough for the tensors' shared memory

    write_clip("clip.avi", 2, (1280, 720))
    arguments = "detect", "clip.avi", "--video", name, "--json", "-", "--score", "0.99"
    said = board.run(*arguments, ok=False, preexec_fn=limit_file_size).stderr
    assert "disk is full" in said
    assert "frame(s) in" not in said
    assert not Path(name).exists()


@pytest.mark.parametrize(("rate", "written"), [(30, 30), (24, 30), (10, 30), (5, 15)])
def test_three_seconds_of_a_camera_play_for_no_longer_than_that(rate, written):
    sink = VideoSink("out.avi", "camera", with_boxes, is_live=True)
    for number in range(3 * rate):
        sink.write(Frame("camera", number, number / rate, blank_frame().image), cats())
    sink.close()
    assert cv2.VideoCapture("out.avi").get(cv2.CAP_PROP_FRAME_COUNT) == pytest.approx(written, abs=1)
