"""AP with the input that the board's C makes from BGR and from YUYV, beside the Python's. Name models, or none for two.

It uses the plain C of this machine. The tests show that NEON writes the same values.
"""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import cv2
import numpy as np
from harness import model_settings, row

import yolo2dpu
from yolo2dpu.board import Detections
from yolo2dpu.board.model.decoder import EVALUATION_SCORE, Decoder
from yolo2dpu.board.model.preprocessing import input_table, size_of
from yolo2dpu.board.native.checking import load_library
from yolo2dpu.common.console import track
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.network.simulator import Fixed, Simulator
from yolo2dpu.pipeline.artifacts.loaders import load_quantized
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator


def as_yuyv(image: np.ndarray) -> np.ndarray:
    """A BGR image as YUYV, without its last column if its width is odd."""
    return cv2.cvtColor(image[:, : image.shape[1] // 2 * 2], cv2.COLOR_BGR2YUV_YUYV)


def compare(out: Path) -> None:
    """Print a row for BGR and one for YUYV, for the model and the validation images of an output folder."""
    model = load_quantized(out)
    preprocessor = model.preprocessor
    position = model.graph.position(model.graph.input.name)
    library = load_library(preprocessor, position)
    simulator = Simulator(model.graph)
    decoder = Decoder(model.description, EVALUATION_SCORE)
    sample = ImageSet.read(out / "validation.json")
    evaluator = CocoEvaluator.from_labels(sample, model.classes)

    def detect(integers: np.ndarray, pixels: np.ndarray) -> Detections:
        outputs = simulator(Fixed(integers[None], position).real())
        scales = [2.0**-output.position for output in outputs]
        return decoder.decode([output.integers[0] for output in outputs], scales, size_of(pixels))

    for name, convert in ("BGR", np.asarray), ("YUYV", as_yuyv):
        by_python = []
        by_c = []
        differences = np.zeros(256, int)  # how many values differ by each amount
        for photo in track(sample.photos, name, [1] * len(sample.photos)):
            pixels = convert(photo.pixels())
            from_python, from_c = np.empty((2, *preprocessor.shape), np.int8)
            preprocessor.preprocess_int8(pixels, input_table(2.0**position), from_python)
            library.preprocess(preprocessor, pixels, position, from_c)
            differences += np.bincount(np.abs(from_c.astype(int) - from_python).ravel(), minlength=256)
            by_python.append(detect(from_python, pixels))
            by_c.append(by_python[-1] if np.array_equal(from_c, from_python) else detect(from_c, pixels))
        scores = [100 * evaluator.score(Detections.of_images(found)).ap for found in (by_python, by_c)]
        mean = np.average(np.arange(256), weights=differences)
        row(out.name, name, *scores, f"{mean:.3f}", np.flatnonzero(differences).max())


row("model", "from", "AP by the Python", "by the C", "mean difference of inputs", "greatest")
for each in sys.argv[1:] or ["yolov5n-coco", "yolov8n-coco"]:  # or output folders
    with redirect_stdout(sys.stderr):
        folder = Path(each) if Path(each).is_dir() else yolo2dpu.build("quantize", "validation", **model_settings(each))
    compare(folder)
