"""Our programs' modelled time, and what compiling and emulating cost. Name models, or none for all.

With YOLO2DPU_REAL_ELFS, also dnnc's program for MNIST beside ours.
"""

import os
import sys
import time
from pathlib import Path

from harness import WORK, cli, model_settings, row, seeded_yolov3, timed

import yolo2dpu
from yolo2dpu.dpu.compiler import compile_graph
from yolo2dpu.dpu.cycles import total_cycles
from yolo2dpu.dpu.elf_reader import read_elf
from yolo2dpu.dpu.emulator import Emulator
from yolo2dpu.dpu.timing import time_kernel
from yolo2dpu.network.formats.tensorflow.deploy import read_deploy
from yolo2dpu.pipeline.artifacts.loaders import load_quantized

MODELS = "yolov3-tiny", "yolov3", "yolo-fastest-1.1-xl", "mobilenetv2-yolov3-nano-coco", "yolo-fastest-1.1-body"
CYCLES_PER_MS = 150e3

row("model", "size", "modelled ms", "arithmetic alone, ms", "code, MB", "compile, s", "peak GB", "emulated frame, s")
for name in sys.argv[1:] or MODELS:
    for size in None, "352x224":
        settings = seeded_yolov3() if name == "yolov3" else model_settings(name)
        settings |= {
            "out": WORK / "compiler",
            "refine": "no",
            "calib_count": 16,
            "compiler": "builtin",
            "size": size or "",
        }
        out = yolo2dpu.build("quantize", **settings)
        (out / "compile/compile.json").unlink(missing_ok=True)
        seconds, memory = timed(cli("compile", **settings))  # which fails on a mismatch or a hazard
        kernel, graph = read_elf(out / "compile/dpu_yolo.elf"), load_quantized(out).graph
        started = time.perf_counter()
        Emulator(kernel).run()
        frame, (height, width, _) = time.perf_counter() - started, graph.input.shape
        times = time_kernel(kernel).cycles / CYCLES_PER_MS, total_cycles(graph, kernel.dpu) / CYCLES_PER_MS
        row(name, f"{width}x{height}", *times, kernel.code_bytes / 1e6, seconds, memory, frame)

if folder := os.environ.get("YOLO2DPU_REAL_ELFS"):
    theirs = read_elf(Path(folder, "dpu_mnist.elf"))
    ours = compile_graph(read_deploy(Path(folder, "deploy_model.pb")), theirs.dpu, "mnist")
    row("MNIST, cycles", f"dnnc's {time_kernel(theirs).cycles:,.0f}", f"ours {time_kernel(ours).cycles:,.0f}")
