"""The table of models, by the commands that a user would run. Name models, or none for all."""

import shutil
import sys

from harness import CYCLES_PER_MS, cli, model_settings, row, timed

import yolo2dpu
from yolo2dpu.pipeline.artifacts.schemas.compilation import Compilation
from yolo2dpu.pipeline.artifacts.schemas.evaluation import Evaluation
from yolo2dpu.pipeline.rates import BoardRates
from yolo2dpu.pipeline.settings import load_settings

MODELS = (
    "yolo26n-coco",
    "yolo11n-coco",
    "yolov10n-coco",
    "yolov8n-coco",
    "yolox-nano-coco",
    "yolov5n-coco",
    "yolov4-tiny",
    "yolov3-tiny",
    "yolo-fastest-1.1-xl",
    "mobilenetv2-yolov3-nano-coco",
    "yolo11n-pose-coco",
    "yolo11n-seg-coco",
)
FORMS = "float", "curves", "plain", "int8"


def accuracy_cells(results):
    """Each form's AP, and the agreement of int8's keypoints or masks with the float model's."""
    scores = [100 * results[form].ap if form in results else "" for form in FORMS]
    shapes = results["int8"].shapes
    return *scores, 100 * shapes.agreement if shapes else ""


def program_cells(compilation):
    """The modelled ms, the whole board's rate and the unseen forms; and the cautious program's forms and ms."""
    stages = BoardRates(load_settings({})).stages(compilation.cpu_work, compilation.cycles)
    programs = compilation, compilation.cautious or compilation
    counts = [sum(len(form.names) for form in program.unseen_forms) for program in programs]
    return compilation.cycles / CYCLES_PER_MS, stages.fps, *counts, programs[-1].cycles / CYCLES_PER_MS


accuracy_titles = "float", "activations replaced", "min-diffs", "int8", "agreement of keypoints or masks"
program_titles = "modelled ms", "frames a second", "unseen forms", "in the cautious program", "its ms"
row("model", *accuracy_titles, *program_titles, "package, s", "GB")
for name in sys.argv[1:] or MODELS:
    settings = model_settings(name)
    shutil.rmtree(settings["out"], ignore_errors=True)
    seconds, gigabytes = timed(cli("package", **settings))
    out = yolo2dpu.build("evaluate", "rehearse", **settings)
    accuracy = accuracy_cells(Evaluation.read(out).results)
    row(name, *accuracy, *program_cells(Compilation.read(out)), round(seconds), gigabytes)
