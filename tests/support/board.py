"""A stand-in board: an unpacked package, the stand-in library, and the emulator behind it, running the ELF."""

import math
import os
import socketserver
import subprocess
import sys
import tarfile
import tempfile
import threading
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace

import numpy as np

from support import HERE, program
from support.kernels import outputs
from yolo2dpu.dpu._elf_reader import read_elf

# CI points these at a real Python 3.5, and .ci/arm at 32-bit ARM under qemu.
PYTHON = os.environ.get("YOLO2DPU_BOARD_PYTHON", sys.executable)
COMPILER = os.environ.get("YOLO2DPU_BOARD_CC", "cc")


def build_library(folder):
    flags = ["-shared", "-fPIC", "-O2", "-Wall", "-Werror", "-o", folder / "libn2cube.so"]
    subprocess.run([program(COMPILER), *flags, HERE / "n2cube.c", "-lm"], check=True)


@contextmanager
def stand_in_board(out, folder):
    kernel = read_elf(out / "package/dpu_yolo.elf")
    shape = kernel.tensors[0].shape

    @cache
    def answer(request):
        return b"".join(
            head.tobytes() for head in outputs(kernel, np.frombuffer(request, np.int8).reshape(shape)).values()
        )

    class Answer(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(answer(self.rfile.read(math.prod(shape))))

    build_library(folder)
    with tarfile.open(out / "package.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    with tempfile.TemporaryDirectory() as short, socketserver.UnixStreamServer(f"{short}/dpu", Answer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield SimpleNamespace(
            package=folder / "package",
            command=lambda *arguments: [PYTHON, str(folder / "package/run.py"), *map(str, arguments)],
            env={
                "PATH": "/usr/bin:/bin",
                "LC_ALL": "C",
                "LD_LIBRARY_PATH": str(folder),
                "STANDIN_SOCKET": f"{short}/dpu",
            },
        )
        server.shutdown()
