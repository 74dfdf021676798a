"""Where a model goes wrong at one threshold: which classes it confuses, and on which pictures."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.board.model.suppression import overlaps
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator

Outcome = tuple[int | None, int | None]  # a true category and the found one. None stands for no box
_LEAST_OVERLAP = 0.5
_UNMATCHED = -1


class Counts(NamedTuple):
    """The true positives, false negatives and false positives of one category."""

    right: int
    missed: int
    wrong: int


class Mistakes(NamedTuple):
    """A confusion matrix, and each image's counts. A box of the wrong class counts both as missed and as wrong."""

    confusion: Counter[Outcome]
    right: np.ndarray  # true positives
    missed: np.ndarray  # false negatives
    wrong: np.ndarray  # false positives

    @classmethod
    def none(cls, images: int) -> "Mistakes":
        """The counts for that many images, all 0."""
        return cls(Counter(), np.zeros(images, int), np.zeros(images, int), np.zeros(images, int))

    @property
    def worst_first(self) -> list[int]:
        """The indices of the images, from the one with the most mistakes."""
        return list(np.argsort(-(self.missed + self.wrong), kind="stable").tolist())

    def by_category(self) -> dict[int, Counts]:
        """The counts of each category that has an object or a box."""
        right = Counter[int | None]()
        missed = Counter[int | None]()
        wrong = Counter[int | None]()
        for (true, said), count in self.confusion.items():
            if true == said:
                right[true] += count
            else:
                missed[true] += count
                wrong[said] += count
        categories = sorted(category for category in {*right, *missed, *wrong} if category is not None)
        return {category: Counts(right[category], missed[category], wrong[category]) for category in categories}


def find_mistakes(found: Detections, evaluator: CocoEvaluator) -> Mistakes:
    """Match a model's boxes, best first on each image, with the true ones. Only classes that both have count."""
    truth = evaluator.truth[np.isin(evaluator.truth.class_indices, evaluator.matched_categories)]
    found = evaluator.by_category(found)
    mistakes = Mistakes.none(evaluator.image_count)
    for image in range(evaluator.image_count):
        outcomes = _outcomes(found.on_image(image), truth.on_image(image))
        mistakes.confusion.update(outcomes)
        mistakes.right[image] = sum(true == said for true, said in outcomes)
        mistakes.missed[image] = sum(true not in (None, said) for true, said in outcomes)
        mistakes.wrong[image] = sum(said not in (None, true) for true, said in outcomes)
    return mistakes


def _outcomes(found: Detections, truth: Detections) -> list[Outcome]:
    """The outcome of each box on one image, and of each object there that no box took.

    An unmatched box inside an ignored object of its own class, such as a crowd, has none.
    """
    objects = truth[~truth.ignored]
    crowds = truth[truth.ignored]
    partners = _match(found, objects)
    in_own_crowd = _is_inside(found, crowds) & (found.class_indices[:, None] == crowds.class_indices)
    outcomes: list[Outcome] = []
    for box, said in enumerate(found.class_indices.tolist()):
        if partners[box] != _UNMATCHED:
            outcomes.append((int(objects.class_indices[partners[box]]), said))
        elif not in_own_crowd[box].any():
            outcomes.append((None, said))
    outcomes += [(true, None) for index, true in enumerate(objects.class_indices.tolist()) if index not in partners]
    return outcomes


def _match(found: Detections, objects: Detections) -> np.ndarray:
    """For each box, the index of the object that it takes, or _UNMATCHED.

    In turn, each box takes the free object of its class that it overlaps most. Then the rest pair across classes.
    """
    ious = overlaps(found.corners, objects.corners)
    same_class = found.class_indices[:, None] == objects.class_indices
    partners = np.full(len(found), _UNMATCHED)
    is_free = np.ones(len(objects), bool)
    for allowed in same_class, ~same_class:
        for box in np.flatnonzero(partners == _UNMATCHED):
            candidates = np.where(allowed[box] & is_free, ious[box], 0)
            if candidates.max(initial=0) >= _LEAST_OVERLAP:
                partners[box] = candidates.argmax()
                is_free[partners[box]] = False
    return partners


def _is_inside(boxes: Detections, crowds: Detections) -> np.ndarray:
    """Whether at least half of each box's area lies in each crowd, as [boxes, crowds]."""
    starts = np.maximum(boxes.corners[:, None, :2], crowds.corners[:, :2])
    ends = np.minimum(boxes.corners[:, None, 2:], crowds.corners[:, 2:])
    shared_areas = (ends - starts).clip(0).prod(axis=2)
    return np.asarray(shared_areas >= _LEAST_OVERLAP * boxes.sizes.prod(axis=1)[:, None])
