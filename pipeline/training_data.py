"""The parts of data= as training takes them: pictures to train on, and a score on the hold-out pictures."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np

from yolo2dpu.board.model.decoder import EVALUATION_SCORE, Decoder
from yolo2dpu.board.model.detections import Detections
from yolo2dpu.board.model.preprocessing import size_of
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS, Arrays, Checkpoints
from yolo2dpu.common.machine import slices
from yolo2dpu.datasets.boxes import labels_of
from yolo2dpu.datasets.image_set import Entry, ImageSet
from yolo2dpu.datasets.images import preprocessed
from yolo2dpu.datasets.sampling import shuffled
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.model import Model
from yolo2dpu.network.runner import runner
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.training.training_set import Example, TrainingSet

_MOST_EVALUATED = 100  # pictures
_BATCH = 4
_LARGEST_ZOOM = 1.4  # of augmentation
_WORTH_SHRINKING = 4  # times the pixels that are needed. A phone's photograph takes longer to decode than to train on


def training_set_for(model: Model, settings: Settings, cache: Checkpoints = NO_CHECKPOINTS) -> TrainingSet:
    """The output folder's train and valid parts, for training `model`. `cache` keeps small copies of large pictures."""
    train = ImageSet.read(settings.out / "data/train.json")
    score = _scorer(model, ImageSet.read(settings.out / "data/valid.json"))

    def example(index: int) -> Example:
        return _example(train.entries[index], model, cache)

    return TrainingSet(len(train.entries), example, score, settings.mirror is not False, settings.recolour is not False)


def picture_sizes(entries: Sequence[Entry]) -> np.ndarray:
    """Each upright picture's width and height, as [pictures, 2]."""
    return np.array([entry.photo.header().upright for entry in entries])


def _scorer(model: Model, holdout: ImageSet) -> Callable[[Graph], tuple[float, float]]:
    """A function that gives the AP and AP50 of any graph with the outputs of `model`, on a sample of `holdout`."""
    with_boxes_first = sorted(shuffled(holdout.entries, 0), key=lambda entry: not entry.boxes)
    sample = replace(holdout, entries=with_boxes_first[:_MOST_EVALUATED])
    images = preprocessed(sample.photos, model.preprocessor)
    evaluator = CocoEvaluator.from_labels(sample, model.classes)
    sizes = [photo.header().upright for photo in sample.photos]
    decoder = Decoder(model.description, EVALUATION_SCORE)

    def score(graph: Graph) -> tuple[float, float]:
        """A graph's AP and AP50 on the sample."""
        run = runner(graph)
        each_image = []
        for batch in slices(len(images), _BATCH):
            outputs = [np.nan_to_num(output) for output in run(images[batch])]  # training may have diverged
            for index, size in enumerate(sizes[batch]):
                each_image.append(decoder.decode([output[index] for output in outputs], [1] * len(outputs), size))
        result = evaluator.score(Detections.of_images(each_image))
        return result.ap, result.ap50

    return score


def _example(entry: Entry, model: Model, cache: Checkpoints) -> Example:
    """An entry's picture, with its boxes of the model's classes. One far larger than the input is shrunk and cached."""
    width, height = entry.photo.header().upright
    size = np.array([width, height])
    placed = model.preprocessor.placement((width, height))
    needed = np.minimum(np.multiply((placed.width, placed.height), _LARGEST_ZOOM).round().astype(int), size)

    def shrink() -> Arrays:
        return {"pixels": cv2.resize(entry.photo.pixels(), tuple(needed.tolist()), interpolation=cv2.INTER_AREA)}

    if size.prod() > _WORTH_SHRINKING * needed.prod():
        pixels = cache.remember(entry.photo.sha256, shrink)["pixels"]
    else:
        pixels = entry.photo.pixels()
    boxes = entry.boxes[np.array([label in model.classes for label in labels_of(entry.boxes)], bool)]
    corners = boxes.corners * np.tile(size_of(pixels) / size, 2)
    class_indices = np.array([model.classes.index(label) for label in labels_of(boxes)], int)
    return Example(pixels, Detections(corners, boxes.scores, class_indices, model.classes, ignored=boxes.ignored))
