"""Drafting with a float model: the threshold that suits it, and the order in which its pictures are best checked."""

from collections.abc import Sequence
from dataclasses import replace

from yolo2dpu.board.model.decoder import DEFAULT_SCORE
from yolo2dpu.board.model.detections import Detections
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS
from yolo2dpu.common.console import track_each
from yolo2dpu.common.machine import parallel_map, slices
from yolo2dpu.datasets.drafts.candidates import Candidate
from yolo2dpu.datasets.drafts.writing import Drafted
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.datasets.images import Photo
from yolo2dpu.datasets.sampling import shuffled
from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.evaluation.detecting import detect_with
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator
from yolo2dpu.pipeline.inference import BatchDetector

_BATCH = 4
_FEWEST_TRIED = 20  # pictures
_MOST_TRIED = 100
# A few pictures may put the best threshold anywhere. Below these the drafts are clutter, and above them half empty.
_LOWEST_SCORE = 0.1
_HIGHEST_SCORE = 0.5


def best_threshold(model: Model, valid: ImageSet, train: ImageSet) -> float:
    """The threshold with a model's highest F1 on the valid part, within bounds.

    Of 30 pictures that part has three, so a small one is filled up with training pictures.
    """
    with_boxes_first = sorted(shuffled(valid.entries, 0), key=lambda entry: not entry.boxes)
    filling = shuffled(train.entries, 0)[: max(_FEWEST_TRIED - len(valid.entries), 0)]
    sample = replace(valid, entries=with_boxes_first[:_MOST_TRIED] + filling)
    found = detect_with(model, sample.photos, NO_CHECKPOINTS, with_masks=False)
    curve = CocoEvaluator.from_labels(sample, model.classes).score(found).precision_recall
    if not curve.f1.any():
        return DEFAULT_SCORE
    return min(max(float(curve.scores[curve.best]), _LOWEST_SCORE), _HIGHEST_SCORE)


def draft_pictures(model: Model, pictures: Sequence[Candidate], score: float, nms: float) -> list[Drafted]:
    """Each picture with the model's boxes of at least `score`, the least certain picture first."""
    detector = BatchDetector(model, score, nms)
    drafted = []
    for batch in track_each(slices(len(pictures), _BATCH), "drafting"):
        pixels = parallel_map(Photo.pixels, [picture.photo for picture in pictures[batch]])
        for picture, found in zip(pictures[batch], detector.detect(pixels), strict=True):
            boxes = Detections(found.corners, found.scores, found.class_indices, found.classes)  # masks take memory
            drafted.append(Drafted(picture, boxes, certainty(boxes)))
    return sorted(drafted, key=lambda each: each.certainty)


def certainty(boxes: Detections) -> float:
    """The mean score of a picture's boxes. With none it is 0, since the model may be blind to what is there."""
    return float(boxes.scores.mean()) if boxes else 0.0
