"""The quantized network, trained further to match the float original."""

from yolo2dpu.common._console import say
from yolo2dpu.common._errors import UserError
from yolo2dpu.pipeline._settings import Settings
from yolo2dpu.pipeline._stage import Job, Stage
from yolo2dpu.pipeline._tasks.shared import float_stage


def _check(settings: Settings) -> None:
    if not settings.finetune:
        raise UserError("finetune needs a number of steps. Add finetune=500, for example.")


def _run(job: Job) -> None:
    from yolo2dpu.calibration._positions import Positions
    from yolo2dpu.calibration._training.finetuning import finetune
    from yolo2dpu.pipeline import _built as built

    settings, original = job.settings, built.load_float(job.out)
    quantized = built.load_calibration(job.out / "calibration.json", built.load_to_quantize(settings).graph)
    images = built.calibration_images(job.out, original.graph)
    graph, before, after = finetune(original, quantized, images, settings.finetune, settings.seed, job.checkpoints)
    outcome = (
        f"leaves {after / before:.0%} of the error"
        if after < before
        else "did no better, so the weights stay as they were"
    )
    say(f"  On images held aside, fine-tuning {outcome}.")
    facts = {"steps": settings.finetune, "error_before": before, "error_after": after}
    built.save_calibration(job.path("finetune.json"), Positions.of(graph), graph, facts)


STAGE = Stage(
    "finetune",
    "train the quantized network to match the float one, without labels (with finetune=)",
    _run,
    needs=lambda settings: ["freeze", float_stage(settings), "dataset", "calibrate"],
    settings=("finetune", "seed"),
    check=_check,
    show=lambda settings: say(f"Wrote {settings.out / 'finetune.json'}."),
)
