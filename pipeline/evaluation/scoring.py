"""Scoring found boxes through pycocotools: against labels, or against another model's boxes."""

import contextlib
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import repeat
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from yolo2dpu.board.model.decoder import DEFAULT_SCORE
from yolo2dpu.board.model.detections import Detections
from yolo2dpu.board.model.suppression import MAX_ROTATED_BOXES
from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets.boxes import labels_of, true_boxes, xywh_of
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.datasets.labels.class_matching import canonical, match_classes
from yolo2dpu.network.model import unnamed_classes
from yolo2dpu.pipeline.evaluation.average_precision import Matches, Score

_MOST_BOXES = 100  # of one class on one image, as in COCO's own AP
_LIKE_SPELLING = 0.75  # difflib's ratio
_AREAS = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}  # COCO's sizes of objects


@dataclass(frozen=True, eq=False)
class CocoEvaluator:
    """The true boxes of a set of images, by which a model's boxes get COCO's AP.

    As in COCO, a *category* is a class of the labels. A model's classes may be others, and in another order.
    shape_scoring.py has the subclasses that match by keypoints, masks and rotated boxes.
    """

    truth: Detections  # of all the images. Its classes are the categories
    image_count: int  # how many
    category_of: list[int | None]  # for each class of the model, the index of its category, if the labels have it
    most_boxes: int = _MOST_BOXES  # of one class on one image. Only the best are scored
    also_scored: tuple[int, ...] = ()  # categories whose objects count as missed if no class has their name

    @classmethod
    def from_labels(cls, sample: ImageSet, classes: Sequence[str]) -> "CocoEvaluator":
        """An evaluator by a set's labels, for a model with these classes. The set must have a box of one of them."""
        category_names = _category_names(list(dict.fromkeys(sample.categories.values())), classes)
        categories = list(dict.fromkeys(category_names.values()))
        category_of = match_classes(classes, categories)
        if all(index is None for index in category_of):
            raise _no_class_in_common(classes, categories, sample.source)
        index_of = {label: categories.index(name) for label, name in category_names.items()}
        each_image = [entry.boxes for entry in sample.entries]
        truth = true_boxes(
            np.concatenate([xywh_of(boxes) for boxes in each_image]),
            np.array([index_of[label] for boxes in each_image for label in labels_of(boxes)], int),
            categories,
            ignored=np.concatenate([boxes.ignored for boxes in each_image]),
            image_indices=np.repeat(np.arange(len(each_image)), list(map(len, each_image))),
        )
        evaluator = cls(truth, len(each_image), category_of, also_scored=misspelt_categories(classes, categories))
        if not evaluator.is_scored.any():
            raise UserError(f"the labels of {sample.source} have no box of any class of the model. Use other images.")
        return evaluator

    @classmethod
    def from_detections(cls, found: Detections, images: int) -> "CocoEvaluator | None":
        """An evaluator that takes a model's confident boxes on that many images for the truth. None if it has none."""
        truth = confident(found)
        return cls(truth, images, list(range(len(found.classes))), most_scored(found)) if truth else None

    @property
    def categories(self) -> Sequence[str]:
        """The names of the labels' classes."""
        return self.truth.classes

    @property
    def matched_categories(self) -> list[int]:
        """The sorted indices of the categories that are scored: those that the model has a class for, or should."""
        return sorted({index for index in (*self.category_of, *self.also_scored) if index is not None})

    @property
    def is_scored(self) -> np.ndarray:
        """A mask of the true boxes that the model should find: those of its classes that are not ignored."""
        return np.asarray(np.isin(self.truth.class_indices, self.matched_categories) & ~self.truth.ignored)

    @property
    def objects_by_class(self) -> dict[str, int]:
        """How many objects are scored in each category that has any."""
        counts = np.bincount(self.truth.class_indices[self.is_scored])
        return {self.categories[index]: int(counts[index]) for index in np.flatnonzero(counts).tolist()}

    @property
    def objects_by_size(self) -> dict[str, int]:
        """How many objects are scored in each size that has any. As in pycocotools, one on a border is in both."""
        areas = xywh_of(self.truth[self.is_scored])[:, 2:].prod(axis=1)
        counts = {size: int(np.sum((areas >= least) & (areas <= most))) for size, (least, most) in _AREAS.items()}
        return {size: count for size, count in counts.items() if count}

    def scored_truth(self, classes: Sequence[str]) -> Detections:
        """The true boxes that the model should find, with its own `classes` in place of the categories.

        The names of `also_scored` follow those classes.
        """
        boxes = self.truth[self.is_scored]
        category_of = [*self.category_of, *self.also_scored]
        indices = np.array([category_of.index(category) for category in boxes.class_indices.tolist()], int)
        return _with_classes(boxes, indices, (*classes, *(self.categories[index] for index in self.also_scored)))

    def by_category(self, found: Detections) -> Detections:
        """A model's boxes with categories in place of its classes. Those that have no category are dropped."""
        known = found[np.array([self.category_of[index] is not None for index in found.class_indices.tolist()], bool)]
        indices = np.array([self.category_of[index] for index in known.class_indices.tolist()], int)
        return _with_classes(known, indices, self.categories)

    def score(self, found: Detections, by_size: bool = False) -> Score:
        """Match a model's boxes on all the images with the true ones, and compute the AP of each category.

        `by_size` adds the AP of each size of object, for which pycocotools matches them all again.
        """
        areas = _AREAS if by_size else {}
        with contextlib.redirect_stdout(io.StringIO()):  # pycocotools prints its progress
            evaluation = self._evaluation(self._as_coco(self.truth), self._as_coco(self.by_category(found)))
            evaluation.params.catIds = self.matched_categories
            evaluation.params.areaRng = [[0, np.inf], *areas.values()]
            evaluation.params.maxDets = [self.most_boxes]
            evaluation.evaluate()
            evaluation.accumulate()
        # The axes are IoU thresholds, recalls, categories, ranges of area, and limits on the boxes.
        category_ap = evaluation.eval["precision"][:, :, :, 0, 0].mean(axis=1)
        has_objects = category_ap[0] >= 0  # pycocotools gives -1 to a category without any
        names = [self.categories[index] for index in np.array(self.matched_categories)[has_objects]]
        by_category_area_and_image = np.array(evaluation.evalImgs, object).reshape(len(has_objects), 1 + len(areas), -1)
        records = [list(filter(None, row)) for row in by_category_area_and_image[:, 0]]
        matches = [Matches.from_coco(row) for row in records if row]
        precisions = {size: evaluation.eval["precision"][:, :, :, index, 0] for index, size in enumerate(areas, 1)}
        size_ap = {size: float(each[each >= 0].mean()) for size, each in precisions.items() if each.max() >= 0}
        return Score(category_ap[:, has_objects], names, matches, self.image_count, size_ap)

    def _evaluation(self, truth: Any, found: Any) -> Any:
        """pycocotools' evaluation of two results of `_as_coco`, before it is run."""
        return COCOeval(truth, found, "bbox")

    def _shape_fields(self, boxes: Detections) -> Iterable[dict[str, Any]]:
        """For each box, the further fields of its annotation that `_evaluation` needs."""
        return repeat({}, len(boxes))

    def _as_coco(self, boxes: Detections) -> Any:
        """Boxes, whose classes are the categories, as an indexed data set of pycocotools."""
        columns = boxes.image_indices, xywh_of(boxes), boxes.class_indices, boxes.scores, boxes.ignored
        rows = zip(*(column.tolist() for column in columns), self._shape_fields(boxes), strict=True)
        dataset = COCO()
        dataset.dataset = {
            "images": [{"id": index} for index in range(self.image_count)],
            "categories": [{"id": index} for index in range(len(self.categories))],
            "annotations": [
                {
                    "id": number,
                    "image_id": image,
                    "category_id": category,
                    "bbox": xywh,
                    "area": xywh[2] * xywh[3],
                    "score": score,
                    "iscrowd": int(ignored),
                    **shape,
                }
                for number, (image, xywh, category, score, ignored, shape) in enumerate(rows, 1)
            ],
        }
        dataset.createIndex()
        return dataset


def _with_classes(boxes: Detections, class_indices: np.ndarray, classes: Sequence[str]) -> Detections:
    """The same boxes, with their classes as indices of other names."""
    changed = boxes.replace(class_indices=class_indices)
    changed.classes = classes
    return changed


def most_scored(found: Detections) -> int:
    """How many boxes of this kind are scored on one picture."""
    return _MOST_BOXES if found.rotated is None else MAX_ROTATED_BOXES


def to_be_scored(found: Detections) -> Detections:
    """One picture's boxes, which are best first, without the weakest if they have shapes, which take much memory."""
    has_shapes = found.keypoints is not None or found.masks is not None or found.rotated is not None
    return found[: most_scored(found)] if has_shapes else found


def confident(found: Detections) -> Detections:
    """The boxes that a user would be shown: those with at least the default score."""
    return found[found.scores >= DEFAULT_SCORE]


def agreement(reference: Detections, found: Detections, images: int) -> float | None:
    """The AP of `found` on that many images, with the confident boxes of `reference` as the truth, if it has any."""
    evaluator = CocoEvaluator.from_detections(reference, images)
    return evaluator.score(found).ap if evaluator else None


def misspelt_categories(classes: Sequence[str], categories: Sequence[str]) -> tuple[int, ...]:
    """The indices of the categories that a model seems to have under names that the labels lack.

    That is all that it lacks if it has just as many such names, and otherwise those that are spelt much like one.
    """
    category_of = match_classes(classes, categories)
    spare = [canonical(name) for name, index in zip(classes, category_of, strict=True) if index is None]
    lacking = [index for index in range(len(categories)) if index not in category_of]
    if len(lacking) == len(spare):
        return tuple(lacking)
    return tuple(
        index for index in lacking if get_close_matches(canonical(categories[index]), spare, 1, _LIKE_SPELLING)
    )


def _category_names(labels: list[str], classes: Sequence[str]) -> dict[str, str]:
    """Map each label to its category's name. Labels that spell one class of the model share the first spelling."""
    first_spelling: dict[int, str] = {}
    return {
        label: label if index is None else first_spelling.setdefault(index, label)
        for label, index in zip(labels, match_classes(labels, classes), strict=True)
    }


def _no_class_in_common(classes: Sequence[str], categories: Sequence[str], source: str) -> UserError:
    """The error for a model that has none of the labels' classes."""
    if tuple(classes) == unnamed_classes(len(classes)):
        hint = "Give the model's names=."
    else:
        hint = "Check names= and labels=, or map them with rename=."
    return UserError(
        f"none of the model's classes ({', '.join(classes[:4])}, ...) is in the labels of {source} "
        f"({', '.join(categories[:4])}, ...). {hint}"
    )
