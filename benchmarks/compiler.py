"""Our programs' modelled time, fast and cautious, and what compiling and emulating cost. Name models, or none for all.

With YOLO2DPU_REAL_ELFS, also dnnc's program for MNIST beside ours.
"""

import argparse
import os
import sys
import time
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

from harness import CYCLES_PER_MS, WORK, cli, model_settings, row, seeded_yolov3, timed

import yolo2dpu
from yolo2dpu.dpu.compiler import compile_graph
from yolo2dpu.dpu.cycles import total_cycles
from yolo2dpu.dpu.elf_reader import read_elf
from yolo2dpu.dpu.emulator import Emulator
from yolo2dpu.dpu.timing import time_kernel
from yolo2dpu.network.formats.tensorflow.deploy import read_deploy
from yolo2dpu.pipeline.artifacts.loaders import load_quantized
from yolo2dpu.pipeline.artifacts.schemas.compilation import Compilation

DARKNET_MODELS = (
    "yolov3-tiny",
    "yolov3",
    "yolov4-tiny",
    "yolo-fastest-1.1-xl",
    "mobilenetv2-yolov3-nano-coco",
    "yolo-fastest-1.1-body",
)
ONNX_MODELS = "yolov5n-coco", "yolov8n-coco", "yolox-nano-coco", "yolo11n-coco", "yolo26n-coco", "yolov10n-coco"
MODELS = DARKNET_MODELS + ONNX_MODELS
SLOW_PORT_BITS = 48  # memory that moves 6 bytes a cycle, where the time model has 8


def measure(name, size):
    """Compile one model at one size, or at its own for "", and print its row. Return its row for the cautious table."""
    settings = seeded_yolov3() if name == "yolov3" else model_settings(name)
    settings |= {"out": WORK / "compiler", "refine": "no", "calib_count": 16, "compiler": "builtin", "size": size}
    with redirect_stdout(sys.stderr):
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
    return name, f"{width}x{height}", modelled_ms, *cautious_cells(out)


def cautious_cells(out):
    """The cautious program's modelled ms, the same with slow memory, its forms avoided and those that remain."""
    cautious = Compilation.read(out).cautious
    if cautious is None:
        return "none", "", "", ""
    kernel = read_elf(out / "compile" / cautious.file)
    with_slow_memory = replace(kernel, dpu=replace(kernel.dpu, port_bits=SLOW_PORT_BITS))
    avoided = sum(len(form.names) for form in cautious.avoided_forms)
    remaining = ", ".join(name for form in cautious.unseen_forms for name in form.names) or "none"
    return cautious.cycles / CYCLES_PER_MS, time_kernel(with_slow_memory).cycles / CYCLES_PER_MS, avoided, remaining


def compare_with_dnnc(folder):
    """Print the modelled cycles of dnnc's program for MNIST, and of ours for the same deploy model."""
    theirs = read_elf(folder / "dpu_mnist.elf")
    ours = compile_graph(read_deploy(folder / "deploy_model.pb"), theirs.dpu, "mnist")
    row("MNIST, cycles", f"dnnc's {time_kernel(theirs).cycles:,.0f}", f"ours {time_kernel(ours).cycles:,.0f}")


def main():
    """Print the table of the fast programs, and then that of the cautious ones, for the models that are named."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="model", help=f"any of {', '.join(MODELS)}")
    names = parser.parse_args().models or MODELS
    row(
        "model", "size", "modelled ms", "arithmetic alone, ms", "code, MB", "compile, s", "peak GB", "emulated frame, s"
    )
    cautious_rows = [measure(name, size) for name in names for size in ("", "352x224")]
    if real_elfs := os.environ.get("YOLO2DPU_REAL_ELFS"):
        compare_with_dnnc(Path(real_elfs))
    print()
    row("model", "size", "fast, ms", "cautious, ms", "at 6 bytes a cycle", "forms avoided", "forms that remain")
    for cells in cautious_rows:
        row(*cells)


if __name__ == "__main__":
    main()
