"""Refusals to put a lesser model's results in place of those that an output folder holds."""

from contextlib import suppress
from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json, read_names
from yolo2dpu.pipeline.artifacts.schemas import Quantization
from yolo2dpu.pipeline.artifacts.trainings import TRAININGS
from yolo2dpu.pipeline.engine.remembered import Request
from yolo2dpu.pipeline.engine.workspace import Workspace
from yolo2dpu.pipeline.sources import DEMO
from yolo2dpu.pipeline.tasks import TASKS


def refuse_the_demo_over_a_real_model(request: Request, workspace: Workspace) -> None:
    if request.asks_for_demo:
        return
    out = request.settings.out
    stamps = [stamp for name in ("freeze", "compile") if (stamp := workspace.stamps.load(name)).ours]
    given = [stamp.given or {} for stamp in stamps]
    models = [f"{name}={each[name]}" for each in given for name in ("data", "model") if name in each]
    if stamps and stamps[0].given is None:  # release 1.0 kept no settings, so the classes must tell
        with suppress(UserError, KeyError):
            classes = set(read_json(out / "model.json", Quantization.NEWEST)["classes"])
            if not classes or not classes <= set(read_names(DEMO.with_suffix(".names"))):
                models.append("a model")
    if models:
        raise UserError(
            f"{out} holds the results of {models[0]}, which the demo's would replace. Give its settings again, "
            "or give the demo another out=. To replace them all the same, add model= with no value."
        )


def refuse_an_untrained_model_over_a_trained_one(request: Request, workspace: Workspace) -> None:
    settings = request.settings
    data = request.memory and request.memory.settings.get("data")
    if not data or not settings.model or "data" in request.given or settings.data:
        return
    own = {settings.out.resolve() / name for name in ("trained", TRAININGS)}
    if own & set(Path(settings.weights or settings.model).resolve().parents):
        return
    if workspace.trainings.usable(TASKS["train"]):
        raise UserError(
            f"{settings.out} was trained on data={data}, and this run would replace its results with those of "
            f"{settings.model} untrained. Leave model= out to go on with the trained one, or give another out=. "
            "To replace them all the same, add data= with no value."
        )
