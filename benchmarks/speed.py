"""The whole `quantize` command on 128 images, beside a bare float forward pass; and the demo.

Arguments choose among tiny, v8n, yolov3, plain, refined, unsigned and demo; the default is all. `unsigned` repeats
tiny with the weights in the form that a processor without VNNI needs.
"""

import shutil
import sys
import time
from contextlib import redirect_stdout
from functools import partial
from statistics import median_low

import numpy as np
from harness import WORK, cli, model_settings, row, seeded_yolov3, timed

import yolo2dpu
from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.network.differentiable import run_layer
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.pipeline.artifacts.loaders import calibration_inputs, load_float
from yolo2dpu.pipeline.settings import Settings

MODELS = {"tiny": "yolov3-tiny", "v8n": "yolov8n-coco"}
ROUNDS = {("tiny", "v8n"): 3, ("yolov3",): 1}
DEMO_ROUNDS = 3
FLOAT_PASS = "float forward pass"
UNSIGNED = """
import runpy
from yolo2dpu.network import integer_products
integer_products.has_dot_products = lambda: False
runpy.run_module("yolo2dpu", run_name="__main__")
"""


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


def jobs_for(name, chosen):
    """The chosen runs of one model, after its float pass, by their titles."""
    settings = seeded_yolov3() if name == "yolov3" else model_settings(MODELS[name])
    with redirect_stdout(sys.stderr):
        out = yolo2dpu.build("inspect", "dataset", **settings)
    model = load_float(out)
    images = calibration_inputs(Settings(out=out), model, 256)
    jobs = {(name, FLOAT_PASS): partial(float_pass, traced(model.graph), images)}
    for kind in sorted(chosen & {"plain", "refined"}):
        jobs[name, kind] = partial(afresh, "quantize", refine=kind == "refined", **settings)
    if name == "tiny" and {"refined", "unsigned"} <= chosen:
        jobs[name, "refined, unsigned"] = partial(jobs[name, "refined"], unsigned=True)
    return jobs


def main():
    chosen = set(sys.argv[1:]) or {*MODELS, "yolov3", "plain", "refined", "unsigned", "demo"}
    row("model", "what", "median seconds", "times the float pass", "peak GB")
    for names, count in ROUNDS.items():
        jobs = {title: job for name in names if name in chosen for title, job in jobs_for(name, chosen).items()}
        # The jobs take turns, so that a slow spell of the machine falls on all alike.
        rounds = [{title: job() for title, job in jobs.items()} for _ in range(count)]
        middles = {title: median_low(each[title] for each in rounds) for title in jobs}
        for (name, what), (seconds, memory) in middles.items():
            row(name, what, seconds, seconds / middles[name, FLOAT_PASS][0], memory)
    if "demo" in chosen:
        seconds, memory = median_low(afresh("rehearse") for _ in range(DEMO_ROUNDS))
        row("demo", "from weights to a rehearsed package", seconds, "", memory)


if __name__ == "__main__":
    main()
