"""The model that `train` starts from: model=, suited to the training part of data=."""

from typing import NamedTuple

import numpy as np

from yolo2dpu.board.model.tasks import DETECT
from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets.boxes import xywh_of
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.datasets.labels.class_matching import match_classes
from yolo2dpu.dpu.checks import require_attention_fits
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.artifacts.loaders import chosen_dpu
from yolo2dpu.pipeline.model_words import findings
from yolo2dpu.pipeline.reading import given_model, with_resize_settings
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.training_data import picture_sizes
from yolo2dpu.training import start


class Start(NamedTuple):
    """The model that training starts from, at its size, with its anchors and the new classes."""

    model: Model
    notes: list[str]  # what was chosen for it
    sides: np.ndarray  # the width and height of each box of the training part, in the input's pixels


def training_start(settings: Settings) -> Start:
    """Read model=, and suit its size, its anchors and its classes to the training part, unless settings fix them."""
    model = with_resize_settings(given_model(settings), settings)
    _require_boxes_alone(model, settings)
    training_part = ImageSet.read(settings.out / "data/train.json")
    entries = training_part.entries
    pictures = picture_sizes(entries)
    width, height = settings.size or start.suited_size(model, pictures, Dpu())
    model = model.resized(width, height)
    require_attention_fits(model.graph, chosen_dpu(settings))
    preprocessor = model.preprocessor
    notes = [f"It is trained at {preprocessor.width}x{preprocessor.height} with resize={preprocessor.resize}."]

    box_sizes = np.concatenate([xywh_of(entry.boxes)[:, 2:] for entry in entries])
    their_pictures = np.repeat(pictures, [len(entry.boxes) for entry in entries], axis=0).astype(float)
    sides = start.preprocessed_sides(box_sizes, their_pictures, preprocessor)
    if not settings.anchors:
        model, anchor_note = start.with_suited_anchors(model, sides)
        if anchor_note:
            notes.append(anchor_note)
    model, heads_note = start.with_one_to_many_heads(model)
    if heads_note:
        notes.append(heads_note)

    classes = list(training_part.categories.values())
    return Start(start.with_new_classes(model, classes, match_classes(classes, model.classes)), notes, sides)


def _require_boxes_alone(model: Model, settings: Settings) -> None:
    """Refuse a model whose heads give keypoints, masks or rotated boxes, for which there is no loss."""
    task = model.description.task
    if task != DETECT:
        raise UserError(
            f"{settings.model} has the task {task} ({findings(model.description)}), and only detectors of plain boxes "
            f"can be trained here. Train it with `yolo {task} train`, and give its export as model= without data=."
        )
