"""A narrower float model, also saved for Darknet."""

from yolo2dpu.common._console import say
from yolo2dpu.common._errors import UserError
from yolo2dpu.pipeline._settings import Settings
from yolo2dpu.pipeline._stage import Job, Stage


def _check(settings: Settings) -> None:
    if not settings.prune:
        raise UserError("prune needs the share of the DPU's cycles to remove. Add prune=0.25, for example.")


def _run(job: Job) -> None:
    from yolo2dpu.calibration._diagnostics import sum_moments
    from yolo2dpu.calibration._pruning import prune
    from yolo2dpu.network._formats.darknet.writer import write_darknet
    from yolo2dpu.pipeline._built import calibration_images, chosen_dpu, load_float, save_float

    settings, model = job.settings, load_float(job.out)
    images = calibration_images(job.out, model.graph)
    pruned = prune(model, settings.prune, images, chosen_dpu(settings), settings.seed, job.checkpoints)
    say(f"  {pruned.notes[-1]}")
    save_float(pruned, job.target / "pruned")
    try:
        pruned.require_heads("A Darknet cfg")
        cfg, weights = write_darknet(pruned, sum_moments(pruned.graph, images[:16]))
    except UserError as error:
        say(f"  {error}")
        return
    job.path("pruned/pruned.cfg").write_text(cfg)
    job.path("pruned/pruned.weights").write_bytes(weights)
    job.path("pruned/pruned.names").write_text("\n".join(pruned.classes) + "\n", "utf-8")


STAGE = Stage(
    "prune",
    "remove the channels that matter least per DPU cycle, and refit the rest (with prune=)",
    _run,
    needs=lambda _: ["freeze", "dataset"],
    settings=("prune", "seed"),
    inputs=lambda settings: [settings.dcf or ""],
    check=_check,
    show=lambda settings: say(f"The pruned model is in {settings.out / 'pruned'}."),
)
