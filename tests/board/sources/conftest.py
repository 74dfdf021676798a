"""Stand-in cameras, and the process that reads them with the board's own Python."""

import json
import math
import os
import select
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from support import HERE
from support.board import PYTHON
from support.camera import PATIENCE, Cameras, build_driver
from yolo2dpu.board import BoardError


class RemoteReader:
    """Calls the methods of support/camera_reader.py's Reader in its process, and raises its BoardErrors here."""

    def __init__(self, process, stderr_path, root):
        self.process = process
        self._root = root
        self._stderr_path = stderr_path
        self._stderr_start = stderr_path.stat().st_size

    @property
    def said(self):
        """The lines that have gone to stderr during this test."""
        return self._stderr_path.read_bytes()[self._stderr_start :].decode().splitlines()

    def wait_until_said(self, text, times=1):
        deadline = time.monotonic() + PATIENCE
        while sum(text in line for line in self.said) < times:
            assert time.monotonic() < deadline, self.said
            time.sleep(0.005)

    def ask(self, *call):
        """Begin a call, whose result `answer` gives."""
        print(json.dumps(call), file=self.process.stdin, flush=True)

    def has_answered(self, seconds):
        return bool(select.select([self.process.stdout], [], [], seconds)[0])

    def answer(self):
        if not self.has_answered(PATIENCE):
            self.process.kill()
        line = self.process.stdout.readline()
        assert line, self.said
        answer = json.loads(line, object_hook=lambda members: SimpleNamespace(**members))
        if hasattr(answer, "error"):
            raise BoardError(answer.error)
        return answer.value

    def call(self, *call):
        self.ask(*call)
        return self.answer()

    def open(self, name="camera", size=(64, 48), yuyv=math.inf, jpeg=math.inf, prefers_jpeg=False, seconds=PATIENCE):
        """Open a camera. `yuyv` and `jpeg` are the board's rates, and `seconds` is how long a frame may take."""
        self.call("open", str(self._root), name, size, yuyv, jpeg, prefers_jpeg, seconds)

    def next(self):
        return self.call("next")

    def read(self, attribute, which="frame"):
        """The last frame's `jpeg` as bytes, or its `pixels` or `image` as an array."""
        path = Path("attribute").absolute()
        shape = self.call("save", which, attribute, str(path))
        return path.read_bytes() if shape is None else np.fromfile(path, np.uint8).reshape(shape)


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    return build_driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def cameras(driver, tmp_path):
    return Cameras(tmp_path / "root", driver)


@pytest.fixture(scope="session")
def reading_process(driver, tmp_path_factory):
    """The process of support/camera_reader.py, and the file that is its stderr."""
    folder = tmp_path_factory.mktemp("reader")
    command = [PYTHON, "-B", HERE / "camera_reader.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = os.environ | Cameras(folder, driver).env
    with (
        (folder / "stderr").open("wb") as stderr,
        subprocess.Popen(command, stderr=stderr, env=env, cwd=folder, **pipes) as process,
    ):
        yield process, folder / "stderr"
        process.kill()


@pytest.fixture
def reader(reading_process, cameras):
    reader = RemoteReader(*reading_process, cameras.root)
    yield reader
    reader.call("close")
