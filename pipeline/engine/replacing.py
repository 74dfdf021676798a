"""Refusals to put a lesser model's results in place of those that an output folder holds."""

from contextlib import suppress
from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json, read_names
from yolo2dpu.pipeline.artifacts.schemas.quantization import Quantization
from yolo2dpu.pipeline.artifacts.trainings import TRAININGS
from yolo2dpu.pipeline.engine.remembered import Request
from yolo2dpu.pipeline.engine.stamps import Stamps
from yolo2dpu.pipeline.engine.workspace import Workspace
from yolo2dpu.pipeline.sources import DEMO

MODEL_READERS = "freeze", "compile"  # the tasks that bring model= into the folder: a float one, or a deploy model


def refuse_the_demo_over_a_real_model(request: Request, workspace: Workspace) -> None:
    """Refuse to build the demo in a folder that holds another model's results, unless an empty model= asks for it."""
    if request.asks_for_demo:
        return
    out = request.settings.out
    model = _real_model_in(out, workspace.stamps)
    if model:
        raise UserError(
            f"{out} holds the results of {model}, which the demo's would replace. Give its settings again, "
            "or give the demo another out=. To replace them all the same, add model= with no value."
        )


def _real_model_in(out: Path, stamps: Stamps) -> str | None:
    """Words for the model whose results a folder holds. None if it holds the demo's, or no model's."""
    written = [stamp for stamp in map(stamps.load, MODEL_READERS) if stamp.ours]
    for stamp in written:
        for name in "data", "model":
            if stamp.given and name in stamp.given:
                return f"{name}={stamp.given[name]}"
    if written and written[0].given is None:  # release 1.0 kept no settings, so the classes must tell
        with suppress(UserError, KeyError):
            classes = set(read_json(out / "model.json", Quantization.NEWEST)["classes"])
            if not classes or not classes <= set(read_names(DEMO.with_suffix(".names"))):
                return "a model"
    return None


def refuse_an_untrained_model_over_a_trained_one(request: Request, workspace: Workspace) -> None:
    """Refuse model= without data= in a folder that was trained, unless that model is one of the folder's own."""
    settings = request.settings
    data = request.memory.settings.get("data") if request.memory else None
    if not data or not settings.model or "data" in request.given or settings.data:
        return
    own_folders = {settings.out.resolve() / name for name in ("trained", TRAININGS)}
    if own_folders & set(Path(settings.weights or settings.model).resolve().parents):
        return
    if workspace.trainings.usable(workspace.tasks["train"]):
        raise UserError(
            f"{settings.out} was trained on data={data}, and this run would replace its results with those of "
            f"{settings.model} untrained. Leave model= out to go on with the trained one, or give another out=. "
            "To replace them all the same, add data= with no value."
        )
