"""The parts of data= as training takes them: pictures to learn from, and a score on others."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from yolo2dpu.board.model.decoder import EVALUATION_SCORE, Decoder
from yolo2dpu.board.model.detections import Detections
from yolo2dpu.board.model.preprocessing import size_of
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS, Arrays, Checkpoints
from yolo2dpu.datasets.image_set import Entry, ImageSet
from yolo2dpu.datasets.images import preprocessed, read_header
from yolo2dpu.datasets.sampling import shuffled
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.model import Model
from yolo2dpu.network.runner import runner
from yolo2dpu.pipeline.evaluation.found import Found
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.training.training_set import Example, TrainingSet

_MOST_JUDGED = 100  # pictures
_HEADROOM = 1.4  # the largest zoom of a view
_WORTH_KEEPING = 4  # times the pixels that are needed. A phone's photograph takes longer to decode than to learn from


def training_set_for(model: Model, settings: Settings, cache: Checkpoints = NO_CHECKPOINTS) -> TrainingSet:
    learnt, judged = (ImageSet.read(settings.out / f"data/{name}.json") for name in ("train", "valid"))
    judged = replace(
        judged, entries=sorted(shuffled(judged.entries, 0), key=lambda entry: not entry.boxes)[:_MOST_JUDGED]
    )
    images, labels = preprocessed(judged.photos, model.preprocessor), CocoEvaluator.from_labels(judged, model.classes)
    sizes, decoder = picture_sizes(judged.entries).tolist(), Decoder(model.description, EVALUATION_SCORE)

    def score(graph: Graph) -> tuple[float, float]:
        run, found = runner(graph), []
        for start in range(0, len(images), 4):
            for index, heads in enumerate(zip(*run(images[start : start + 4]), strict=True), start):
                found.append(decoder.decode(list(map(np.nan_to_num, heads)), [1] * len(heads), tuple(sizes[index])))
        result = labels.score(Found.of(found))
        return result.ap, result.ap50

    def example(index: int) -> Example:
        return _example(learnt.entries[index], model, cache)

    return TrainingSet(len(learnt.entries), example, score, settings.mirror, settings.recolour)


def picture_sizes(entries: Sequence[Entry]) -> np.ndarray:
    return np.array([read_header(entry.photo.path, str(entry.photo.path)).upright for entry in entries])


def _example(entry: Entry, model: Model, cache: Checkpoints) -> Example:
    (size,) = picture_sizes([entry])
    needed = np.minimum(np.multiply(model.preprocessor.placement(tuple(size))[2:], _HEADROOM).round().astype(int), size)

    def shrunk() -> Arrays:
        return {"pixels": cv2.resize(entry.photo.pixels(), tuple(needed.tolist()), interpolation=cv2.INTER_AREA)}

    is_large = size.prod() > _WORTH_KEEPING * needed.prod()
    pixels = cache.remember(entry.photo.sha256, shrunk)["pixels"] if is_large else entry.photo.pixels()
    boxes = [box for box in entry.boxes if box.label in model.classes]
    corners = np.reshape([(box.left, box.top, box.left + box.width, box.top + box.height) for box in boxes], (-1, 4))
    corners = corners * np.tile(size_of(pixels) / size, 2)
    class_indices = np.array([model.classes.index(box.label) for box in boxes], int)
    ignored = np.array([box.ignored for box in boxes], bool)
    return Example(pixels, Detections(corners, np.ones(len(boxes)), class_indices, model.classes, ignored=ignored))
