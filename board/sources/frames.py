"""Frames from an image, a folder, a video or a camera."""

import os
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Container, Iterator, NamedTuple, Optional, Tuple, Union

import cv2
import numpy as np

from ..errors import BadImage, BoardError
from .image_files import read_image, require_room
from .listing import VIDEO_SUFFIXES, find_files, natural_key
from .video_reader import VideoReader

_READ_AHEAD_BYTES = 40 << 20
_CAMERA_SECONDS = 8  # a webcam can take three to start

# `image` is the reason, for a file that cannot be read.
Frame = NamedTuple("Frame", [("name", str), ("image", Union[np.ndarray, BadImage])])


def open_source(source: str, done: Container[str], camera_size: Tuple[int, int]) -> Tuple[Iterator[Frame], int]:
    """The frames whose names are not in `done`, and how many they are, or 0 if that is not known."""
    camera = re.match(r"(?:camera:?|/dev/video)(\d*)$|(\d+)$", source)
    if camera and not (os.path.isdir(source) or os.path.isfile(source)):
        return latest_frames(_open_camera(int(camera.group(1) or camera.group(2) or 0), camera_size)), 0
    if not os.path.exists(source):
        raise BoardError("{} does not exist. Give an image, a folder, a video or `camera`.".format(source))
    if source.lower().endswith(VIDEO_SUFFIXES):
        return _video_frames(source, done), 0
    folder, names = (
        (source, find_files(source)) if os.path.isdir(source) else (os.path.dirname(source), [os.path.basename(source)])
    )
    if not names:
        raise BoardError("{} holds no images. Give a folder of JPEG or PNG files.".format(source))
    names = [name for name in sorted(names, key=natural_key) if as_text(name) not in done]
    return _read_ahead(_file_frame(folder, name) for name in names), len(names)


def as_text(file_name: str) -> str:
    """The same name whatever the locale, which differs between a login and a start at boot."""
    return os.fsencode(file_name).decode("utf-8", "surrogateescape")


def _file_frame(folder: str, name: str) -> Frame:
    path = os.path.join(folder, name)
    try:
        return Frame(as_text(name), read_image(path, as_text(path)))
    except BadImage as error:
        return Frame(as_text(name), error)


def _read_ahead(frames: Iterator[Frame]) -> Iterator[Frame]:
    """Decoding a JPEG takes about as long as the DPU does, so it gets the second core."""
    with ThreadPoolExecutor(1) as reader:
        upcoming = reader.submit(next, frames, None)
        while True:
            frame = upcoming.result()
            if frame is None:
                return
            if isinstance(frame.image, np.ndarray) and frame.image.nbytes > _READ_AHEAD_BYTES:
                yield frame  # first, since there is no room for one more
                upcoming = reader.submit(next, frames, None)
            else:
                upcoming = reader.submit(next, frames, None)
                yield frame


def named_frames(video: VideoReader, path: str, done: Container[str]) -> Iterator[Frame]:
    """The frames of a video whose names are not in `done`."""
    for number in video.frame_numbers():
        name = "{}/{:06}".format(as_text(os.path.basename(path)), number)
        if name not in done:
            image = video.picture()
            yield Frame(name, BadImage("frame {} is corrupt".format(name)) if image is None else image)


def _video_frames(path: str, done: Container[str]) -> Iterator[Frame]:
    video = VideoReader(path)
    require_room(video.width, video.height, path)
    yield from named_frames(video, path, done)
    if not video.read:
        raise BoardError(
            "{} is corrupt, or this OpenCV cannot play it. Convert it to Motion JPEG in .avi.".format(path)
        )
    if video.loss():
        print("warning: {}".format(video.loss()), file=sys.stderr)


def _open_camera(index: int, size: Tuple[int, int]) -> "cv2.VideoCapture":
    capture = cv2.VideoCapture(index)
    if not capture.isOpened():
        raise BoardError("Camera {0} does not open. Plug it in, and check that /dev/video{0} exists.".format(index))
    # These are requests. Whatever the camera then gives is fitted as the model wants it.
    capture.set(cv2.CAP_PROP_FRAME_WIDTH, size[0])
    capture.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
    return capture


def latest_frames(capture: "cv2.VideoCapture") -> Iterator[Frame]:
    """A thread takes every frame off the camera and decodes only those asked for, so none is ever stale."""
    wanted, ready, stop = threading.Event(), threading.Event(), threading.Event()
    latest = None  # type: Optional[np.ndarray]

    def keep_grabbing() -> None:
        nonlocal latest
        with suppress(cv2.error):  # a frame that it cannot convert; the reader then hears that it stopped
            while not stop.is_set() and capture.grab():
                if wanted.is_set():
                    retrieved, image = capture.retrieve()
                    if retrieved:
                        latest = image
                        wanted.clear()
                        ready.set()
        stop.set()
        capture.release()

    thread = threading.Thread(target=keep_grabbing, daemon=True)
    thread.start()
    try:
        while True:
            wanted.set()
            deadline = time.monotonic() + _CAMERA_SECONDS
            while not ready.wait(0.1):
                if time.monotonic() > deadline:
                    raise BoardError("The camera gives no frames. Try another --camera-size, or a powered USB hub.")
                if stop.is_set():
                    raise BoardError("The camera stopped. Check its cable; a powered USB hub often helps.")
            ready.clear()
            assert latest is not None
            yield Frame("camera/{:.4f}".format(time.time()), latest)
    finally:
        stop.set()
        thread.join(2)
