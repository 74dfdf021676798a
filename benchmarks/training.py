"""Training YOLOv3-tiny on BCCD: AP50 against minutes, and then the same model pruned by half and fine-tuned."""

from harness import DATA, WORK, cli, model_settings, row, timed

import yolo2dpu
from yolo2dpu.pipeline.artifacts.schemas.compilation import Compilation
from yolo2dpu.pipeline.artifacts.schemas.evaluation import Evaluation
from yolo2dpu.pipeline.artifacts.schemas.training import Training

CYCLES_PER_MS = 150e3  # at 150 MHz


def train_and_package(settings: dict[str, object]) -> None:
    """Print the time and memory of the whole command, and each evaluation of its training."""
    seconds, gigabytes = timed(cli("package", **settings))
    row("package, seconds", round(seconds), "GB", gigabytes)
    row("minutes", "AP50 on the valid part", "AP")
    for epoch in Training.read(settings["out"]).history:
        row(epoch.seconds / 60, 100 * epoch.ap50, 100 * epoch.ap)


def evaluate(title: str, settings: dict[str, object]) -> None:
    """Print the estimated time of a build, and the accuracy of each form of its model on the test part."""
    out = yolo2dpu.build("evaluate", "rehearse", **settings)
    row(title, "AP50 on the test part", "AP", f"{Compilation.read(out).cycles / CYCLES_PER_MS:.1f} ms")
    for form, result in Evaluation.read(out).results.items():
        row(form, 100 * result.ap50, 100 * result.ap)


if __name__ == "__main__":
    bccd = {"model": model_settings("yolov3-tiny")["model"], "data": DATA / "bccd", "out": WORK / "bccd"}
    train_and_package(bccd)
    evaluate("as trained", bccd)
    evaluate("prune=0.5 finetune=300", bccd | {"prune": 0.5, "finetune": 300})
