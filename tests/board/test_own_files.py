"""What run.py writes replaces nothing of the user's."""

import shutil
from pathlib import Path

import pytest

from yolo2dpu.board.own_files import free_name

USERS_TEXT = '[{"image_id": 1, "mine": true}]'


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("mine.json", ["detect", "a.png", "--coco", "mine.json"]),
        ("mine.avi", ["detect", "a.png", "--video", "mine.avi"]),
        ("mine.json", ["bench", "--frames", "1", "--json", "mine.json"]),
        ("a.png.boxes.jpg", ["detect", "a.png", "--out", "."]),
    ],
)
def test_a_result_is_replaced_only_until_the_user_changes_it(board, scenes, name, arguments):
    shutil.copy(scenes / "0000.png", "a.png")
    for _ in range(2):
        board.run(*arguments)
    Path(name).write_text(USERS_TEXT)
    assert f"{name} exists, and is not as" in board.run(*arguments, ok=False).stderr
    assert Path(name).read_text() == USERS_TEXT


def test_a_name_that_is_taken_gets_the_first_free_number():
    Path("report.json").touch()
    Path("report-2.json").touch()
    assert free_name("report.json") == "report-3.json"
