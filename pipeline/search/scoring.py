"""Scoring every model of a search on the same images, by the same measure."""

from dataclasses import replace

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.common.checkpoints import Checkpoints
from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.datasets.sampling import shuffled
from yolo2dpu.pipeline.artifacts.schemas.base import Size
from yolo2dpu.pipeline.artifacts.schemas.evaluation import SHAPE_TITLES
from yolo2dpu.pipeline.engine.stamps import digest_of
from yolo2dpu.pipeline.evaluation.detecting import detect_with
from yolo2dpu.pipeline.evaluation.diagnosis import why_unusable
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator
from yolo2dpu.pipeline.evaluation.shape_scoring import (
    shape_evaluator_from_detections,
    shape_evaluator_from_labels,
    shape_kind_of,
)
from yolo2dpu.pipeline.search.float_model import FloatModel
from yolo2dpu.pipeline.search.subject import validation_file
from yolo2dpu.pipeline.settings import Settings

_MOST_IMAGES = 500


class Scorer:
    """Scores models by the images' labels, or without any by their agreement with the first float model it is given."""

    def __init__(self, settings: Settings, kept: Checkpoints) -> None:
        self._settings = settings
        self._kept = kept
        images = ImageSet.read(settings.out / validation_file(settings))
        if len(images.entries) > _MOST_IMAGES:  # otherwise they keep their order, which breaks ties in AP
            images = replace(images, entries=shuffled(images.entries, 0)[:_MOST_IMAGES])
        self.images = images
        self.float_scores: dict[tuple[FloatModel, Size], float] = {}
        self.measure = ""  # the name of what the scores are, once there is one
        self._evaluator: CocoEvaluator | None = None

    def float_score(self, source: FloatModel, size: Size) -> float:
        """A float model's score at an input size."""
        if (source, size) not in self.float_scores:
            self.float_scores[source, size] = self.score(self._float_boxes(source, size))
        return self.float_scores[source, size]

    def score(self, found: Detections) -> float:
        """The score of a model's boxes on all the images."""
        if self._evaluator is None:
            self._evaluator, self.measure = _evaluator(self.images, found)
        return self._evaluator.score(found).ap

    def refuse_if_unusable(self, source: FloatModel, size: Size) -> None:
        """Stop with the report's diagnosis if a float model's boxes match almost no label at an input size."""
        if not self.images.categories:
            return
        model = source.model.resized(*size)
        labels = CocoEvaluator.from_labels(self.images, model.classes)
        if diagnosis := why_unusable(model, self._float_boxes(source, size), self.images, labels, source.settings):
            raise UserError(f"fit has nothing to choose from. {diagnosis}")

    def _float_boxes(self, source: FloatModel, size: Size) -> Detections:
        """A float model's boxes on the images, from an earlier search if it has them."""
        kept = self._kept.within(f"float-{digest_of([source.key, size])}")
        return detect_with(source.model.resized(*size), self.images.photos, kept, self._settings.scheduler)


def _evaluator(validation: ImageSet, float_boxes: Detections) -> tuple[CocoEvaluator, str]:
    """An evaluator by the set's labels, or else by the float model's results on it, and the name of what it measures.

    A model with keypoints, masks or rotated boxes is judged by those, so labels count only if they have them.
    """
    images = len(validation.entries)
    kind = shape_kind_of(float_boxes)
    by_shapes = f" by {SHAPE_TITLES[kind]}" if kind else ""
    labels = CocoEvaluator.from_labels(validation, float_boxes.classes) if validation.categories else None
    if labels and kind:
        labels = shape_evaluator_from_labels(labels, validation, float_boxes)
    if labels:
        return labels, f"AP{by_shapes}"
    evaluator = (
        shape_evaluator_from_detections(float_boxes, images)
        if kind
        else CocoEvaluator.from_detections(float_boxes, images)
    )
    if evaluator is None:
        raise UserError(
            f"the float model finds nothing in {validation.source}, so fit has nothing to go by. Run `report`."
        )
    return evaluator, f"agreement{by_shapes}"
