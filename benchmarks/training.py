"""Training YOLOv3-tiny on BCCD: AP50 against minutes, and then the same model pruned by half and fine-tuned."""

from harness import DATA, WORK, cli, model_settings, row, timed

import yolo2dpu
from yolo2dpu.pipeline.artifacts.schemas import Compilation, Evaluation, Training

settings = {"model": model_settings("yolov3-tiny")["model"], "data": DATA / "bccd", "out": WORK / "bccd"}
seconds, gigabytes = timed(cli("package", **settings))
row("package, seconds", round(seconds), "GB", gigabytes)
row("minutes", "AP50 on the valid part", "AP")
for epoch in Training.read(settings["out"]).history:
    row(epoch.seconds / 60, 100 * epoch.ap50, 100 * epoch.ap)
for extra in {}, {"prune": 0.5, "finetune": 300}:
    out = yolo2dpu.build("evaluate", "rehearse", **settings, **extra)
    row(extra or "as trained", "AP50 on the test part", "AP", f"{Compilation.read(out).cycles / 150e3:.1f} ms")
    for form, result in Evaluation.read(out).results.items():
        row(form, 100 * result.ap50, 100 * result.ap)
