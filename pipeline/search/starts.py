"""Which models a search with data= may start from, and their licences. Nothing heavy is imported at first."""

from pathlib import Path

from yolo2dpu.network.formats.named_models import NAMED_MODELS
from yolo2dpu.pipeline.settings import USUAL_START, Settings
from yolo2dpu.pipeline.sources import is_onnx, model_source

# The most promising first. None has a licence that would bind a product that contains it.
DEFAULT_STARTS = USUAL_START, "yolov4-tiny", "yolox-tiny", "yolov3-tiny"
UNKNOWN_LICENCE = "not stated"
_LONGEST_LICENCE = 40  # characters of a file's own text that are shown


def starting_settings(settings: Settings) -> list[Settings]:
    """The settings with each model that may be started from as their model=."""
    if settings.models:
        names = settings.models
    elif settings.start == USUAL_START and not settings.model:
        names = DEFAULT_STARTS
    else:
        names = (str(settings.start),)
    return [settings.model_copy(update={"model": name}) for name in names]


def licence_of(settings: Settings) -> str:
    """The licence of the model that the settings name: a published model's, or what an ONNX file says of itself."""
    source = model_source(settings)
    if source.file is None:
        return NAMED_MODELS[source.name].licence.partition(". ")[0]
    return _stated_licence(source.file.path) if is_onnx(settings) else UNKNOWN_LICENCE


def _stated_licence(path: Path) -> str:
    """The name of the licence in an ONNX file's metadata, where Ultralytics' exports have it."""
    import onnx

    metadata = {entry.key: entry.value for entry in onnx.load(path, load_external_data=False).metadata_props}
    name = metadata.get("license", "").partition("(")[0].strip().removesuffix(" License")
    return name[:_LONGEST_LICENCE] if name and name.isprintable() else UNKNOWN_LICENCE
