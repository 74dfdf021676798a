"""A result that is plainly bad says so at the end of every task that builds on it, with the likely cause."""

from collections.abc import Collection, Iterator

from yolo2dpu.common.files import read_json
from yolo2dpu.pipeline.artifacts.schemas import Evaluation, Quantization, Training
from yolo2dpu.pipeline.engine.stamps import Stamps
from yolo2dpu.pipeline.settings import Settings

BROKEN_AGREEMENT = 0.4
_BROKEN_DECIBELS = 6
_POORLY_TRAINED = 0.3  # AP50


def troubles(settings: Settings, stamps: Stamps, tasks: Collection[str]) -> Iterator[str]:
    """`tasks` are those behind the result. An evaluation counts too, if it was of this very model."""
    if "train" in tasks:
        training = Training.read(settings.out)
        yield from training.warnings if len(tasks) > 2 else ()  # `train` itself has just said them
        if training.best.ap50 < _POORLY_TRAINED:
            yield (
                f"training reached an AP50 of only {100 * training.best.ap50:.0f}. Give it more minutes= or pictures, "
                f"and check the boxes in {settings.out / 'trained/augmented.jpg'}."
            )
    if "quantize" not in tasks:
        return
    made, notes = Quantization.read(settings.out), read_json(settings.out / "dataset.json")["notes"]
    yield from made.model["warnings"]
    yield from (note for note in notes if "almost flat" in note)
    if stamps.was_made_from("evaluate", "quantize") and (settings.out / Evaluation.FILE).exists():
        evaluation = Evaluation.read(settings.out)
        if evaluation.verdict and evaluation.verdict.culprit != "nothing":
            yield f"on {evaluation.source}: {evaluation.verdict.text}"
            return
    if made.float_boxes == 0:
        yield (
            f"the float model finds nothing on {made.images} calibration images, so the calibration may be poor. "
            "Check that they show its classes, and that the weights belong to the cfg. `report` tells more."
        )
    elif made.agreement is not None and made.agreement < BROKEN_AGREEMENT:
        yield f"the int8 model agrees only {made.agreement:.0%} with the float one. {_remedy(settings)}"
    elif made.agreement is None and made.snr_db < _BROKEN_DECIBELS:
        yield f"the int8 outputs are only {made.snr_db:.1f} dB above their noise. {_remedy(settings)}"


def _remedy(settings: Settings) -> str:
    if not settings.refine:
        return "Some channels are probably far larger than others, which refine=yes mends."
    return (
        "Lower prune=."
        if settings.prune
        else "Calibrate on more images, like those it will see. `report` shows the layer."
    )


def agreement_line(settings: Settings) -> str:
    made = Quantization.read(settings.out)
    if made.agreement is None:
        return f"Its int8 outputs are {made.snr_db:.1f} dB above their noise, on {made.images} calibration images."
    return f"Its agreement with the float model is {made.agreement:.0%}, on {made.images} calibration images."
