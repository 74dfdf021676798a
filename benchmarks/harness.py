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
from yolo2dpu.calibration.recipe import Feed
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS
from yolo2dpu.common.machine import reuse_freed_memory
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.network.formats.darknet.official import OFFICIAL
from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.artifacts.loaders import calibration_images, load_float
from yolo2dpu.pipeline.evaluation.detecting import detect_all
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator

ROOT = Path(__file__).resolve().parent.parent
DATA = (ROOT / os.environ.get("YOLO2DPU_DATA", "../shared/data")).resolve()
WORK = ROOT / "out/benchmarks"
IMAGES = {
    "calib": DATA / "coco/train2017",
    "val": DATA / "coco/val2017",
    "labels": DATA / "coco/annotations/instances_val2017.json",
}

sys.path.append(str(ROOT / "tests"))  # for the seeded weights and the stand-ins
reuse_freed_memory()


def model_settings(name: str) -> dict[str, Any]:
    """`name` is a folder of the Darknet models or of the exports."""
    (file,) = [*(DATA / "models" / name).glob("*.weights"), *(DATA / "exports" / name).glob("*.onnx*")]
    if file.suffix == ".xz":
        WORK.mkdir(parents=True, exist_ok=True)
        (WORK / file.stem).write_bytes(lzma.decompress(file.read_bytes()))
        file = WORK / file.stem
    return {"model": file if file.suffix == ".onnx" else file.with_suffix(".cfg"), "out": WORK / name, **IMAGES}


def seeded_yolov3() -> dict[str, Any]:
    from support.models import seeded_weights

    weights = WORK / "seeded.weights"
    if not weights.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        weights.write_bytes(seeded_weights(OFFICIAL["yolov3"].cfg))
    return {"model": "yolov3", "weights": weights, "calib": IMAGES["calib"], "out": WORK / "yolov3"}


def prepared(name: str, seed: int = 0) -> tuple[Model, np.ndarray]:
    """The frozen model and its calibration images, as the tasks make them."""
    with redirect_stdout(sys.stderr):  # a benchmark prints only its table
        out = yolo2dpu.build("freeze", "dataset", "validation", seed=seed, **model_settings(name))
    model = load_float(out)
    return model, calibration_images(out, model.preprocessor, 256)


def feed(images: np.ndarray) -> Feed:
    return Feed(np.split(images, 8), 8)


def validation(name: str, model: Model) -> tuple[ImageSet, CocoEvaluator]:
    sample = ImageSet.read(WORK / name / "validation.json")
    return sample, CocoEvaluator.from_labels(sample, model.classes)


def ap(name: str, model: Model) -> float:
    sample, labels = validation(name, model)
    return 100 * labels.score(detect_all({"": model}, sample.photos, NO_CHECKPOINTS)[""]).ap


def timed(command: list[str]) -> tuple[float, float]:
    """A process's seconds, and its peak memory in GB."""
    # Linux counts a parent's memory in its child's peak, so a small process stands between.
    watcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=2, check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    started = time.perf_counter()
    kilobytes = subprocess.run([sys.executable, "-c", watcher, *command], stdout=subprocess.PIPE, check=True).stdout
    return time.perf_counter() - started, json.loads(kilobytes) * 1024 / 1e9


def cli(*tasks: str, **settings: Any) -> list[str]:
    return [sys.executable, "-m", "yolo2dpu", *tasks, *(f"{name}={value}" for name, value in settings.items())]


def row(*cells: Any) -> None:
    print(
        "| " + " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def quark(variant: str, model: Model, images: np.ndarray, again: bool = False) -> tuple[Path, float]:
    """Quark's quantized model and the seconds of its quantize call. QUARK_PYTHON is its environment's Python."""
    from yolo2dpu.network.formats.onnx.writer import write_onnx

    folder = WORK / "quark"
    result = folder / f"{variant}.onnx"
    if again or not result.exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "float.onnx").write_bytes(write_onnx(model.graph))
        np.save(folder / "images.npy", images)
        python = Path(os.environ["QUARK_PYTHON"])
        environment = os.environ | {"PATH": f"{python.parent}:{os.environ['PATH']}"}  # it compiles its own ops
        arguments = [str(ROOT / "benchmarks/quark_peer.py"), variant, "float.onnx", "images.npy", result.name]
        subprocess.run([str(python), *arguments], cwd=folder, env=environment, capture_output=True, check=True)
    return result, float(result.with_suffix(".seconds").read_text())
