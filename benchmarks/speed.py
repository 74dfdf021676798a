"""Calibrating and quantizing 128 images, beside a bare float forward pass and AMD Quark.

Arguments choose among tiny, yolov3, plain and refined; the default is all four.
"""

import os
import sys
import time

import numpy as np
from harness import WORK, cli, model_settings, quark, row, seeded_yolov3, timed

import yolo2dpu
from yolo2dpu.network._float import FloatNetwork
from yolo2dpu.pipeline._built import calibration_images, load_float

# The tasks again, timed without starting Python and importing TensorFlow, as the other two are.
WITHOUT_START = """
import sys, time, pathlib
import yolo2dpu.calibration._recipe, yolo2dpu.pipeline._evaluation.summary, yolo2dpu.pipeline._cli as cli
started = time.perf_counter()
status = cli.main()
pathlib.Path({!r}).write_text(str(time.perf_counter() - started))
sys.exit(status)
"""


chosen = set(sys.argv[1:]) or {"tiny", "yolov3", "plain", "refined"}
row("model", "what", "seconds", "times the float pass", "whole command, seconds", "peak GB")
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
    row(name, "float forward pass", forward, "", "", "")
    for kind in sorted(chosen & {"plain", "refined"}):
        for result in "calibration.json", "quantize.json":
            (out / result).unlink(missing_ok=True)
        arguments = cli("quantize", refine=kind == "refined", **settings)[3:]
        whole, memory = timed([sys.executable, "-c", WITHOUT_START.format(str(WORK / "seconds")), *arguments])
        seconds = float((WORK / "seconds").read_text())
        row(name, kind, seconds, seconds / forward, whole, memory)
    if name == "tiny" and "plain" in chosen and "QUARK_PYTHON" in os.environ:
        _, seconds = quark("plain", model, images, again=True)
        row(name, "Quark, plain XINT8", seconds, seconds / forward, "", "")
