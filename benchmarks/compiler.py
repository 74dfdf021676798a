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


def measure(name, size):
    """Compile one model at one size, or at its own for "", and print its row."""
    settings = seeded_yolov3() if name == "yolov3" else model_settings(name)
    settings |= {"out": WORK / "compiler", "refine": "no", "calib_count": 16, "compiler": "builtin", "size": size}
    out = yolo2dpu.build("quantize", **settings)
    (out / "compile/compile.json").unlink(missing_ok=True)
    compile_seconds, peak_gb = timed(cli("compile", **settings))  # which fails on a mismatch or a hazard
    kernel = read_elf(out / "compile/dpu_yolo.elf")
    graph = load_quantized(out).graph
    started = time.perf_counter()
    Emulator(kernel).run()
    frame_seconds = time.perf_counter() - started
    height, width, _ = graph.input.shape
    modelled_ms = time_kernel(kernel).cycles / CYCLES_PER_MS
    arithmetic_ms = total_cycles(graph, kernel.dpu) / CYCLES_PER_MS
    code_mb = kernel.code_bytes / 1e6
    row(name, f"{width}x{height}", modelled_ms, arithmetic_ms, code_mb, compile_seconds, peak_gb, frame_seconds)


def compare_with_dnnc(folder):
    """Print the modelled cycles of dnnc's program for MNIST, and of ours for the same deploy model."""
    theirs = read_elf(folder / "dpu_mnist.elf")
    ours = compile_graph(read_deploy(folder / "deploy_model.pb"), theirs.dpu, "mnist")
    row("MNIST, cycles", f"dnnc's {time_kernel(theirs).cycles:,.0f}", f"ours {time_kernel(ours).cycles:,.0f}")


row("model", "size", "modelled ms", "arithmetic alone, ms", "code, MB", "compile, s", "peak GB", "emulated frame, s")
for name in sys.argv[1:] or MODELS:
    for size in "", "352x224":
        measure(name, size)
if real_elfs := os.environ.get("YOLO2DPU_REAL_ELFS"):
    compare_with_dnnc(Path(real_elfs))
