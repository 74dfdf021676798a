"""Would the float model score clearly better if its pictures were preprocessed, or its labels read, another way?"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.common.checkpoints import Checkpoints
from yolo2dpu.datasets.boxes import with_xywh, xywh_of
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.datasets.orientation import turned_corners
from yolo2dpu.network.model import Model
from yolo2dpu.network.pixels import Pixels, taking_rgb
from yolo2dpu.pipeline.evaluation.average_precision import Score, interval
from yolo2dpu.pipeline.evaluation.detecting import detect_with
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator

# The wrong colours cost far more than the wrong shape, so fewer pictures show it.
_PICTURES_FOR_COLOURS = 100
_PICTURES_FOR_RESIZING = 500
_LEAST_GAIN = 0.005  # in AP


class _Change(NamedTuple):
    """Another way to preprocess or to read labels, as the start and the end of a finding's sentence."""

    title: str
    fix: str


def preprocessing_checks(
    model: Model,
    found: Detections,
    sample: ImageSet,
    evaluator: CocoEvaluator,
    checkpoints: Checkpoints,
    scheduler: str | None,
) -> Iterator[str]:
    """Try the usual mistakes in preprocessing and labels, and yield a sentence, with its fix, for each that shows.

    `found` has the model's boxes on the sample, and `evaluator` the sample's labels.
    """
    for index, (change, other_model, pictures) in enumerate(_other_preprocessing(model)):
        count = min(pictures, len(sample.entries))
        on_first = replace(evaluator, truth=evaluator.truth[evaluator.truth.image_indices < count], image_count=count)
        if on_first.is_scored.any():
            kept = checkpoints.within(f"check {index}")
            boxes = detect_with(other_model, sample.photos[:count], kept, scheduler, with_masks=False)
            yield from _finding_if_better(
                change, on_first.score(boxes), on_first.score(found[found.image_indices < count])
            )
    usual = evaluator.score(found)
    for change, truth in _other_readings(sample, evaluator.truth):
        yield from _finding_if_better(change, replace(evaluator, truth=truth).score(found), usual)


def _other_preprocessing(model: Model) -> Iterator[tuple[_Change, Model, int]]:
    """The model with the other channel order, and with the other resizing, each with how many pictures to try."""
    if model.preprocessor.channels == 3:
        order = "rgb" if model.trained_on.channel_order == "bgr" else "bgr"
        fix = f"it seems to be trained on {order.upper()}, so add channel_order={order}"
        swapped = model.with_graph(taking_rgb(model.graph, Pixels("bgr")))
        yield _Change("With red and blue swapped", fix), swapped, _PICTURES_FOR_COLOURS
    resize = "letterbox" if model.preprocessor.resize == "stretch" else "stretch"
    change = _Change(f"With pictures preprocessed by {resize}", f"add resize={resize}")
    yield change, replace(model, resize=resize), _PICTURES_FOR_RESIZING


def _other_readings(sample: ImageSet, truth: Detections) -> Iterator[tuple[_Change, Detections]]:
    """The true boxes if the labels' centres were really corners, and if the labels ignored EXIF rotation."""
    moved = xywh_of(truth).copy()
    moved[:, :2] += moved[:, 2:] / 2
    fix = "their x and y seem to be corners, and must be centres"
    yield _Change("With the labels moved by half their size", fix), with_xywh(truth, moved)

    rotated = {index: photo for index, photo in enumerate(sample.photos) if photo.orientation != 1}
    if not rotated:
        return
    corners = truth.corners.copy()
    for index, photo in rotated.items():
        size = np.tile(photo.header().upright, 2)
        rows = truth.image_indices == index
        corners[rows] = turned_corners(corners[rows] / size, photo.orientation) * size
    fix = "they were drawn without the EXIF rotation, so remove that from the pictures"
    yield (
        _Change(f"With the labels of {len(rotated)} rotated picture(s) turned too", fix),
        truth.replace(corners=corners),
    )


def _finding_if_better(change: _Change, changed: Score, usual: Score) -> Iterator[str]:
    """Yield a finding if a change gains more than a trifle of AP, and more than chance would explain."""
    if changed.ap - usual.ap <= _LEAST_GAIN:
        return
    lowest_gain, _ = interval(changed.bootstrap - usual.bootstrap)
    if lowest_gain > 0:
        scores = f"{100 * changed.ap:.1f} AP in place of {100 * usual.ap:.1f}"
        yield f"{change.title}, the float model scores {scores}: {change.fix}."
