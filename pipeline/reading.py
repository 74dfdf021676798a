"""The model that the settings describe, read from the user's own files."""

from dataclasses import replace

from yolo2dpu.datasets.downloads import fetch
from yolo2dpu.network.formats.darknet.official import OFFICIAL
from yolo2dpu.network.formats.model_files import ModelFile
from yolo2dpu.network.formats.reading import read_model
from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.settings import PIXEL_SETTINGS, Settings
from yolo2dpu.pipeline.sources import model_source


def given_model(settings: Settings) -> Model:
    """Read and legalize the float model that the settings name. Official weights are downloaded if need be."""
    source = model_source(settings)
    file = source.file
    if file is None:
        official = OFFICIAL[source.official_name]
        file = ModelFile("darknet", fetch(f"{source.official_name}.weights", official.urls, official.sha256))
    pixels = {name: getattr(settings, name) for name in PIXEL_SETTINGS if getattr(settings, name)}
    return read_model(
        file,
        source.cfg,
        source.names,
        settings.size,
        settings.input_nodes,
        settings.output_nodes,
        anchors=source.anchors,
        family=settings.family,
        pixels=pixels,
    )


def with_resize_settings(model: Model, settings: Settings) -> Model:
    """The model with resize= and padding= in place of its own, where they are set."""
    padding = model.padding if settings.padding is None else settings.padding
    return replace(model, resize=settings.resize or model.resize, padding=padding)
