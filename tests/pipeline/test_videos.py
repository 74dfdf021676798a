"""A video with its boxes drawn on, from the workstation and from the board."""

import json
import shutil
from contextlib import closing
from itertools import islice
from pathlib import Path

import cv2
import pytest

import yolo2dpu
from support import command, run
from support.board import ON_THE_EMULATOR, PYTHON, records
from support.events import receiver
from yolo2dpu.board.sinks.video import VideoFile
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.demo.clip import frames


@pytest.fixture
def clip(demo):
    """Write clip.avi, of five of the demo's scenes at 7 frames a second."""
    writer = cv2.VideoWriter("clip.avi", cv2.VideoWriter_fourcc(*"MJPG"), 7, (256, 192))
    for photo in ImageSet.read(demo["out"] / "validation.json").photos[:5]:
        writer.write(photo.pixels())
    writer.release()


def annotate_on_board(demo, target, ok=True):
    arguments = [PYTHON, "-B", demo["out"] / "package/run.py", "detect", "clip.avi", "--video", target]
    return run(arguments, ok=ok, env=ON_THE_EMULATOR)


def rate_and_frames(path):
    capture = cv2.VideoCapture(path)
    return capture.get(cv2.CAP_PROP_FPS), sum(1 for _ in iter(capture.grab, False))


def box_counts(path):
    """Each frame's name and number of boxes, from JSON lines."""
    return [(line["image"], len(line["detections"])) for line in map(json.loads, Path(path).read_text().splitlines())]


def test_a_video_gets_the_same_boxes_here_and_on_the_board(demo, clip):
    shutil.copytree(demo["out"], "out")
    yolo2dpu.build("detect", images="clip.avi", **demo | {"out": "out"})
    for _ in range(2):  # a second run must not leave it empty
        annotate_on_board(demo, "shown.avi")
    assert rate_and_frames("out/detect/clip.avi.boxes.mp4") == (7, 5)
    assert rate_and_frames("shown.avi") == (7, 5)
    counts = box_counts("out/detect/clip.avi.boxes.jsonl")
    assert counts == box_counts("shown.jsonl")
    assert all(count for _, count in counts)


def test_the_board_does_not_write_over_the_video_that_it_reads(demo, clip):
    assert "being read" in annotate_on_board(demo, "clip.avi", ok=False).stderr
    assert rate_and_frames("clip.avi") == (7, 5)


def test_detect_counts_in_a_video_and_posts_its_events_without_showing_the_address(demo):
    shutil.copytree(demo["out"], "out")
    with closing(VideoFile("clip.avi", "")) as video:
        for picture in islice(frames(), 13, 31):  # in which a disc and a triangle cross the line
            video.write(picture)
    with receiver() as hook:
        webhook = f"webhook=http://me:secret-word@{hook.host}/secret-path"
        printed = run(command("yolo2dpu", "detect", "images=clip.avi", "lines=gate:0,0.5,1,0.5", webhook))
    assert "Line gate: 1 up (triangle 1), 1 down (disc 1)" in printed.stdout
    assert hook.taken == records("out/detect/clip.avi.events/events.jsonl")
    assert len(hook.taken) == 2
    status = run(command("yolo2dpu", "status")).stdout
    assert f"webhook=http://{hook.host}/***" in status
    assert "secret" not in printed.stdout + printed.stderr + status
    assert not any(b"secret" in path.read_bytes() for path in Path("out/detect").rglob("*") if path.is_file())
