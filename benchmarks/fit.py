"""`fit` on BCCD for 30 frames a second, and whether `package` then gives the model that it chose.

Arguments such as fit_minutes=20 or models=a.onnx,b.cfg replace the settings below.
"""

import shutil
import sys
from pathlib import Path

from harness import CYCLES_PER_MS, DATA, WORK, cli, model_settings, row, timed

import yolo2dpu
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.pipeline.artifacts.loaders import load_quantized
from yolo2dpu.pipeline.artifacts.schemas.compilation import Compilation
from yolo2dpu.pipeline.artifacts.schemas.evaluation import Evaluation
from yolo2dpu.pipeline.artifacts.schemas.fit import Fit
from yolo2dpu.pipeline.artifacts.trainings import kept_trainings
from yolo2dpu.pipeline.evaluation.detecting import detect_with
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator
from yolo2dpu.pipeline.search.outcome import tables_of

STARTS = "yolox-nano-coco", "yolov4-tiny", "yolov3-tiny"  # the default starts that the reference data has


def search(settings: dict[str, object]) -> Fit:
    """Run the search in an empty folder, and print its time, its memory and its tables."""
    out = Path(settings["out"])
    shutil.rmtree(out, ignore_errors=True)
    seconds, gigabytes = timed(cli("fit", **settings))
    fit = Fit.read(out)
    row("the whole command, minutes", seconds / 60, "of", fit.most_minutes, "GB", gigabytes)
    for table in tables_of(fit):
        for cells in table.header, *table.rows:
            row(*cells)
    print(*fit.notes, fit.outcome, sep="\n")
    return fit


def valid_ap(out: Path) -> float:
    """The AP of an output folder's int8 model on the valid part."""
    model = load_quantized(out)
    valid = ImageSet.read(out / "data/valid.json")
    return CocoEvaluator.from_labels(valid, model.classes).score(detect_with(model, valid.photos, NO_CHECKPOINTS)).ap


def check_package(fit: Fit, out: Path) -> None:
    """Package the choice, print its figures beside the search's, and fail if they differ or it trained again."""
    trainings = len(kept_trainings(out))
    yolo2dpu.build("package", "evaluate", out=out)
    ap = valid_ap(out)
    dpu_ms = Compilation.read(out).cycles / CYCLES_PER_MS
    row("", "int8 AP on the valid part", "estimated DPU ms")
    row("chosen", 100 * fit.best.score, fit.best.estimated_ms)
    row("packaged", 100 * ap, dpu_ms)
    row("int8 AP on the test part", 100 * Evaluation.read(out).results["int8"].ap)
    assert fit.minutes <= fit.most_minutes
    assert fit.best.fps >= fit.fps
    assert all(other.score <= fit.best.score for other in fit.candidates if other.fps >= fit.fps)
    assert len(kept_trainings(out)) == trainings
    assert abs(ap - fit.best.score) < 1e-9
    assert abs(dpu_ms - fit.best.estimated_ms) < 0.01


if __name__ == "__main__":
    models = ",".join(str(model_settings(name)["model"]) for name in STARTS)
    given = dict(argument.split("=", 1) for argument in sys.argv[1:])
    bccd = {"data": DATA / "bccd", "fps": 30, "models": models, "out": WORK / "fit"} | given
    check_package(search(bccd), Path(bccd["out"]))
