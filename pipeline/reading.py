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
    source = model_source(settings)
    if (file := source.file) is None:
        official = OFFICIAL[source.official_name]
        file = ModelFile("darknet", fetch(f"{source.official_name}.weights", official.urls, official.sha256))
    pixels = {name: value for name in PIXEL_SETTINGS if (value := getattr(settings, name))}
    nodes = settings.input_nodes, settings.output_nodes
    return read_model(
        file,
        source.cfg,
        source.names,
        settings.size,
        *nodes,
        anchors=source.anchors,
        family=settings.family,
        pixels=pixels,
    )


def with_resize_settings(model: Model, settings: Settings) -> Model:
    padding = model.padding if settings.padding is None else settings.padding
    return replace(model, resize=settings.resize or model.resize, padding=padding)
