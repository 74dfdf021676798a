"""Any model to our own graph, and to frozen.pb for other tools."""

from dataclasses import replace

from yolo2dpu.common._console import say, warn
from yolo2dpu.common._errors import UserError
from yolo2dpu.pipeline._settings import Settings
from yolo2dpu.pipeline._sources import is_demo, is_elf, model_source
from yolo2dpu.pipeline._task import Job, Task


def _check(settings: Settings) -> None:
    model_source(settings)
    if is_elf(settings):
        raise UserError(f"{settings.model} is compiled already. `inspect` reads it; to package it, give it as elf=.")


def _run(job: Job) -> None:
    from yolo2dpu.datasets._downloads import fetch
    from yolo2dpu.network._colours import with_colours_reversed
    from yolo2dpu.network._formats.darknet.official import OFFICIAL
    from yolo2dpu.network._model import keep_classes
    from yolo2dpu.network._model_files import ModelFile
    from yolo2dpu.network._reading import read_model

    settings, source = job.settings, model_source(job.settings)
    if is_demo(settings):
        say("  No model= was given, so this is the built-in demo: a small YOLOv3 that finds shapes.")
    file = source.file
    if file is None:
        official = OFFICIAL[str(settings.model)]
        file = ModelFile("darknet", fetch(f"{settings.model}.weights", official.urls, official.sha256))
    nodes = settings.input_nodes, settings.output_nodes
    model = read_model(file, source.cfg, source.names, settings.size, *nodes, anchors=source.anchors)
    if settings.channel_order == "bgr":
        model = model.with_graph(with_colours_reversed(model.graph), "Swapped red and blue in the first layer.")
    reason = "as resize= says" if settings.resize else "as the model's file tells" if model.resize else "by default"
    model = replace(model, resize=settings.resize or model.resize)
    say(f"  Pictures are fitted with resize={model.fitting.resize}, {reason}.")
    if settings.classes:
        model = keep_classes(model, settings.classes)
    for note in model.notes:
        say(f"  {note}")
    for warning in model.warnings:
        warn(warning)

    from yolo2dpu.pipeline._built import save_float  # TensorFlow, which a refused model need not wait for

    save_float(model, job.target)


def _show(settings: Settings) -> None:
    say(f"Wrote {settings.out / 'frozen.pb'} and {settings.out / 'model.json'}.")


TASK = Task(
    "freeze",
    "read the model, fold its batch norms and rewrite it to fit the DPU",
    _run,
    makes=("model.npz", "model.json", "frozen.pb"),
    settings=("size", "input_nodes", "output_nodes", "classes", "anchors", "masks", "resize", "channel_order"),
    reads=lambda settings: model_source(settings).files(),
    facts=lambda settings: [model_source(settings).official_name],
    is_demos=is_demo,
    check=_check,
    show=_show,
)
