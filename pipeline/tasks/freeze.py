"""Turn any model into our own graph, and into frozen.pb for other tools."""

import math
from typing import TYPE_CHECKING

from yolo2dpu.common.console import say, warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.model_files import PADDLE_CONFIG
from yolo2dpu.network.formats.named_models import NAMED_MODEL_SIZE
from yolo2dpu.pipeline.engine.task import Job, Work
from yolo2dpu.pipeline.model_inputs import READING_SETTINGS
from yolo2dpu.pipeline.rates import BoardRates, cpu_work
from yolo2dpu.pipeline.settings import Settings, as_text
from yolo2dpu.pipeline.sources import is_demo, is_elf, is_onnx, model_source

if TYPE_CHECKING:
    from yolo2dpu.network.model import Model

_TRAINING_SETTINGS = {"minutes", "epochs", "mirror", "recolour", "run_size"}
_CLASSES_SHOWN = 6


def _check(settings: Settings) -> None:
    """Refuse a model that cannot be found or is compiled already, and training's settings without data=."""
    model_source(settings)
    unused = _TRAINING_SETTINGS & settings.model_fields_set
    if unused and not settings.data:
        raise UserError(f"{min(unused)}= is for training. Add data=, or remove it.")
    if is_elf(settings):
        raise UserError(f"{settings.model} is compiled already. `inspect` reads it; to package it, give it as elf=.")


def _run(job: Job) -> None:
    """Read the user's model or the trained one, keep only classes=, and write model.npz, model.json and frozen.pb."""
    from yolo2dpu.network.model import keep_classes
    from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations
    from yolo2dpu.pipeline.artifacts.loaders import load_float, save_float, with_tiles

    settings = job.settings
    if settings.data:
        model = load_float(job.out / "trained")
        model = model.resized(*settings.run_size) if settings.run_size else model
    else:
        model = _read_and_describe(settings)
    model = with_tiles(model, settings)
    if tiling := model.tiling:
        say(f"  Each picture is cut into {tiling} tiles that overlap by {tiling.overlap:.0%}, and run one by one.")
    if settings.classes:
        model = keep_classes(model, settings.classes)
    for note in with_piecewise_activations(model).notes:
        say(f"  {note}")
    if not (settings.size or settings.data):
        _say_rate_at_usual_size(model, settings)
    for warning in model.warnings:
        warn(warning)
    save_float(model, job.target)


def _read_and_describe(settings: Settings) -> "Model":
    """Read the model that the settings name, and print what was found or assumed about it."""
    from yolo2dpu.network.pixels import Pixels
    from yolo2dpu.pipeline.reading import given_model, with_resize_settings

    if is_demo(settings):
        say("  No model= was given, so this is the built-in demo: a small YOLOv3 that finds shapes.")
    model = given_model(settings)
    reason = _why_this_resize(model, settings)
    model = with_resize_settings(model, settings)
    padding = "" if model.resize == "stretch" else f" and padding={model.padding}"
    say(f"  Pictures are preprocessed with resize={model.preprocessor.resize}{padding}, {reason}.")
    if is_onnx(settings) or model.trained_on != Pixels():
        say(f"  It was trained on {model.trained_on}.")
    if model_source(settings).may_hold_heads and model.heads:
        _say_heads(model)
    return model


def _why_this_resize(model: "Model", settings: Settings) -> str:
    """The words that say where a model's way of resizing came from: a setting, its file, its family or the default."""
    source = model_source(settings)
    if settings.resize:
        return "as resize= says"
    if not model.resize:
        return "by default"
    if source.is_named_onnx:
        return "which is its family's usual value"
    if source.file and is_onnx(settings) and not (source.cfg or source.file.is_ours):
        if any(path.name == PADDLE_CONFIG for path in source.file.parts()):
            return f"as {PADDLE_CONFIG} tells"
        return "which is its family's usual value. If it was trained otherwise, give resize= and padding="
    return "as the model's file tells"


def _say_heads(model: "Model") -> None:
    """Print a model's input size, its first classes, and each head's stride and anchors."""
    names = ", ".join(model.classes[:_CLASSES_SHOWN])
    if len(model.classes) > _CLASSES_SHOWN:
        names += ", ..."
    say(
        f"  It takes {model.preprocessor.width}x{model.preprocessor.height}, "
        f"and has {len(model.classes)} class(es): {names}"
    )
    for index, head in enumerate(model.heads):
        anchors = " ".join(f"{width:g},{height:g}" for width, height in head.anchors)
        having = f"has anchors {anchors}" if head.coding.has_anchors else "needs no anchors"
        say(f"  The head at stride {int(model.description.stride(index))} {having}.")


def _say_rate_at_usual_size(model: "Model", settings: Settings) -> None:
    """Print the rate that size=416 would give, if the model's own input is larger and it can take that one."""
    from yolo2dpu.dpu.cycles import layer_cycles
    from yolo2dpu.network.model import total_stride
    from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations
    from yolo2dpu.pipeline.artifacts.loaders import chosen_dpu

    own = model.preprocessor.width, model.preprocessor.height
    side, _ = NAMED_MODEL_SIZE
    if not model.heads or math.prod(own) <= side**2 or side % total_stride(model.graph.layers):
        return
    # A bench's times are scaled by a compiled program's cycles, which are not known yet.
    rates = BoardRates(settings.model_copy(update={"bench": None}))

    def fps(sized: "Model") -> float:
        """The whole board's estimated frames a second for the model at one size."""
        cycles = layer_cycles(with_piecewise_activations(sized).graph, chosen_dpu(settings))
        return rates.stages(cpu_work(sized), cycles).fps

    say(
        f"  It keeps its file's size of {as_text(own)}, for an estimated {fps(model):.1f} frames a second. "
        f"size={side} would give an estimated {fps(model.resized(side, side)):.1f}, and miss more small objects."
    )


def _show(settings: Settings) -> None:
    """Print where the files for other tools are."""
    say(f"Wrote {settings.out / 'frozen.pb'} and {settings.out / 'model.json'}.")


WORK = Work(
    run=_run,
    makes=("model.npz", "model.json", "frozen.pb"),
    settings=(*READING_SETTINGS, "classes", "run_size", "tiles", "force"),
    reads=lambda settings: model_source(settings).files(),
    facts=lambda settings: [model_source(settings).official_name],
    makes_demo=is_demo,
    example="model=best.onnx size=416x320",
    also_takes=("model", "weights", "cfg", "names"),
    check=_check,
    show=_show,
)
