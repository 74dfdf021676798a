"""Decoding a camera's JPEG, by libjpeg from C and by OpenCV."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from support import need
from support.camera import as_camera_jpeg
from yolo2dpu.board.errors import BadImage
from yolo2dpu.board.native.jpeg import jpeg_decoder_if_any
from yolo2dpu.board.sources import camera_jpeg


@pytest.fixture(params=["C", "OpenCV"])
def decode(request, monkeypatch):
    if request.param == "C":
        need(jpeg_decoder_if_any(), "libjpeg-turbo's headers are not installed")
    else:
        monkeypatch.setattr(camera_jpeg, "jpeg_decoder_if_any", lambda: None)
    return lambda jpeg: camera_jpeg.decode_camera_jpeg(jpeg, "frame")


def noise(height=96, width=128):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def assert_decoded(found, jpeg):
    np.testing.assert_allclose(found, cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR), atol=3)


@pytest.mark.parametrize("shape", [(1, 1), (7, 33), (96, 128)])
def test_a_jpeg_without_huffman_tables_gives_its_pixels(decode, shape):
    jpeg = as_camera_jpeg(noise(*shape))
    assert_decoded(decode(jpeg), jpeg)


def test_a_grey_jpeg_comes_in_bgr(decode):
    jpeg = cv2.imencode(".jpg", noise()[..., 0])[1].tobytes()
    assert_decoded(decode(jpeg), jpeg)


def test_stray_bytes_between_segments_cost_no_frame_and_no_message(decode, capfd):
    jpeg = as_camera_jpeg(noise(), restart_interval=4)
    found = decode(jpeg.replace(b"\xff\xd1", bytes(40) + b"\xff\xd1", 1))
    assert capfd.readouterr().err == ""
    assert_decoded(found, jpeg)


@pytest.mark.parametrize("restart_interval", [0, 4])
def test_a_jpeg_that_lost_a_usb_packet_is_refused(decode, restart_interval):
    jpeg = as_camera_jpeg(noise(), restart_interval=restart_interval)
    with pytest.raises(BadImage, match="frame is a corrupt JPEG"):
        decode(jpeg[:2000] + jpeg[5072:])
    assert_decoded(decode(jpeg), jpeg)


def test_of_two_threads_neither_lets_a_damaged_jpeg_through(decode):
    jpeg = as_camera_jpeg(noise())
    with ThreadPoolExecutor(2) as pool:
        decodings = [pool.submit(decode, each) for each in [jpeg, jpeg[:2000] + jpeg[5072:]] * 100]
    assert all(isinstance(decoding.exception(), BadImage) for decoding in decodings[1::2])


def test_any_spoilt_jpeg_is_decoded_or_refused(decode):
    random = np.random.default_rng(0)
    jpeg = np.frombuffer(as_camera_jpeg(noise(16, 24)), np.uint8)
    refusals = 0
    for _ in range(300):
        spoilt = jpeg.copy()
        spoilt[random.integers(2, len(jpeg) - 2, 3)] = random.integers(0, 256, 3)
        try:
            assert decode(spoilt.tobytes()).shape[2] == 3
        except BadImage:
            refusals += 1
    assert 0 < refusals < 300
