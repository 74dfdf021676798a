"""Our AP and seconds beside AMD Quark's, from the same images. Name models, or none for both.

QUARK_PYTHON is the Python of Quark's environment.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from harness import ROOT, WORK, ap, cli, model_settings, prepared, row, timed, validation

from yolo2dpu.board.model.decoder import EVALUATION_SCORE, Decoder
from yolo2dpu.board.model.detections import Detections
from yolo2dpu.board.model.preprocessing import size_of
from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.network.formats.onnx.writer import write_onnx
from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.artifacts.loaders import load_quantized

MODELS = "yolov3-tiny", "yolov8n-coco"
VARIANTS = "plain", "equalized", "adaround"


def quark(variant: str, model: Model, images: np.ndarray) -> tuple[Path, float]:
    """Quantize a model with Quark, and return the ONNX file and the seconds of Quark's quantize call."""
    folder = WORK / "quark"
    folder.mkdir(parents=True, exist_ok=True)
    result = folder / f"{variant}.onnx"
    (folder / "float.onnx").write_bytes(write_onnx(model.graph))
    np.save(folder / "images.npy", images)
    python = Path(os.environ["QUARK_PYTHON"])
    environment = os.environ | {"PATH": f"{python.parent}:{os.environ['PATH']}"}  # it compiles its own ops
    arguments = [str(ROOT / "benchmarks/quark_peer.py"), variant, "float.onnx", "images.npy", result.name]
    subprocess.run([str(python), *arguments], cwd=folder, env=environment, stdout=sys.stderr, check=True)
    return result, float(result.with_suffix(".seconds").read_text())


def onnx_ap(name: str, path: Path, model: Model) -> float:
    """The AP, in percent, of an ONNX file that was made from `model`, as ONNX Runtime runs it unoptimized."""
    import onnxruntime  # after yolo2dpu, which switches its telemetry off

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    decoder = Decoder(model.description, EVALUATION_SCORE)
    sample, evaluator = validation(name, model)
    each_image = []
    for photo in sample.photos:
        picture = photo.pixels()
        outputs = session.run(None, {model.graph.input.name: as_float(model.preprocessor.preprocess(picture)[None])})
        each_image.append(decoder.decode(outputs, [1] * len(outputs), size_of(picture)))
    return 100 * evaluator.score(Detections.of_images(each_image)).ap


def compare(name: str) -> None:
    """Print a row for each quantizer on the model `name`."""
    model, images = prepared(name)
    row(name, "float", ap(name, model), "")
    out = WORK / "beside_quark"
    for refine in "no", "yes":
        shutil.rmtree(out, ignore_errors=True)
        seconds, _ = timed(cli("quantize", refine=refine, **model_settings(name) | {"out": out}))
        row(name, f"ours, refine={refine}", ap(name, load_quantized(out)), round(seconds))
    for variant in VARIANTS:
        path, seconds = quark(variant, model, images)
        row(name, f"Quark, {variant}", onnx_ap(name, path, model), round(seconds))


if __name__ == "__main__":
    row("model", "quantizer", "AP", "seconds")
    for name in sys.argv[1:] or MODELS:
        compare(name)
