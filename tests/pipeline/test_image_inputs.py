"""The pictures and videos of images=."""

import os

import cv2
import pytest

import yolo2dpu
from support.models import pictures
from yolo2dpu.board.sources.video_reader import VideoReader


@pytest.mark.parametrize("task", ["detect", "dump", "rehearse"])
def test_a_damaged_video_gets_one_warning(small, task, capsys):
    writer = cv2.VideoWriter("clip.avi", cv2.VideoWriter_fourcc(*"MJPG"), 7, (48, 36))
    for picture in pictures(16, (36, 48, 3)):
        writer.write(picture)
    writer.release()
    os.truncate("clip.avi", os.path.getsize("clip.avi") // 2)
    reader = VideoReader("clip.avi")
    list(reader.frame_numbers())
    yolo2dpu.build(task, **small, images="clip.avi")
    assert capsys.readouterr().err.count(reader.loss()) == 1
