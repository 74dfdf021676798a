"""Videos are read whole and in order, and each frame has its own number and time."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import cv2
import pytest

import yolo2dpu
from support import ROOT, run
from support.board import PYTHON, write_clip
from yolo2dpu import UserError
from yolo2dpu.board.sources.video import VideoSource
from yolo2dpu.board.sources.video_reader import VideoReader

CONTAINERS = "clip.avi", "clip.mkv", "clip.mov"
CUT_SHORT = "of its 20 frames could be read"


def spoil_frame(clip, number):
    parts = clip.read_bytes().split(b"\xff\xd8\xff")
    end = parts[number + 1].index(b"\xff\xd9")
    parts[number + 1] = bytes(end) + parts[number + 1][end:]
    clip.write_bytes(b"\xff\xd8\xff".join(parts))


@pytest.fixture(params=["clip.avi", "clip.mkv"])
def half_a_clip(request):
    clip = write_clip(request.param, 20)
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    return request.param


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_whole_video_loses_no_frame(name):
    reader = VideoReader(str(write_clip(name)))
    assert list(reader.frame_numbers()) == list(range(30))
    assert reader.loss() is None


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_damaged_frame_leaves_a_gap_in_the_numbers_and_the_times(name, capsys):
    spoil_frame(write_clip(name, rate=20), 12)
    frames = list(VideoSource(name).frames(()))
    numbers = [number for number in range(30) if number != 12]
    assert [frame.number for frame in frames] == numbers
    assert [frame.time for frame in frames] == pytest.approx([number / 20 for number in numbers])
    assert f"{name} is damaged or cut short: 29 of its 30 frames" in capsys.readouterr().err


def test_frames_keep_their_numbers_and_times_when_others_are_skipped():
    write_clip("clip.avi", 3, rate=20)
    (frame,) = VideoSource("clip.avi").frames({"clip.avi/000000", "clip.avi/000001"})
    assert frame.name == "clip.avi/000002"
    assert frame.number == 2
    assert frame.time == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("milliseconds", "times"),
    [([0, 50, 400], [0, 0.05, 0.4]), ([50, 100, 150], [0, 0.05, 0.1]), ([0, 0, 0], [0, 0.05, 0.1])],
    ids=["a varying rate", "timestamps of the frames' ends", "no timestamps"],
)
def test_times_follow_the_timestamps_where_there_are_any(monkeypatch, milliseconds, times):
    properties = {cv2.CAP_PROP_FPS: 20}
    upcoming = list(milliseconds)

    def grab():
        if not upcoming:
            return False
        properties[cv2.CAP_PROP_POS_MSEC] = upcoming.pop(0)
        return True

    capture = SimpleNamespace(grab=grab, get=lambda name: properties.get(name, 0))
    monkeypatch.setattr(cv2, "VideoCapture", lambda _: capture)
    reader = VideoReader("clip.mkv")
    assert [reader.time for _ in reader.frame_numbers()] == pytest.approx(times)


def test_the_boards_opencv_gives_the_same_times():
    write_clip("clip.avi", 3, rate=20)
    program = """
import sys
sys.path.insert(0, sys.argv[1])
from board.sources.video import VideoSource
print([frame.time for frame in VideoSource("clip.avi").frames(())])
"""
    assert json.loads(run([PYTHON, "-B", "-c", program, ROOT]).stdout) == pytest.approx([0, 0.05, 0.1])


def test_the_board_warns_of_a_video_that_is_cut_short(half_a_clip, board):
    assert CUT_SHORT in board.run("detect", half_a_clip, "--json", "-").stderr


def test_calibration_warns_of_a_video_that_is_cut_short(half_a_clip, capfd):
    yolo2dpu.build("dataset", calib=half_a_clip, calib_count=4)
    assert CUT_SHORT in capfd.readouterr().err


def test_the_workstations_detect_warns_once_of_a_video_that_is_cut_short(half_a_clip, demo, capfd):
    shutil.copytree(demo["out"], "out")
    yolo2dpu.build("detect", images=half_a_clip)
    printed = capfd.readouterr()
    assert printed.err.count(CUT_SHORT) == 1
    assert "every frame" not in printed.out


def test_a_video_of_huge_frames_is_refused_before_any_work():
    write_clip("big.avi", 1, (8192, 3072))
    with pytest.raises(UserError, match="8192x3072"):
        yolo2dpu.build("detect", images="big.avi")
    assert not Path("out").exists()
