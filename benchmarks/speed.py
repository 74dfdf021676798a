"""The whole `quantize` command on 128 images, beside a bare float forward pass and AMD Quark; and the demo.

Arguments choose among tiny, yolov3, plain, refined, unsigned and demo; the default is all. `unsigned` repeats tiny
with the weights in the form that a processor without VNNI needs.
"""

import os
import shutil
import sys
import time
from functools import partial
from statistics import median_low

import numpy as np
from harness import WORK, cli, model_settings, quark, row, seeded_yolov3, timed

import yolo2dpu
from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.network.differentiable import run_layer
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.pipeline.artifacts.loaders import calibration_inputs, load_float
from yolo2dpu.pipeline.settings import Settings

ROUNDS = {"tiny": 3, "yolov3": 1, "demo": 3}
UNSIGNED = "import yolo2dpu.network.integer_products as p; p.has_dot_products = lambda: 0; import yolo2dpu.__main__"


def afresh(task, unsigned=False, **settings):
    shutil.rmtree(WORK / "speed", ignore_errors=True)
    python, _, _, *arguments = command = cli(task, **settings | {"out": WORK / "speed"})
    return timed([python, "-c", UNSIGNED, *arguments] if unsigned else command)


def traced(graph):
    """TensorFlow's float pass, which is the yardstick for the quantizer's time."""
    signature = [tf.TensorSpec([None, *graph.input.shape])]
    run = tf.function(lambda images: graph.walk(run_layer, images), signature, autograph=False)
    return lambda images: [np.asarray(output) for output in run(as_float(images))]


def float_pass(network, images):
    network(images[:4])
    started = time.perf_counter()
    for batch in np.split(images, 32):
        network(batch)
    return time.perf_counter() - started, ""


chosen = set(sys.argv[1:]) or {"tiny", "yolov3", "plain", "refined", "unsigned", "demo"}
row("model", "what", "median seconds", "times the float pass", "peak GB")
for name in sorted(chosen & {"tiny", "yolov3"}):
    settings = model_settings("yolov3-tiny") if name == "tiny" else seeded_yolov3()
    out = yolo2dpu.build("inspect", "dataset", **settings)
    model = load_float(out)
    images = calibration_inputs(Settings(out=out), model, 256)
    jobs = {"float forward pass": partial(float_pass, traced(model.graph), images)}
    for kind in sorted(chosen & {"plain", "refined"}):
        jobs[kind] = partial(afresh, "quantize", refine=kind == "refined", **settings)
        if name == "tiny" and "unsigned" in chosen:
            jobs[f"{kind}, unsigned"] = partial(jobs[kind], unsigned=True)
    if name == "tiny" and "plain" in chosen and "QUARK_PYTHON" in os.environ:
        jobs["Quark, plain XINT8"] = lambda given=(model, images): (quark("plain", *given, again=True)[1], "")
    # The jobs take turns, so that a slow spell of the machine falls on all alike.
    rounds = [[job() for job in jobs.values()] for _ in range(ROUNDS[name])]
    middles = [median_low(results) for results in zip(*rounds, strict=True)]
    for what, (seconds, memory) in zip(jobs, middles, strict=True):
        row(name, what, seconds, seconds / middles[0][0], memory)
if "demo" in chosen:
    seconds, memory = median_low(afresh("rehearse") for _ in range(ROUNDS["demo"]))
    row("demo", "from weights to a rehearsed package", seconds, "", memory)
