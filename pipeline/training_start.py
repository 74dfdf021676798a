"""The model that `train` starts from: model=, suited to the training part of data=."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yolo2dpu.board.model.tasks import DETECT
from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets.boxes import labels_of, xywh_of
from yolo2dpu.datasets.image_set import Entry, ImageSet
from yolo2dpu.datasets.labels.class_matching import match_classes
from yolo2dpu.dpu.checks import require_attention_fits
from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.artifacts.loaders import chosen_dpu
from yolo2dpu.pipeline.model_words import findings
from yolo2dpu.pipeline.reading import given_model, with_resize_settings
from yolo2dpu.pipeline.settings import Settings, as_text
from yolo2dpu.training import start
from yolo2dpu.training.views import Objects, choose_view


class Start(NamedTuple):
    """The model that training starts from, at its size, with its tiles, its anchors and the new classes."""

    model: Model
    notes: list[str]  # what was chosen for it
    sides: np.ndarray  # the width and height of each box of the training part, in the input's pixels


def training_start(settings: Settings, training_part: ImageSet | None = None) -> Start:
    """Read model=, and suit its size, tiles, anchors and classes to the training part, unless settings fix them.

    The part is the output folder's, unless it is given.
    """
    model = with_resize_settings(given_model(settings), settings)
    _require_boxes_alone(model, settings)
    training_part = training_part or ImageSet.read(settings.out / "data/train.json")
    pictures = picture_sizes(training_part.entries)
    objects = objects_in(training_part.entries, pictures)
    size, tiling = choose_view(model, pictures, objects, settings.size, settings.tiles)
    model = replace(model.resized(*size), tiling=tiling)
    require_attention_fits(model.graph, chosen_dpu(settings))
    preprocessor = model.preprocessor
    on_tiles = f", on {tiling} tiles of each picture" if tiling else ""
    notes = [f"It is trained at {as_text(size)} with resize={preprocessor.resize}{on_tiles}."]

    sides = objects.input_sides(preprocessor, tiling)
    if tiling:
        sides = np.minimum(sides, size)  # the network sees no more of a box than one tile has
    if not settings.anchors:
        model, anchor_note = start.with_suited_anchors(model, sides)
        if anchor_note:
            notes.append(anchor_note)
    model, heads_note = start.with_one_to_many_heads(model)
    if heads_note:
        notes.append(heads_note)
    model = start.with_box_voting(model)

    classes = list(training_part.categories.values())
    return Start(start.with_new_classes(model, classes, match_classes(classes, model.classes)), notes, sides)


def picture_sizes(entries: Sequence[Entry]) -> np.ndarray:
    """Each upright picture's width and height, as [pictures, 2]."""
    return np.array([entry.photo.header().upright for entry in entries])


def objects_in(entries: Sequence[Entry], pictures: np.ndarray) -> Objects:
    """The boxes of some entries, whose pictures have those sizes. Ignored ones, such as crowds, are no objects."""
    each_picture = [entry.boxes[~entry.boxes.ignored] for entry in entries]
    sides = np.concatenate([xywh_of(boxes)[:, 2:] for boxes in each_picture])
    their_pictures = np.repeat(pictures, list(map(len, each_picture)), axis=0).astype(float)
    return Objects(sides, their_pictures, np.array([label for boxes in each_picture for label in labels_of(boxes)]))


def _require_boxes_alone(model: Model, settings: Settings) -> None:
    """Refuse a model whose heads give keypoints, masks or rotated boxes, for which there is no loss."""
    task = model.description.task
    if task != DETECT:
        raise UserError(
            f"{settings.model} has the task {task} ({findings(model.description)}), and only detectors of plain boxes "
            f"can be trained here. Train it with `yolo {task} train`, and give its export as model= without data=."
        )
