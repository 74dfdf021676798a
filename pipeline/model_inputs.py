"""What several tasks ask about the model that the settings name. Importing this brings nothing heavy."""

from collections.abc import Sequence
from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_names
from yolo2dpu.pipeline.artifacts.schemas.training import Data
from yolo2dpu.pipeline.settings import PIXEL_SETTINGS, Settings
from yolo2dpu.pipeline.sources import deploy_model_path, is_demo, model_source

# Those that change how the model's file is read.
READING_SETTINGS = (
    "size",
    "input_nodes",
    "output_nodes",
    "anchors",
    "masks",
    "family",
    "resize",
    "padding",
    *PIXEL_SETTINGS,
)


def deploy_model_files(settings: Settings) -> dict[str, Path | None]:
    """The files of model= by what they are, if it is quantized already. Any other model is read only by `freeze`."""
    return model_source(settings).files() if deploy_model_path(settings) else {}


def require_anchors(settings: Settings) -> None:
    """Refuse a model whose boxes could not be decoded, since neither its file nor a setting describes its heads."""
    source = model_source(settings)
    if not (source.cfg or settings.anchors or source.may_hold_heads):
        raise UserError(
            f"{settings.model} has no anchors, so its boxes cannot be decoded. "
            f"Add cfg= with the Darknet cfg that it was made from, or anchors=."
        )


def scores_board_alone(settings: Settings) -> bool:
    """Whether a board's results on the user's images are given with no model. The demo then does not stand in."""
    return bool(settings.detections and settings.val and is_demo(settings))


def model_classes(settings: Settings) -> Sequence[str]:
    """The names of all the model's classes, before classes= drops any. It is empty for a model with no heads."""
    from yolo2dpu.network.formats.reading import class_names, read_architecture
    from yolo2dpu.pipeline.reading import given_model

    if settings.data:
        return Data.read(settings.out).classes
    source = model_source(settings)
    if source.cfg:
        return class_names(read_architecture(source.cfg), source.names)
    if source.names:
        return read_names(source.names)
    return given_model(settings).classes if source.may_hold_heads else ()
