"""What run.py reads is read whole and in order, and what it writes replaces nothing of the user's."""

import json
import resource
import shutil
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path

import cv2
import numpy as np
import pytest

import yolo2dpu
from support import run
from support.board import stand_in_board
from yolo2dpu import UserError
from yolo2dpu.board.commands import boot
from yolo2dpu.board.sinks.journal import Journal, as_line
from yolo2dpu.board.sources.video_reader import VideoReader


@pytest.fixture(scope="module")
def board(demo, tmp_path_factory):
    with stand_in_board(demo["out"], tmp_path_factory.mktemp("board")) as board:
        board.scene = demo["out"] / "validation/0000.png"
        board.run = lambda *arguments, **options: run(board.command(*arguments), env=board.env, **options)
        yield board


def write_clip(name, count=30, size=(96, 64)):
    writer = cv2.VideoWriter(name, cv2.VideoWriter_fourcc(*"MJPG"), 10, size)
    for _ in range(count):
        writer.write(np.random.default_rng(0).integers(0, 255, (size[1], size[0], 3), np.uint8))
    writer.release()
    return Path(name)


def spoil_frame(clip, number):
    parts = clip.read_bytes().split(b"\xff\xd8\xff")
    end = parts[number + 1].index(b"\xff\xd9")
    parts[number + 1] = bytes(end) + parts[number + 1][end:]
    clip.write_bytes(b"\xff\xd8\xff".join(parts))


def cut_in_half(clip):
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])


@pytest.mark.parametrize("name", ["clip.avi", "clip.mkv", "clip.mov"])
def test_reading_goes_on_past_a_damaged_frame(name):
    whole = VideoReader(str(write_clip(name)))
    assert list(whole.frame_numbers()) == list(range(30)) and whole.loss() is None
    spoil_frame(Path(name), 12)
    damaged = VideoReader(name)
    assert list(damaged.frame_numbers()) == [number for number in range(30) if number != 12]
    assert f"{name} is damaged or cut short: 29 of its 30 frames" in damaged.loss()


@pytest.mark.parametrize("name", ["clip.avi", "clip.mkv"])
def test_a_video_that_is_cut_short_is_named_by_every_reader(name, board, demo, capfd):
    cut_in_half(write_clip(name, 60))
    assert "of its 60 frames could be read" in board.run("detect", name, "--json", "-").stderr
    yolo2dpu.build("dataset", calib=name, calib_count=4, out="other")
    assert "of its 60 frames could be read" in capfd.readouterr().err
    shutil.copytree(demo["out"], "out")
    yolo2dpu.build("detect", images=name)
    printed = capfd.readouterr()
    assert printed.err.count("of its 60 frames could be read") == 1 and "every frame" not in printed.out


def test_a_video_of_huge_frames_is_refused_before_any_work():
    write_clip("big.avi", 1, (8192, 3072))
    with pytest.raises(UserError, match="8192x3072"):
        yolo2dpu.build("detect", images="big.avi")
    assert not Path("out").exists()


def test_numbered_frames_are_taken_in_the_order_of_their_numbers(board):
    names = ["1.png", "2.png", "10.png", "a_9.png", "a_11.png"]
    Path("frames").mkdir()
    for name in names:
        shutil.copy(board.scene, Path("frames", name))
    lines = board.run("detect", "frames", "--json", "-").stdout.splitlines()
    assert [json.loads(line)["image"] for line in lines] == names


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("mine.json", ["detect", "a.png", "--coco", "mine.json"]),
        ("mine.avi", ["detect", "a.png", "--video", "mine.avi"]),
        ("mine.json", ["bench", "--frames", "1", "--json", "mine.json"]),
        ("a.png.boxes.jpg", ["detect", "a.png", "--out", "."]),
    ],
)
def test_its_own_results_are_replaced_and_a_users_file_never(board, name, arguments):
    shutil.copy(board.scene, "a.png")
    for _ in range(2):
        board.run(*arguments)
    Path(name).write_text('[{"image_id": 1, "mine": true}]')
    assert f"{name} exists, and is not as" in board.run(*arguments, ok=False).stderr
    assert Path(name).read_text() == '[{"image_id": 1, "mine": true}]'


@pytest.mark.parametrize("name", ["boxes.avi", "boxes.mp4", "boxes.webm"])
def test_a_video_that_has_no_room_is_an_error(board, name):
    write_clip("clip.avi", 2, (1920, 1080))
    limit = 400_000, 400_000  # enough for the shared memory of the inputs and outputs
    options = {"ok": False, "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)}
    said = board.run("detect", "clip.avi", "--video", name, "--json", "-", "--score", "0.99", **options).stderr
    assert "disk is full" in said and "frame(s) in" not in said and not Path(name).exists()


def test_a_torn_line_is_dropped_whatever_its_first_key():
    whole = as_line("run", {"image": "a", "detections": []})
    Path("r.jsonl").write_text(whole + as_line("run", {"classes": 1, "image": "b"})[:-9])
    with closing(Journal("r.jsonl", "run", lambda _: True)) as journal:
        assert journal.done == {"a"}
    assert Path("r.jsonl").read_text() == whole


def test_the_log_of_a_detector_that_starts_at_boot_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setenv("YOLO2DPU_SYSTEM_ROOT", str(tmp_path))
    for folder in "var/run", "var/log":
        Path(folder).mkdir(parents=True)
    Path("run.py").write_text("for number in range(9000): print(number)")
    boot.set_boot("talker", str(tmp_path), ["detect"])
    subprocess.run(["etc/init.d/talker", "start"], check=True)
    log, deadline = Path("var/log/talker.log"), time.monotonic() + 120
    while True:
        with suppress(FileNotFoundError):
            if log.read_text().endswith("8999\n"):
                break
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert "".join(path.read_text() for path in sorted(log.parent.iterdir(), reverse=True)).split() == list(
        map(str, range(6000, 9000))
    )
