"""Any model to our own graph, and to frozen.pb for other tools."""

from typing import TYPE_CHECKING

from yolo2dpu.common.console import say, warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.model_files import PADDLE_CONFIG
from yolo2dpu.pipeline.engine.task import Job, Task
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.sources import is_demo, is_elf, is_onnx, model_source
from yolo2dpu.pipeline.tasks.shared import READING_SETTINGS

if TYPE_CHECKING:
    from yolo2dpu.network.model import Model


def _check(settings: Settings) -> None:
    model_source(settings)
    if not settings.data and (
        idle := {"minutes", "epochs", "mirror", "recolour", "run_size"} & settings.model_fields_set
    ):
        raise UserError(f"{min(idle)}= is for training. Add data=, or remove it.")
    if is_elf(settings):
        raise UserError(f"{settings.model} is compiled already. `inspect` reads it; to package it, give it as elf=.")


def _run(job: Job) -> None:
    from yolo2dpu.network.model import keep_classes
    from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations

    settings = job.settings
    if settings.data:
        from yolo2dpu.pipeline.artifacts.loaders import load_float

        model = load_float(job.out / "trained")
        model = model.resized(*settings.run_size) if settings.run_size else model
    else:
        model = _read_aloud(settings)
    if settings.classes:
        model = keep_classes(model, settings.classes)
    for note in with_piecewise_activations(model).notes:
        say(f"  {note}")
    for warning in model.warnings:
        warn(warning)

    from yolo2dpu.pipeline.artifacts.loaders import save_float

    save_float(model, job.target)


def _read_aloud(settings: Settings) -> "Model":
    from yolo2dpu.network.pixels import Pixels
    from yolo2dpu.pipeline.reading import given_model, with_resize_settings

    if is_demo(settings):
        say("  No model= was given, so this is the built-in demo: a small YOLOv3 that finds shapes.")
    model = given_model(settings)
    reason = _why_fitted_so(model, settings)
    model = with_resize_settings(model, settings)
    padding = "" if model.resize == "stretch" else f" and padding={model.padding}"
    say(f"  Pictures are fitted with resize={model.preprocessor.resize}{padding}, {reason}.")
    if is_onnx(settings) or model.trained_on != Pixels():
        say(f"  It was trained on {model.trained_on}.")
    if model_source(settings).may_hold_heads and model.heads:
        _say_heads(model)
    return model


def _why_fitted_so(model: "Model", settings: Settings) -> str:
    source = model_source(settings)
    if settings.resize:
        return "as resize= says"
    if not model.resize:
        return "by default"
    if source.file and is_onnx(settings) and not (source.cfg or source.file.is_ours):
        if any(path.name == PADDLE_CONFIG for path in source.file.parts()):
            return f"as {PADDLE_CONFIG} tells"
        return "which is its family's usual value. If it was trained otherwise, give resize= and padding="
    return "as the model's file tells"


def _say_heads(model: "Model") -> None:
    names = ", ".join(model.classes[:6]) + (", ..." if model.classes[6:] else "")
    say(
        f"  It takes {model.preprocessor.width}x{model.preprocessor.height}, "
        f"and has {len(model.classes)} class(es): {names}"
    )
    for index, head in enumerate(model.heads):
        anchors = " ".join(f"{width:g},{height:g}" for width, height in head.anchors)
        having = f"has anchors {anchors}" if head.coding.has_anchors else "needs no anchors"
        say(f"  The head at stride {int(model.description.stride(index))} {having}.")


def _show(settings: Settings) -> None:
    say(f"Wrote {settings.out / 'frozen.pb'} and {settings.out / 'model.json'}.")


TASK = Task(
    "freeze",
    "read the model, fold its batch norms and rewrite it to fit the DPU",
    _run,
    makes=("model.npz", "model.json", "frozen.pb"),
    needs=lambda settings: ["train:trained/model.npz", "train:trained/model.json"] if settings.data else [],
    settings=(*READING_SETTINGS, "classes", "run_size", "force"),
    reads=lambda settings: model_source(settings).files(),
    facts=lambda settings: [model_source(settings).official_name],
    is_demos=is_demo,
    check=_check,
    show=_show,
)
