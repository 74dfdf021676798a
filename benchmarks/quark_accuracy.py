"""AMD Quark's AP on YOLOv3-tiny, from the images that we calibrate on. It needs QUARK_PYTHON."""

import sys
from pathlib import Path

from harness import prepared, quark, row, validation

from yolo2dpu.board.model.decoder import EVALUATION_SCORE, Decoder
from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.pipeline.evaluation.found import Found

NAME = "yolov3-tiny"


def onnx_ap(path: Path) -> float:
    import onnxruntime  # after yolo2dpu, which switches its telemetry off

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session, decoder = (onnxruntime.InferenceSession(path, options), Decoder(model.description, EVALUATION_SCORE))
    sample, labels = validation(NAME, model)
    tables = []
    for picture in (photo.pixels() for photo in sample.photos):
        heads = session.run(None, {"input_1": as_float(model.preprocessor.preprocess(picture)[None])})
        tables.append(decoder.decode(heads, [1, 1], picture.shape[1::-1]))
    return 100 * labels.score(Found.of(tables)).ap


model, images = prepared(NAME)
row("Quark", "seconds", "AP")
for variant in sys.argv[1:] or ["plain", "equalized", "adaround"]:
    path, seconds = quark(variant, model, images)
    row(variant, round(seconds), onnx_ap(path))
