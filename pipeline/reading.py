"""The model that the settings describe, read from the user's own files."""

from dataclasses import replace

from yolo2dpu.datasets.downloads import fetch
from yolo2dpu.network.formats.model_files import ModelFile, identify
from yolo2dpu.network.formats.named_models import NAMED_MODEL_SIZE, NAMED_MODELS
from yolo2dpu.network.formats.reading import read_model
from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.settings import PIXEL_SETTINGS, Settings
from yolo2dpu.pipeline.sources import model_source


def given_model(settings: Settings) -> Model:
    """Read and legalize the float model that the settings name. A named model is downloaded if need be."""
    source = model_source(settings)
    file = source.file or _downloaded(source.name)
    size = settings.size or (NAMED_MODEL_SIZE if source.is_named_onnx else None)  # an official cfg has that size
    pixels = {name: getattr(settings, name) for name in PIXEL_SETTINGS if getattr(settings, name)}
    return read_model(
        file,
        source.cfg,
        source.names,
        size,
        settings.input_nodes,
        settings.output_nodes,
        anchors=source.anchors,
        family=settings.family,
        pixels=pixels,
        backbone_seed=settings.seed if settings.data else None,
    )


def _downloaded(name: str) -> ModelFile:
    """The file of a named model, from the cache. If it has to be downloaded, its licence is shown first."""
    model = NAMED_MODELS[name]
    notice = f"  {name} will be downloaded. Its licence: {model.licence}."
    return identify(fetch(model.file, model.urls, model.sha256, notice=notice))


def with_resize_settings(model: Model, settings: Settings) -> Model:
    """The model with resize= and padding= in place of its own, where they are set."""
    padding = model.padding if settings.padding is None else settings.padding
    return replace(model, resize=settings.resize or model.resize, padding=padding)
