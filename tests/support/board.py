"""A stand-in board: an unpacked package, the stand-in library, and the emulator behind it, running the ELF."""

import json
import math
import os
import socketserver
import subprocess
import sys
import tarfile
import tempfile
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from support import HERE, program, run
from support.kernels import outputs
from yolo2dpu.board import Detections
from yolo2dpu.board.flow import Frame
from yolo2dpu.board.model.drawing import annotated
from yolo2dpu.common.files import sha256_of
from yolo2dpu.dpu.elf_reader import read_elf

# CI points these at a real Python 3.5, and .ci/arm at 32-bit ARM under qemu.
PYTHON = os.environ.get("YOLO2DPU_BOARD_PYTHON", sys.executable)
COMPILER = os.environ.get("YOLO2DPU_BOARD_CC", "cc")

ON_THE_EMULATOR = {"YOLO2DPU_EMULATOR": f"{sys.executable} -P -m yolo2dpu.dpu.library", "OPENBLAS_NUM_THREADS": "1"}
_ANSWERS = {}  # the emulator's outputs, by an ELF's digest and then by the input. All stand-in boards share them


@dataclass
class StandInBoard:
    """An unpacked package, and the environment in which its run.py finds the stand-in library."""

    package: Path
    env: dict[str, str]

    def command(self, *arguments):
        """The command line of run.py with these arguments, under the board's Python."""
        return [PYTHON, str(self.package / "run.py"), *map(str, arguments)]

    def run(self, *arguments, env=None, **options):
        """Run run.py as `support.run` does, with `env` added to the board's environment."""
        return run(self.command(*arguments), env=self.env | (env or {}), **options)


@cache
def stand_in_library():
    """The content of libn2cube.so, compiled from n2cube.c."""
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "libn2cube.so")
        flags = ["-shared", "-fPIC", "-O2", "-Wall", "-Werror", "-o", built]
        subprocess.run([program(COMPILER), *flags, HERE / "n2cube.c", "-lm"], check=True)
        return built.read_bytes()


@contextmanager
def stand_in_board(out, folder):
    """Unpack the package of the output folder `out` into `folder`, and answer its DPU's runs with the emulator."""
    elf = out / "package/dpu_yolo.elf"
    kernel = read_elf(elf)
    shape = kernel.tensors[0].shape
    answers = _ANSWERS.setdefault(sha256_of(elf), {})

    def answer(request):
        if request not in answers:
            image = np.frombuffer(request, np.int8).reshape(shape)
            answers[request] = b"".join(output.tobytes() for output in outputs(kernel, image).values())
        return answers[request]

    class Answer(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(answer(self.rfile.read(math.prod(shape))))

    (folder / "libn2cube.so").write_bytes(stand_in_library())
    with tarfile.open(out / "package.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as short, socketserver.UnixStreamServer(f"{short}/dpu", Answer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {"PATH": "/usr/bin:/bin", "LC_ALL": "C", "LD_LIBRARY_PATH": str(folder), "STANDIN_SOCKET": f"{short}/dpu"}
        env["CC"] = COMPILER
        env["OPENBLAS_NUM_THREADS"] = "1"  # or its threads spin at each start
        env["YOLO2DPU_SYSTEM_ROOT"] = str(folder)  # so that this machine's uptime is not the board's
        try:
            yield StandInBoard(folder / "package", env)
        finally:
            server.shutdown()


def fake_pynq_image(root):
    """The environment of a PYNQ image whose root is this folder. What is loaded is listed in its file `steps`.

    FAKE_USER is anyone but root, and FAKE_PASSWORD makes sudo need a terminal. A driver holds its own version text.
    """
    guard = '[ -z "$FAKE_USER" ] || { echo Operation not permitted; exit 1; }'
    files = {
        "bin/insmod": f"""{guard}
echo insmod "$1" >>{root}/steps; [ -s "$1" ] || {{ echo Invalid module format; exit 1; }}
mkdir -p {root}/sys/module/dpu/parameters; cat "$1" >{root}/sys/module/dpu/parameters/version""",
        "bin/rmmod": f"{guard}\necho rmmod >>{root}/steps; rm -r {root}/sys/module/dpu",
        "bin/sudo": f"""[ "$1" = -n ] && shift
[ -z "$FAKE_PASSWORD" ] || [ -t 0 ] || {{ echo sudo: a password is required >&2; exit 1; }}
echo sudo >>{root}/steps; FAKE_USER= exec "$@" """,
        "python/sitecustomize.py": "import os\nos.geteuid = lambda: len(os.environ.get('FAKE_USER', ''))",
        "python/pynq.py": f"""import os
def Overlay(path):
    if os.geteuid():
        raise OSError("Root permissions required.")
    with open("{root}/steps", "a") as steps:
        print("overlay", file=steps)""",
        "proc/meminfo": "CmaTotal: 131072 kB\nCmaFree: 100000 kB",
        "dev/dpu": "",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(f"#!/bin/sh\n{text}\n" if name.startswith("bin/") else f"{text}\n")
        (root / name).chmod(0o755)
    return {"PATH": f"{root}/bin:/usr/bin:/bin", "PYTHONPATH": f"{root}/python", "YOLO2DPU_SYSTEM_ROOT": str(root)}


def records(path):
    """The JSON value of each line of a file."""
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def blank_frame(name="a.png", number=0):
    """A black frame of 64x48."""
    return Frame(name, number, number / 10, np.zeros((48, 64, 3), np.uint8))


def cats(*scores):
    """A box of the class cat for each score, all at the same place."""
    corners = np.tile([1.0, 2.0, 11.0, 22.0], (len(scores), 1))
    return Detections(corners, np.array(scores), np.ones(len(scores), int), ("ant", "cat"))


def with_boxes(frame, detections):
    """A frame with its boxes drawn, for a sink that draws."""
    return annotated(frame.image, detections)


def write_clip(name, count=30, size=(96, 64), rate=10):
    """Write a Motion JPEG video of noise, and return its path."""
    writer = cv2.VideoWriter(name, cv2.VideoWriter_fourcc(*"MJPG"), rate, size)
    noise = np.random.default_rng(0).integers(0, 255, (size[1], size[0], 3), np.uint8)
    for _ in range(count):
        writer.write(noise)
    writer.release()
    return Path(name)
