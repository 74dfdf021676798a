"""The whole `quantize` command on 128 images, beside a bare float forward pass and AMD Quark; and the demo.

Arguments choose among tiny, yolov3, plain, refined and demo; the default is all.
"""

import os
import shutil
import sys
import time

import numpy as np
from harness import WORK, cli, model_settings, quark, row, seeded_yolov3, timed

import yolo2dpu
from yolo2dpu.network._float import FloatNetwork
from yolo2dpu.pipeline._built import calibration_images, load_float

chosen = set(sys.argv[1:]) or {"tiny", "yolov3", "plain", "refined", "demo"}
row("model", "what", "seconds", "times the float pass", "peak GB")
for name in sorted(chosen & {"tiny", "yolov3"}):
    settings = model_settings("yolov3-tiny") if name == "tiny" else seeded_yolov3()
    out = yolo2dpu.build("inspect", "dataset", **settings)
    model = load_float(out)
    images, network = calibration_images(out, model.fitting, 256), FloatNetwork(model.graph)
    network(images[:4])
    started = time.perf_counter()
    for batch in np.split(images, 32):
        network(batch)
    forward = time.perf_counter() - started
    row(name, "float forward pass", forward, "", "")
    for kind in sorted(chosen & {"plain", "refined"}):
        shutil.rmtree(WORK / "speed", ignore_errors=True)
        seconds, memory = timed(cli("quantize", refine=kind == "refined", **settings | {"out": WORK / "speed"}))
        row(name, kind, seconds, seconds / forward, memory)
    if name == "tiny" and "plain" in chosen and "QUARK_PYTHON" in os.environ:
        _, seconds = quark("plain", model, images, again=True)
        row(name, "Quark, plain XINT8", seconds, seconds / forward, "")
if "demo" in chosen:
    for _ in range(3):
        shutil.rmtree(WORK / "speed", ignore_errors=True)
        seconds, memory = timed(cli("rehearse", out=WORK / "speed"))
        row("demo", "from weights to a rehearsed package", seconds, "", memory)
