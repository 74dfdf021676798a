"""The table of models, by the commands that a user would run. Name models, or none for all."""

import sys

from harness import cli, model_settings, row, timed

import yolo2dpu
from yolo2dpu.pipeline.artifacts.schemas import Compilation, Evaluation

MODELS = (
    "yolov3-tiny",
    "yolov4-tiny",
    "yolov5n-coco",
    "yolov8n-coco",
    "yolov10n-coco",
    "yolo11n-coco",
    "yolo26n-coco",
    "yolo-fastest-1.1-xl",
    "mobilenetv2-yolov3-nano-coco",
)

row("model", "float", "activations replaced", "min-diffs", "int8", "modelled ms", "quantize, s", "GB")
for name in sys.argv[1:] or MODELS:
    settings = model_settings(name)
    seconds, gigabytes = timed(cli("-a", "quantize", **settings))
    out = yolo2dpu.build("evaluate", "rehearse", **settings)
    results = Evaluation.read(out).results
    scores = (100 * results[form].ap if form in results else "" for form in ("float", "curves", "plain", "int8"))
    row(name, *scores, Compilation.read(out).cycles / 150e3, round(seconds), gigabytes)
