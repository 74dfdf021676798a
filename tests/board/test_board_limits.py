"""What the board's readers, its camera and its live view do with input that is too large, damaged or endless."""

import io
import json
import os
import socket
import struct
import time
import urllib.request
import zlib
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

from support import ROOT, run
from support.board import PYTHON
from support.kernels import make_elf
from yolo2dpu.board import BoardError, limits
from yolo2dpu.board.detector import as_bgr
from yolo2dpu.board.device.elf import check_elf
from yolo2dpu.board.package import Package
from yolo2dpu.board.sinks import live_view
from yolo2dpu.board.sinks.journal import Journal, as_line
from yolo2dpu.board.sources import frames
from yolo2dpu.board.sources.image_files import read_image
from yolo2dpu.board.sources.image_headers import declared_size

PICTURE = np.random.default_rng(0).integers(0, 256, (200, 300, 3), np.uint8)


def saved(kind, mode="RGB", **options):
    Image.fromarray(PICTURE).convert(mode).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def with_thumbnail(jpeg):
    small = cv2.imencode(".jpg", PICTURE[:8, :8])[1].tobytes()
    return jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(small) + 2) + small + jpeg[2:]


def with_stray_bytes(jpeg):
    return jpeg.replace(b"\xff\xdb", b"\0\1\xff\xdb", 1)


FILES = {
    "jpeg": saved("JPEG"),
    "progressive": saved("JPEG", progressive=True),
    "thumbnail": with_thumbnail(saved("JPEG")),
    "stray": with_stray_bytes(saved("JPEG")),
    "png": saved("PNG"),
    "bmp": saved("BMP"),
    "top-down": saved("BMP")[:22] + struct.pack("<i", -200) + saved("BMP")[26:],
    "tiff": saved("TIFF", compression="tiff_lzw"),
    "big-endian": saved("TIFF", "I;16B"),
    "bigtiff": saved("TIFF", big_tiff=True),
    "webp": saved("WEBP"),
    "lossless": saved("WEBP", lossless=True),
    "extended": saved("WEBP", exif=b"Exif\0\0II*\0\x08\0\0\0\0\0"),
    "ppm": saved("PPM"),
    "commented": saved("PPM", "L").replace(b"P5\n", b"P5\n# made in 2019 at 10 20\n", 1),
}


@pytest.mark.parametrize("kind", FILES)
def test_every_kind_of_image_is_measured_before_it_is_decoded(kind, monkeypatch):
    data = FILES[kind]
    assert declared_size(data) == (300, 200)
    for length in range(64):
        declared_size(data[:length])  # never raises
    Path("a.png").write_bytes(data)
    assert read_image("a.png", "a.png").shape == (200, 300, 3)
    monkeypatch.setattr(limits, "IMAGE_PIXELS", 59_999)
    assert as_bgr("a.png").shape == (200, 300, 3)  # the workstation has a limit of its own
    monkeypatch.setattr(cv2, "imdecode", None)
    with pytest.raises(BoardError, match=r"a\.png is 300x200"):
        read_image("a.png", "a.png")


def test_under_the_boards_python_bad_files_are_named_and_libjpeg_is_silent():
    jpeg, header = FILES["jpeg"], b"IHDR" + struct.pack(">II5B", 20_000, 20_000, 8, 2, 0, 0, 0)
    Path("big.png").write_bytes(FILES["png"][:12] + header + struct.pack(">I", zlib.crc32(header)) + FILES["png"][33:])
    Path("mended.jpg").write_bytes(jpeg[: len(jpeg) // 4] + b"\xff\xd9")
    Path("stray.jpg").write_bytes(FILES["stray"])
    Path("long.bmp").write_bytes(FILES["bmp"])
    os.truncate("long.bmp", 1 << 30)
    os.mkfifo("pipe.png")
    program = """
import sys
sys.path.insert(0, sys.argv[1])
from board.sources.frames import open_source
for name, image in open_source(".", (), (0, 0))[0]:
    print(getattr(image, "shape", image))
"""
    done = run([PYTHON, "-B", "-c", program, ROOT])
    expected = "big.png is 20000x20000", "long.bmp is over", "mended.jpg is a corrupt JPEG", "pipe.png is", "(200, 300"
    assert all(part in line for part, line in zip(expected, done.stdout.splitlines(), strict=True))
    assert not done.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[" * 100_000 + "]" * 100_000, "nested past"),
        ("[" * 17 + "]" * 17, "nested past"),
        ('"' + "a" * (5 << 20) + '"', "over the limit"),
    ],
    ids=["very deep", "deep", "long"],
)
def test_json_past_a_limit_is_refused_and_kept(text, message):
    text = '{"version": 1, "detections": ' + text + "}\n"
    Path("manifest.json").write_text(text)
    for read in lambda: Package("."), lambda: Journal("manifest.json", "run", None):
        with pytest.raises(BoardError, match=f"manifest.json .*{message}"):
            read()
    assert Path("manifest.json").read_text() == text


@pytest.mark.parametrize(
    "change", [{"image": 1}, {"image": "a\0"}, {"detections": 1}, {"detections": [{"box": []}]}, {"class_index": 7}]
)
def test_an_edited_journal_is_refused_plainly(change):
    found = {"label": "a", "score": 0.5, "class_index": change.get("class_index", 0), "box": [0, 0, 1, 1]}
    Path("r.jsonl").write_text(as_line("run", {"image": "a", "detections": [found]} | change))
    with pytest.raises(BoardError, match=r"r\.jsonl"), closing(Journal("r.jsonl", "run", lambda _: True)) as journal:
        list(journal.as_coco([1]))


def test_an_elf_and_tensors_past_their_limits_are_refused(demo):
    Path("model.elf").write_bytes(make_elf("yolo"))
    os.truncate("model.elf", 1 << 30)
    with pytest.raises(BoardError, match="over the limit of 512 MiB"):
        check_elf("model.elf", "yolo", ["first"])
    manifest = json.loads((demo["out"] / "package/manifest.json").read_text())
    manifest["model"]["heads"][0]["shape"][:2] = manifest["tensors"][1]["shape"][:2] = 8192, 8192
    Path("manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(BoardError, match="tensors over the limit"):
        Package(".")


def test_a_camera_that_gives_no_frames_is_named(monkeypatch):
    monkeypatch.setattr(frames, "_CAMERA_SECONDS", 0.2)
    camera = SimpleNamespace(grab=lambda: not time.sleep(0.01), retrieve=lambda: (False, None), release=lambda: None)
    with pytest.raises(BoardError, match="gives no frames"):
        next(frames.latest_frames(camera))


def test_idle_connections_are_closed_and_viewers_are_capped(monkeypatch, capfd):
    monkeypatch.setattr(live_view, "_IDLE_SECONDS", 1)
    with ExitStack() as stack:
        view = stack.enter_context(closing(live_view.LiveView(("127.0.0.1", 0), "title")))

        def connect(request=b""):
            connection = stack.enter_context(socket.create_connection(view.server_address, timeout=10))
            connection.sendall(request)
            return connection

        viewer = connect(b"GET /stream HTTP/1.0\r\n\r\n")
        assert viewer.recv(12) == b"HTTP/1.0 200"
        idle = [connect() for _ in range(20)]
        assert b"title" in urllib.request.urlopen(view.url).read()  # they crowd nobody out
        assert all(connection.recv(1) == b"" for connection in idle)
        view.show(lambda: PICTURE)
        assert b"Content-Type: image/jpeg\r\n" in iter(viewer.makefile("rb").readline, b"")
        assert all(connect(b"GET /stream HTTP/1.0\r\n\r\n").recv(12) == b"HTTP/1.0 200" for _ in range(15))
        monkeypatch.setattr(live_view, "_IDLE_SECONDS", 60)
        assert connect().recv(1) == b""
    assert not capfd.readouterr().err
