"""What a diagnosis works on: a float model, its boxes on some labelled pictures, and a quick way to score them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.board.model.suppression import overlaps
from yolo2dpu.datasets.images import Photo
from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.evaluation.average_precision import Matches, Score
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator

_MOST_PICTURES = 500
_IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)


@dataclass(frozen=True, eq=False)
class Case:
    """A model with its upright boxes on some pictures, and the labels of those."""

    model: Model
    photos: Sequence[Photo]
    found: Detections
    labels: CocoEvaluator

    @classmethod
    def drawn(cls, model: Model, photos: Sequence[Photo], found: Detections, labels: CocoEvaluator) -> "Case":
        """A case of a set's pictures in a seeded order, so that any first few are a fair sample.

        Those with objects come first, and a large set is cut short.
        """
        order = np.random.default_rng(0).permutation(len(photos))
        has_objects = np.isin(order, labels.truth.image_indices[labels.is_scored])
        order = np.concatenate([order[has_objects], order[~has_objects]])
        places = np.argsort(order)
        found = found.replace(image_indices=places[found.image_indices], keypoints=None, rotated=None, masks=None)
        truth = labels.truth.replace(image_indices=places[labels.truth.image_indices])
        whole = cls(model, [photos[index] for index in order.tolist()], found, replace(labels, truth=truth))
        return whole.first(_MOST_PICTURES)

    def first(self, count: int) -> "Case":
        """The case of the first pictures alone."""
        photos = self.photos[:count]
        truth = self.labels.truth
        labels = replace(self.labels, truth=truth[truth.image_indices < count], image_count=len(photos))
        return Case(self.model, photos, self.found[self.found.image_indices < count], labels)

    @cached_property
    def objects(self) -> Detections:
        """The true boxes that are not ignored, whether or not the model has their classes."""
        return self.labels.truth[~self.labels.truth.ignored]

    @property
    def pictures_by_category(self) -> np.ndarray:
        """How many pictures have an object of each category."""
        pairs = np.unique(np.column_stack([self.objects.image_indices, self.objects.class_indices]), axis=0)
        return np.bincount(pairs[:, 1], minlength=len(self.labels.categories))

    @cached_property
    def score(self) -> Score:
        """The boxes' score by pycocotools, which is the one that is quoted."""
        return self.labels.score(self.found)

    @cached_property
    def pooled(self) -> Score:
        """The boxes' score with all classes in one precision-recall curve, which is the one that is compared.

        It varies far less from sample to sample than the mean over classes, where one box may decide a class.
        As in Pascal VOC, a box can take only the object of its class that it overlaps most.
        """
        found = self.labels.by_category(self.found)
        found = found[np.argsort(-found.scores, kind="stable")]
        objects = self.labels.truth[self.labels.is_scored]
        nearest = np.zeros(len(found), int)
        nearest_iou = np.zeros(len(found))
        for boxes, rows in rows_by_picture(found, objects):
            ious = overlaps(found.corners[boxes], objects.corners[rows])
            ious *= found.class_indices[boxes, None] == objects.class_indices[rows]
            nearest[boxes] = rows[ious.argmax(axis=1)]
            nearest_iou[boxes] = ious.max(axis=1)
        is_right = np.zeros((len(_IOU_THRESHOLDS), len(found)), bool)
        for index, threshold in enumerate(_IOU_THRESHOLDS):
            close = np.flatnonzero(nearest_iou >= threshold)
            _, best = np.unique(nearest[close], return_index=True)
            is_right[index, close[best]] = True
        matches = Matches(found.image_indices, found.scores, is_right, ~is_right, objects.image_indices)
        aps = matches.resampled_aps(np.ones((1, len(self.photos)), int))
        return Score(aps, ["all"], [matches], len(self.photos))


def rows_by_picture(boxes: Detections, objects: Detections) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each picture that has both boxes and objects, the rows of each."""
    for picture in np.intersect1d(boxes.image_indices, objects.image_indices):
        yield np.flatnonzero(boxes.image_indices == picture), np.flatnonzero(objects.image_indices == picture)
