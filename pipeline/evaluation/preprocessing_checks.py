"""Would the float model score clearly better if its pictures, or its labels, were taken another way?"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from yolo2dpu.common.checkpoints import Checkpoints
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.datasets.images import read_header
from yolo2dpu.datasets.orientation import turned
from yolo2dpu.network.model import Model
from yolo2dpu.network.pixels import Pixels, taking_rgb
from yolo2dpu.pipeline.evaluation.detecting import detect_all
from yolo2dpu.pipeline.evaluation.found import Found
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator, Score, TrueBoxes, loss_intervals

_FOR_COLOURS, _FOR_RESIZING = 100, 500  # pictures. The wrong colours cost far more than the wrong shape
_LEAST_GAIN = 0.005


def preprocessing_checks(
    model: Model,
    found: Found,
    sample: ImageSet,
    labels: CocoEvaluator,
    checkpoints: Checkpoints,
    scheduler: str | None,
) -> Iterator[str]:
    """`found` has the model's boxes on the sample. Each finding is a sentence, with its fix."""
    others = []
    if model.preprocessor.channels == 3:
        order = "rgb" if model.trained_on.channel_order == "bgr" else "bgr"
        fix = f"it seems to be trained on {order.upper()}, so add channel_order={order}"
        swapped = model.with_graph(taking_rgb(model.graph, Pixels("bgr")))
        others.append(("With red and blue swapped", swapped, _FOR_COLOURS, fix))
    resize = "letterbox" if model.preprocessor.resize == "stretch" else "stretch"
    others.append(
        (f"With pictures fitted by {resize}", replace(model, resize=resize), _FOR_RESIZING, f"add resize={resize}")
    )
    for index, (title, other, most, fix) in enumerate(others):
        count = min(most, len(sample.entries))
        first = replace(labels, truth=_where(labels.truth, labels.truth.images < count), images=count)
        if np.isin(first.truth.categories[~first.truth.ignored], np.array(labels.category_of, float)).any():
            boxes = detect_all({"": other}, sample.photos[:count], checkpoints.within(f"look {index}"), scheduler)[""]
            yield from _if_better(title, first.score(boxes), first.score(found[found.images < count]), fix)
    usual = labels.score(found)
    for title, truth, fix in _other_readings(sample, labels.truth):
        yield from _if_better(title, replace(labels, truth=truth).score(found), usual, fix)


def _where(truth: TrueBoxes, chosen: np.ndarray) -> TrueBoxes:
    return TrueBoxes(*(values[chosen] for values in vars(truth).values()))


def _other_readings(sample: ImageSet, truth: TrueBoxes) -> Iterator[tuple[str, TrueBoxes, str]]:
    moved = replace(truth, origins=truth.origins + truth.sides / 2)
    yield "With the labels moved by half their size", moved, "their x and y seem to be corners, and must be centres"
    corners = np.hstack([truth.origins, truth.origins + truth.sides])
    rotated = [(index, photo) for index, photo in enumerate(sample.photos) if photo.orientation != 1]
    for index, photo in rotated:
        size, there = read_header(photo.path, str(photo.path)).upright * 2, truth.images == index
        corners[there] = turned(corners[there] / size, photo.orientation) * size
    if rotated:
        fix = "they were drawn without the EXIF rotation, so remove that from the pictures"
        other = replace(truth, origins=corners[:, :2], sides=corners[:, 2:] - corners[:, :2])
        yield f"With the labels of {len(rotated)} rotated picture(s) turned too", other, fix


def _if_better(title: str, other: Score, usual: Score, fix: str) -> Iterator[str]:
    if other.ap - usual.ap > _LEAST_GAIN and loss_intervals(other, {"": usual})[""][0] > 0:
        yield f"{title}, the float model scores {100 * other.ap:.1f} AP in place of {100 * usual.ap:.1f}: {fix}."
