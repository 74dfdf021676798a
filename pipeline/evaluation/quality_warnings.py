"""Warnings that a result is plainly bad, with the likely cause, for the end of every task that builds on it.

They are read from the output folder's JSON files, so nothing heavy is imported.
"""

from collections.abc import Collection, Iterator

from yolo2dpu.common.files import read_json
from yolo2dpu.pipeline.artifacts.schemas.evaluation import SHAPE_TITLES, Evaluation
from yolo2dpu.pipeline.artifacts.schemas.quantization import Quantization
from yolo2dpu.pipeline.artifacts.schemas.training import Training
from yolo2dpu.pipeline.engine.stamps import Stamps
from yolo2dpu.pipeline.settings import Settings

BROKEN_AGREEMENT = 0.4
_BROKEN_DECIBELS = 6
_POORLY_TRAINED = 0.3  # AP50


def quality_warnings(settings: Settings, stamps: Stamps, tasks: Collection[str]) -> Iterator[str]:
    """The warnings about a result. `tasks` are the one that made it and all that this one builds on."""
    if "train" in tasks:
        training = Training.read(settings.out)
        if set(tasks) != {"data", "train"}:  # `train` itself has just said them
            yield from training.warnings
        if training.best.ap50 < _POORLY_TRAINED:
            yield (
                f"training reached an AP50 of only {100 * training.best.ap50:.0f}. Give it more minutes= or pictures, "
                f"and check the boxes in {settings.out / 'trained/augmented.jpg'}."
            )
    if "quantize" in tasks:
        quantization = Quantization.read(settings.out)
        yield from quantization.model["warnings"]
        yield from read_json(settings.out / "dataset.json").get("warnings", [])
        if fault := _evaluated_fault(settings, stamps) or _quick_check_fault(settings, quantization):
            yield fault


def agreement_line(settings: Settings) -> str:
    """A sentence on how close the int8 model is to the float one, by the quick check that `quantize` made."""
    quantization = Quantization.read(settings.out)
    images = f"on {quantization.images} calibration images"
    if quantization.agreement is None:
        return f"Its int8 outputs are {quantization.snr_db:.1f} dB above their noise, {images}."
    figures = f"{quantization.agreement:.0%}"
    if quantization.shape_kind and quantization.shape_agreement is not None:
        figures += (
            f" by upright boxes and {quantization.shape_agreement:.0%} by {SHAPE_TITLES[quantization.shape_kind]}"
        )
    return f"Its agreement with the float model is {figures}, {images}."


def _evaluated_fault(settings: Settings, stamps: Stamps) -> str | None:
    """The fault that `evaluate` found, if it has run on this very quantized model and found one."""
    if not stamps.was_made_from("evaluate", "quantize") or not (settings.out / Evaluation.FILE).exists():
        return None
    evaluation = Evaluation.read(settings.out)
    if evaluation.verdict and evaluation.verdict.tone == "bad":
        return f"on {evaluation.source}: {' '.join(evaluation.verdict.sentences)}"
    return None


def _quick_check_fault(settings: Settings, quantization: Quantization) -> str | None:
    """The fault, if any, that `quantize` saw when it compared float and int8 on a few calibration images."""
    if quantization.float_boxes == 0:
        return (
            f"the float model finds nothing on {quantization.images} calibration images, so the calibration may be "
            "poor. Check that they show its classes, and that size= suits the model. `report` tells more."
        )
    if quantization.agreement is not None and quantization.agreement < BROKEN_AGREEMENT:
        return f"the int8 model agrees only {quantization.agreement:.0%} with the float one. {_remedy(settings)}"
    by_shapes = quantization.shape_agreement
    if quantization.shape_kind and by_shapes is not None and by_shapes < BROKEN_AGREEMENT:
        shapes = SHAPE_TITLES[quantization.shape_kind]
        return f"the int8 model's {shapes} agree only {by_shapes:.0%} with the float one's. {_remedy(settings)}"
    if quantization.agreement is None and quantization.snr_db < _BROKEN_DECIBELS:
        return f"the int8 outputs are only {quantization.snr_db:.1f} dB above their noise. {_remedy(settings)}"
    return None


def _remedy(settings: Settings) -> str:
    """What to try first for an int8 model that is far from the float one."""
    if not settings.refine:
        return "Some channels are probably far larger than others, which refine=yes mends."
    if settings.prune:
        return "Lower prune=."
    return "Calibrate on more images, like those it will see. `report` shows the layer."
