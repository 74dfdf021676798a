"""The board runtime on one core of this machine, for each kind of head and a 640x480 frame. No time is a board's."""

import json
import os
import subprocess
import sys
from pathlib import Path

import cv2
from harness import DATA, IMAGES, WORK, model_settings, row

import yolo2dpu
from yolo2dpu.network.simulator import Simulator
from yolo2dpu.pipeline.artifacts.loaders import load_quantized

BARE_RESIZE = """
import sys, timeit, cv2
frame = cv2.imread(sys.argv[1])
print(1000 * sorted(timeit.repeat(lambda: cv2.resize(frame, (416, 312)), number=1, repeat=500))[250])
"""


def main(name: str) -> None:
    from support.board import PYTHON, build_library

    settings = {"model": name, **IMAGES} if name.endswith(".onnx") else model_settings(name)
    settings |= {"refine": "no", "calib_count": 4}
    out = yolo2dpu.build("package", **settings | {"out": WORK / "runtime" / Path(name).stem})
    frame = out / "frame.png"
    cv2.imwrite(str(frame), cv2.resize(cv2.imread(str(DATA / "dog.jpg")), (640, 480)))
    network = yolo2dpu.load(out)
    model = load_quantized(out)
    outputs = Simulator(model.graph)(model.preprocessor.preprocess(cv2.imread(str(frame)))[None])
    by_name = dict(zip(model.graph.outputs, outputs, strict=True))
    in_running_order = [by_name[layer.name] for layer in model.graph.layers if layer.name in by_name]  # as in the ELF
    (out / "answer").write_bytes(b"".join(output.integers.tobytes() for output in in_running_order))
    build_library(out)
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    environment = {"LD_LIBRARY_PATH": str(out), "STANDIN_ANSWER": str(out / "answer")}

    def bench(milliseconds: int, frames: int) -> dict[str, float]:
        command = [*one_core, PYTHON, out / "package/run.py", "bench", frame, f"--frames={frames}"]
        command += ["--json", out / "bench.json"]
        subprocess.run(
            command, env=environment | {"STANDIN_MILLISECONDS": str(milliseconds)}, stdout=sys.stderr, check=True
        )
        return json.loads((out / "bench.json").read_text())

    resize = float(subprocess.check_output([*one_core, PYTHON, "-c", BARE_RESIZE, frame]))
    stages = bench(0, 500)
    paced = bench(45, 100)
    before = stages["preprocess_ms"]
    after = stages["postprocess_ms"]
    row(
        model.heads[0].coding.name,
        len(network.detect(frame)),
        *(f"{ms:.3f}" for ms in (resize, before, after)),
        (before + after) / resize,
        f"{paced['fps'] * 0.045:.1%}",
    )


row(
    "head", "boxes", "cv2.resize, ms", "before, ms", "after, ms", "times the resize", "share of a 45 ms stand-in's rate"
)
for each in sys.argv[1:] or ["yolov3-tiny", "yolov5n-coco", "yolov8n-coco"]:  # or any ONNX file
    main(each)
