"""What each step of refinement adds on YOLOv3-tiny, beside AMD Quark on the same images."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
from harness import ap, prepared, quark, row, validation

from yolo2dpu.board._decoder import EVALUATION_SCORE, Decoder
from yolo2dpu.calibration import _refinement as steps
from yolo2dpu.calibration._held_aside import split
from yolo2dpu.calibration._min_diffs import calibrate
from yolo2dpu.calibration._refitting.least_squares import Solution, with_unknowns
from yolo2dpu.common._checkpoints import NO_CHECKPOINTS
from yolo2dpu.network._arithmetic import round_parameters
from yolo2dpu.network._float import as_float
from yolo2dpu.network._graph import Conv
from yolo2dpu.pipeline._evaluation.found import Found

NAME = "yolov3-tiny"


def to_nearest(conv: Conv, solution: Solution) -> Conv:
    real = with_unknowns(conv, solution.best)
    return replace(
        real,
        weights=round_parameters(real.weights, conv.weights_position),
        bias=round_parameters(real.bias, conv.bias_position),
    )


def onnx_ap(path: Path) -> float:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session, decoder = (onnxruntime.InferenceSession(path, options), Decoder(model.description, EVALUATION_SCORE))
    sample, labels = validation(NAME, model)
    tables = []
    for picture in (photo.pixels() for photo in sample.photos):
        heads = session.run(None, {"input_1": as_float(model.fitting.fit(picture)[None])})
        tables.append(decoder.boxes(heads, [1, 1], picture.shape[1::-1]))
    return 100 * labels.score(Found.of(tables)).ap


model, images = prepared(NAME)
learning, aside = (images[indices] for indices in split(len(images), 0))
judge = steps.Judge(model, aside)
plain = steps.Draft(model, calibrate(model.graph, np.split(images, 8)), {}, learning, 0, NO_CHECKPOINTS).surveyed()
equalized = steps.equalize(plain)
filled = steps.place_heads(steps.place_tensors(steps.fill_ranges(equalized)))
row("", "error on the images held aside", "AP")
for title, draft in {
    "plain min-diffs": plain,
    "+ head positions": steps.place_heads(plain),
    "+ all positions by expected error": steps.place_heads(steps.place_tensors(plain)),
    "+ equalization": steps.place_heads(steps.place_tensors(equalized)),
    "+ gains": filled,
    "+ refit, rounded to nearest": steps.refit(filled, to_nearest),
    "+ compensated rounding": steps.refit(filled),
}.items():
    row(title, f"{judge(draft.quantized()):.3f}", ap(NAME, model.with_graph(draft.quantized())))
if "QUARK_PYTHON" in os.environ:
    for variant in "plain", "equalized", "adaround":
        path, seconds = quark(variant, model, images)
        row(f"Quark, {variant} ({seconds:.0f} s)", "", onnx_ap(path))
