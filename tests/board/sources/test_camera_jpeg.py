"""Decoding a camera's JPEGs."""

import os
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from support.camera import as_camera_jpeg
from yolo2dpu.board.errors import BadImage
from yolo2dpu.board.sources.camera_jpeg import decode_camera_jpeg, with_huffman_tables

NOISE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
JPEG = as_camera_jpeg(NOISE, restart_interval=4)
WITH_STRAY_BYTES = JPEG.replace(b"\xff\xd1", bytes(16) + b"\xff\xd1")


def declaring(width, height):
    """The JPEG with another size in its header."""
    sides = JPEG.index(b"\xff\xc0") + 5
    return JPEG[:sides] + height.to_bytes(2, "big") + width.to_bytes(2, "big") + JPEG[sides + 4 :]


@pytest.mark.parametrize(
    ("jpeg", "cause"),
    [
        (b"", "truncated"),
        (JPEG[:-100], "truncated"),
        (JPEG[2:], "truncated"),
        (JPEG[:20] + JPEG[-2:], "corrupt"),
        (declaring(0, 0), "corrupt"),
        (declaring(30000, 30000), "30000x30000"),
    ],
    ids=["empty", "no end", "no start", "no size", "no pixels", "too large"],
)
def test_a_damaged_frame_is_a_bad_image(jpeg, cause):
    with pytest.raises(BadImage, match=f"camera/1 is .*{cause}"):
        decode_camera_jpeg(jpeg, "camera/1")


def test_threads_decode_in_silence_and_then_leave_stderr_as_it_was(capfd):
    with ThreadPoolExecutor(4) as threads:
        images = list(threads.map(decode_camera_jpeg, [WITH_STRAY_BYTES] * 100, ["camera"] * 100))
    assert capfd.readouterr().err == ""
    plainly = cv2.imdecode(np.frombuffer(WITH_STRAY_BYTES, np.uint8), cv2.IMREAD_COLOR)
    assert "extraneous bytes" in capfd.readouterr().err
    assert all(np.array_equal(image, plainly) for image in images)


def test_what_another_thread_prints_during_decoding_is_not_lost(capfd, monkeypatch):
    imdecode = cv2.imdecode

    def interrupted(*arguments):
        os.write(2, b"30 frames\n")
        return imdecode(*arguments)

    monkeypatch.setattr(cv2, "imdecode", interrupted)
    decode_camera_jpeg(WITH_STRAY_BYTES, "camera")
    assert capfd.readouterr().err == "30 frames\n"


def test_the_tables_that_a_camera_leaves_out_are_put_in():
    whole = with_huffman_tables(JPEG)
    assert b"\xff\xc4" not in JPEG
    assert whole.count(b"\xff\xc4") == 4
    assert np.array_equal(decode_camera_jpeg(whole, "whole"), decode_camera_jpeg(JPEG, "camera"))


def test_a_jpeg_with_tables_is_left_as_it_is():
    jpeg = cv2.imencode(".jpg", NOISE, [cv2.IMWRITE_JPEG_OPTIMIZE, 1])[1].tobytes()
    assert with_huffman_tables(jpeg) == jpeg
