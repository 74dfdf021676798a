"""A second run of `detect` does what the first has left, and nothing twice."""

import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from support.board import records, write_clip


@pytest.fixture
def mixed(scenes):
    """A folder with one good image and one corrupt file."""
    Path("mixed").mkdir()
    Path("mixed/bad.jpg").write_text("no")
    shutil.copy(scenes / "0000.png", "mixed")
    return Path("mixed")


def test_timeouts_and_a_kill_give_each_image_exactly_once(board, scenes):
    Path("many/é").mkdir(parents=True)
    for number in range(200):
        shutil.copy(scenes / f"{number % 50:04}.png", f"many/é/{number:03}.png")
    journal = Path("boxes.jsonl")
    arguments = "detect", "many", "--json", journal
    timeouts = {"STANDIN_FAULT_EVERY": "10"}
    with subprocess.Popen(board.command(*arguments), env=board.env | timeouts) as first:
        while not (journal.exists() and journal.read_text().count("\n") >= 70):
            assert first.poll() is None
            time.sleep(0.02)
        first.kill()
    with journal.open("ab") as file:
        file.write(b'{"version": 1, "detec\0\0\0')  # as a power cut leaves it

    said = board.run(*arguments, env=timeouts).stderr
    assert "Resuming after" in said
    assert int(re.search(r"(\d+) DPU restart", said)[1]) >= 5
    found = records(journal)
    assert [record["image"] for record in found] == [f"é/{number:03}.png" for number in range(200)]
    assert all(record["detections"] == found[number % 50]["detections"] for number, record in enumerate(found))


def test_a_run_with_another_threshold_is_refused_the_same_journal(board, mixed):
    board.run("detect", mixed, "--json", "boxes.jsonl")
    before = records("boxes.jsonl")
    assert "something else" in board.run("detect", mixed, "--json", "boxes.jsonl", "--score", "0.5", ok=False).stderr
    assert records("boxes.jsonl") == before


def test_a_corrupt_file_is_recorded_once_and_no_drawing_is_taken_for_input(board, mixed):
    for _ in range(2):
        board.run("detect", mixed, "--out", mixed / "boxes")
        assert sorted("error" in record for record in records(mixed / "boxes/results.jsonl")) == [False, True]


def test_only_a_file_that_has_changed_is_done_again(board, scenes, mixed):
    board.run("detect", mixed, "--out", "boxes")
    shutil.copy(scenes / "0001.png", mixed / "bad.jpg")
    assert "1 frame(s) in" in board.run("detect", mixed, "--out", "boxes").stderr
    assert [bool(record["detections"]) for record in records("boxes/results.jsonl")] == [True, True]


def test_a_video_goes_on_where_it_stopped(board):
    write_clip("clip.avi", 4)
    board.run("detect", "clip.avi", "--json", "boxes.jsonl", "--frames", 3)
    assert "1 frame(s) in" in board.run("detect", "clip.avi", "--json", "boxes.jsonl").stderr
    assert [record["image"] for record in records("boxes.jsonl")] == [f"clip.avi/{number:06}" for number in range(4)]


@pytest.mark.parametrize(
    "text", ['{"version": "2.1", "mine": true}', '{"version": 1, "mine": true}', '{"version": 1}\n']
)
def test_a_file_of_the_users_is_never_taken_for_a_journal(board, scenes, text):
    Path("mine.json").write_text(text)
    assert "something else" in board.run("detect", scenes / "0000.png", "--json", "mine.json", ok=False).stderr
    assert Path("mine.json").read_text() == text
