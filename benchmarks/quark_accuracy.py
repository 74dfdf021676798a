"""AMD Quark's AP on YOLOv3-tiny, from the images that we calibrate on. It needs QUARK_PYTHON."""

import sys
from pathlib import Path

from harness import prepared, quark, row, validation

from yolo2dpu.board.model.decoder import EVALUATION_SCORE, Decoder
from yolo2dpu.board.model.detections import Detections
from yolo2dpu.board.model.preprocessing import size_of
from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.network.model import Model

NAME = "yolov3-tiny"


def onnx_ap(path: Path, model: Model) -> float:
    """The AP, in percent, of an ONNX file that was made from `model`, as ONNX Runtime runs it unoptimized."""
    import onnxruntime  # after yolo2dpu, which switches its telemetry off

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    decoder = Decoder(model.description, EVALUATION_SCORE)
    sample, evaluator = validation(NAME, model)
    each_image = []
    for photo in sample.photos:
        picture = photo.pixels()
        outputs = session.run(None, {"input_1": as_float(model.preprocessor.preprocess(picture)[None])})
        each_image.append(decoder.decode(outputs, [1] * len(outputs), size_of(picture)))
    return 100 * evaluator.score(Detections.of_images(each_image)).ap


model, images = prepared(NAME)
row("Quark", "seconds", "AP")
for variant in sys.argv[1:] or ["plain", "equalized", "adaround"]:
    path, seconds = quark(variant, model, images)
    row(variant, round(seconds), onnx_ap(path, model))
