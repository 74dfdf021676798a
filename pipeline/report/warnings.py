"""The warnings that bear on the report's figures, gathered from every task that it builds on."""

from collections.abc import Iterator

from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.artifacts import loaders
from yolo2dpu.pipeline.artifacts.schemas.evaluation import Evaluation
from yolo2dpu.pipeline.artifacts.schemas.training import Data
from yolo2dpu.pipeline.artifacts.stages import Calibration
from yolo2dpu.pipeline.engine.stamps import Stamps
from yolo2dpu.pipeline.evaluation.quality_warnings import quality_warnings
from yolo2dpu.pipeline.settings import Settings

_SUBJECTS = {"labels": "Validation set", "scoring": "Scoring", "board": "The board's results"}


def page_warnings(settings: Settings, model: Model, evaluation: Evaluation) -> dict[str, str]:
    """The subject of each warning, by its text. One that only repeats the verdict is left out."""
    subjects: dict[str, str] = {}
    for subject, text in _all_warnings(settings, model, evaluation):
        if not (evaluation.verdict and evaluation.verdict.text in text):
            subjects.setdefault(text, subject)
    return subjects


def _all_warnings(settings: Settings, model: Model, evaluation: Evaluation) -> Iterator[tuple[str, str]]:
    """Yield the subject and the text of each warning, with those that bear most directly on the figures first."""
    stamps = Stamps(settings.out)
    yield from (("Model", text) for text in model.warnings)
    yield from ((_SUBJECTS[caveat.about], caveat.text) for caveat in evaluation.warnings)
    if settings.data:
        yield from (("Data", text) for text in Data.read(settings.out).notes)
        yield from (("Training", text) for text in quality_warnings(settings, stamps, ["train"]))
    yield from (("Calibration", text) for text in loaders.calibration_set(settings.out).notes)
    yield from (("Calibration", text) for text in Calibration.read(settings.out).warnings)
    yield from (("Quantization", text) for text in quality_warnings(settings, stamps, ["quantize"]))
