"""A video with its boxes drawn on, from the workstation and from the board."""

import json
import shutil
from pathlib import Path

import cv2
import pytest

import yolo2dpu
from support import run
from support.board import ON_THE_EMULATOR, PYTHON
from yolo2dpu.datasets.image_set import ImageSet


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
