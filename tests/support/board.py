"""A stand-in board: an unpacked package, the stand-in library, and the simulator behind it."""

import math
import os
import socketserver
import subprocess
import sys
import tarfile
import tempfile
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

from support import HERE, program
from yolo2dpu.network._simulator import Fixed, Simulator
from yolo2dpu.pipeline._built import load_quantized

# CI points these at a real Python 3.5, and .ci/arm at 32-bit ARM under qemu.
PYTHON = os.environ.get("YOLO2DPU_BOARD_PYTHON", sys.executable)
COMPILER = os.environ.get("YOLO2DPU_BOARD_CC", "cc")


def build_library(folder):
    flags = ["-shared", "-fPIC", "-O2", "-Wall", "-Werror", "-o", folder / "libn2cube.so"]
    subprocess.run([program(COMPILER), *flags, HERE / "n2cube.c", "-lm"], check=True)


@contextmanager
def stand_in_board(out, folder):
    graph = load_quantized(out).graph
    simulator, shape = Simulator(graph), graph.input.shape
    in_file_order = np.argsort([list(graph.shapes).index(name) for name in graph.outputs])

    class Answer(socketserver.StreamRequestHandler):
        def handle(self):
            integers = np.frombuffer(self.rfile.read(math.prod(shape)), np.int8).reshape(1, *shape)
            outputs = simulator(Fixed(integers, graph.input.position).real())
            self.wfile.write(b"".join(outputs[index].integers.tobytes() for index in in_file_order))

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
