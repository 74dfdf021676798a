"""What the benchmarks share. They read the reference data from YOLO2DPU_DATA, and work in out/benchmarks."""

import json
import lzma
import os
import subprocess
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

import yolo2dpu
from yolo2dpu.calibration.feed import Feed
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS
from yolo2dpu.common.machine import reuse_freed_memory
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.network.formats.darknet.official import OFFICIAL_CFGS
from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.artifacts.loaders import calibration_inputs, load_float
from yolo2dpu.pipeline.evaluation.detecting import detect_with
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator
from yolo2dpu.pipeline.settings import Settings

ROOT = Path(__file__).resolve().parent.parent
DATA = (ROOT / os.environ.get("YOLO2DPU_DATA", "../shared/data")).resolve()
WORK = ROOT / "out/benchmarks"
IMAGES = {
    "calib": DATA / "coco/train2017",
    "val": DATA / "coco/val2017",
    "labels": DATA / "coco/annotations/instances_val2017.json",
}
CYCLES_PER_MS = 150e3  # at 150 MHz
_BATCHES = 8

sys.path.append(str(ROOT / "tests"))  # for the seeded weights and the stand-ins
reuse_freed_memory()


def model_settings(name: str) -> dict[str, Any]:
    """The settings that build a reference model on COCO. `name` is a folder of the Darknet models or the exports."""
    (file,) = [*(DATA / "models" / name).glob("*.weights"), *(DATA / "exports" / name).glob("*.onnx*")]
    if file.suffix == ".xz":
        WORK.mkdir(parents=True, exist_ok=True)
        (WORK / file.stem).write_bytes(lzma.decompress(file.read_bytes()))
        file = WORK / file.stem
    return {"model": file if file.suffix == ".onnx" else file.with_suffix(".cfg"), "out": WORK / name, **IMAGES}


def seeded_yolov3() -> dict[str, Any]:
    """The settings that build the full YOLOv3 with random weights, which serve for timing."""
    from support.models import seeded_weights

    weights = WORK / "seeded.weights"
    if not weights.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        weights.write_bytes(seeded_weights(OFFICIAL_CFGS["yolov3"]))
    return {"model": "yolov3", "weights": weights, "calib": IMAGES["calib"], "out": WORK / "yolov3"}


def prepared(name: str, seed: int = 0) -> tuple[Model, np.ndarray]:
    """The frozen model and its calibration images, as the tasks make them."""
    with redirect_stdout(sys.stderr):  # a benchmark prints only its table
        out = yolo2dpu.build("freeze", "dataset", "validation", seed=seed, **model_settings(name))
    model = load_float(out)
    return model, calibration_inputs(Settings(out=out), model, 256)


def feed(images: np.ndarray) -> Feed:
    """Preprocessed images as calibration takes them, in equal batches."""
    return Feed(np.split(images, _BATCHES).__getitem__, _BATCHES)


def validation(name: str, model: Model) -> tuple[ImageSet, CocoEvaluator]:
    """The validation images that `prepared` chose for the model `name`, and an evaluator by their labels."""
    sample = ImageSet.read(WORK / name / "validation.json")
    return sample, CocoEvaluator.from_labels(sample, model.classes)


def ap(name: str, model: Model) -> float:
    """The AP, in percent, of any form of the prepared model `name`."""
    sample, evaluator = validation(name, model)
    return 100 * evaluator.score(detect_with(model, sample.photos, NO_CHECKPOINTS)).ap


def timed(command: list[str]) -> tuple[float, float]:
    """Run a command, and return its seconds and its peak memory in GB."""
    # Linux counts a parent's memory in its child's peak, so a small process stands between.
    watcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=2, check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    started = time.perf_counter()
    kilobytes = subprocess.run([sys.executable, "-c", watcher, *command], stdout=subprocess.PIPE, check=True).stdout
    return time.perf_counter() - started, json.loads(kilobytes) * 1024 / 1e9


def cli(*tasks: str, **settings: Any) -> list[str]:
    """The command line that runs these tasks with these settings."""
    return [sys.executable, "-m", "yolo2dpu", *tasks, *(f"{name}={value}" for name, value in settings.items())]


def row(*cells: Any) -> None:
    """Print a row of a Markdown table, with floats to two decimals."""
    texts = [f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(f"| {' | '.join(texts)} |", flush=True)
