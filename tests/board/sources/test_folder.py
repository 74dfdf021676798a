from pathlib import Path

import cv2
import numpy as np
import pytest

from yolo2dpu.board import BoardError
from yolo2dpu.board.flow import Unreadable
from yolo2dpu.board.sources.folder import FolderSource


def write_images(*names):
    for name in names:
        cv2.imwrite(name, np.zeros((8, 8, 3), np.uint8))


def test_numbered_files_are_taken_in_the_order_of_their_numbers():
    names = ["1.png", "2.png", "10.png", "a_9.png", "a_11.png"]
    write_images(*names)
    assert [frame.name for frame in FolderSource(".").frames(())] == names


def test_frames_keep_their_numbers_and_times_when_others_are_skipped():
    write_images("a.png", "b.png", "c.png", "d.png")
    source = FolderSource(".")
    done = {"a.png", "c.png"}
    assert [(frame.number, frame.time) for frame in source.frames(done)] == [(1, 0.1), (3, 0.3)]
    assert source.remaining(done) == 2


def test_an_unreadable_file_is_named_and_keeps_its_number():
    Path("a.png").write_text("no")
    write_images("b.png")
    first, second = FolderSource(".").frames(())
    assert isinstance(first, Unreadable)
    assert "a.png is corrupt" in first.reason
    assert second.number == 1


def test_no_drawing_is_taken_for_a_photograph():
    write_images("a.png", "a.png.boxes.jpg")
    assert [frame.name for frame in FolderSource(".").frames(())] == ["a.png"]


def test_a_folder_with_no_images_is_refused():
    with pytest.raises(BoardError, match="holds no images"):
        FolderSource(".")
