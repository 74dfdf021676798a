"""Train the quantized network further: on the labels of data=, or else to match the float original."""

import hashlib
from pathlib import Path
from typing import Any

from yolo2dpu.common.console import say
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json
from yolo2dpu.pipeline.artifacts.schemas.quantization import Quantization
from yolo2dpu.pipeline.artifacts.trainings import examples_digest
from yolo2dpu.pipeline.engine.stamps import digest_of
from yolo2dpu.pipeline.engine.task import Job, Work
from yolo2dpu.pipeline.settings import Settings


def _check(settings: Settings) -> None:
    """Refuse to fine-tune for no steps."""
    if not settings.finetune:
        raise UserError("finetune needs a number of steps. Add finetune=500, for example.")


def _run(job: Job) -> None:
    """Fine-tune the calibrated model (quantization-aware training), and write finetune.json and its weights."""
    from yolo2dpu.calibration.positions import Positions
    from yolo2dpu.pipeline.artifacts.loaders import calibration_feed, load_float
    from yolo2dpu.pipeline.artifacts.stages import Calibration, Finetuning
    from yolo2dpu.pipeline.training_data import training_set_for
    from yolo2dpu.training.finetuning import finetune

    settings = job.settings
    original = load_float(job.out)
    quantized = Calibration.read(job.out).load_graph(settings)
    feed = calibration_feed(settings, original)
    training_set = training_set_for(original, settings, job.checkpoints.within("pictures")) if settings.data else None
    graph, before, after = finetune(
        original, quantized, feed.sample, settings.finetune, settings.seed, job.checkpoints, training_set
    )
    if after < before:
        say(f"  On the hold-out images, fine-tuning leaves {after / before:.1%} of the error.")
    else:
        say("  On the hold-out images, fine-tuning did no better, so the weights stay as they were.")
    Finetuning(
        positions=Positions.of(graph),
        adjusted_weights=Finetuning.save_model(job.target, original.with_graph(graph)),
        steps=settings.finetune,
        error_before=before,
        error_after=after,
    ).write(job.target)


def _learns_from(settings: Settings) -> dict[str, str]:
    """Digests of the models, the preprocessing and the pictures of a fine-tuning, under the keys that are stored."""
    out = settings.out
    description = read_json(settings.out / "model.json", Quantization.NEWEST)
    calibration = read_json(out / "calibration.json")
    calibrated_from = "pruned/model.npz" if settings.prune else "model.npz"
    archives = [name for name in ("model.npz", calibrated_from, calibration["adjusted_weights"]) if name]
    checksums = {name: _arrays_in(out / name) for name in set(archives)}  # without pruning, the first two are one file
    contents: dict[str, Any] = {
        "arrays": [checksums[name] for name in archives],
        "fitting": [description[key] for key in ("width", "height", "resize", "padding")],
        "positions": calibration["positions"],
        "pictures": [image["sha256"] for image in read_json(out / "dataset.json")["images"]],
        "examples": examples_digest(out) if settings.data else None,
    }
    if "tiling" in description:
        contents["fitting"].append(description["tiling"])
    return {name: digest_of(value) for name, value in contents.items()}


def _arrays_in(path: Path) -> list[str]:
    """The sorted checksums of the values of an .npz file's arrays, whichever release's names and types they have."""
    import numpy as np

    with np.load(path) as stored:
        arrays = (stored[name].astype(np.float32) + 0 for name in stored if name != "header")  # -0.0 + 0 is 0.0
        return sorted(hashlib.sha256(array.tobytes()).hexdigest() for array in arrays)


WORK = Work(
    run=_run,
    makes=("finetune.json", "finetune.npz"),
    settings=("finetune", "seed", "mirror", "recolour"),
    learns_from=_learns_from,
    example="data=my-photos prune=0.5 finetune=300",
    also_takes=("data",),
    check=_check,
    show=lambda settings: say(f"Wrote {settings.out / 'finetune.json'}."),
)
