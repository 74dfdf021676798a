"""What follows from pycocotools' matching of boxes: AP, precision against recall, and confidence intervals.

AP is COCO's: interpolated precision, averaged over 101 recalls, the IoU thresholds 0.5 to 0.95, and the categories.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from yolo2dpu.common.machine import slices

_RESAMPLES = 200
_VALUES_AT_ONCE = 1 << 20  # resamples times boxes, which bounds the memory
_RECALLS = np.linspace(0, 1, 101)
# Places among the ten IoU thresholds.
_IOU_50 = 0
_IOU_75 = 5


@dataclass(frozen=True, eq=False)
class Matches:
    """One category's found boxes, best first, as pycocotools matched them. One on an ignored object is neither kind."""

    image_indices: np.ndarray  # the index of each box's image
    scores: np.ndarray
    true_positive: np.ndarray  # [IoU thresholds, boxes]
    false_positive: np.ndarray
    object_image_indices: np.ndarray  # the index of each true box's image, without the ignored ones

    @classmethod
    def from_coco(cls, records: list[dict[str, Any]]) -> "Matches":
        """Gather one category's records in `COCOeval.evalImgs`, of which there is one for each image."""
        scores = np.concatenate([record["dtScores"] for record in records])
        order = np.argsort(-scores, kind="stable")
        matched = np.concatenate([record["dtMatches"] for record in records], axis=1)[:, order] > 0
        ignored = np.concatenate([record["dtIgnore"] for record in records], axis=1)[:, order] > 0
        ids = [record["image_id"] for record in records]
        return cls(
            image_indices=np.repeat(ids, [len(record["dtScores"]) for record in records])[order],
            scores=scores[order],
            true_positive=matched & ~ignored,
            false_positive=~matched & ~ignored,
            object_image_indices=np.repeat(ids, [np.sum(record["gtIgnore"] == 0) for record in records]),
        )

    def resampled_aps(self, counts: np.ndarray) -> np.ndarray:
        """The category's AP as [IoU thresholds, resamples], if resample r had image i `counts[r, i]` times."""
        objects = np.maximum(counts[:, self.object_image_indices].sum(axis=1, keepdims=True), 1)
        weights = counts[:, self.image_indices]
        aps = []
        for is_right, is_wrong in zip(self.true_positive, self.false_positive, strict=True):
            # Recall and the interpolated precision change only at right boxes.
            right = weights[:, is_right].cumsum(axis=1)
            wrong = (weights * is_wrong).cumsum(axis=1)[:, is_right]
            precision = right / np.maximum(right + wrong, 1)
            interpolated = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]  # the best at any higher recall
            recalls_reached = np.searchsorted(_RECALLS, right / objects, "right")
            aps.append((interpolated * np.diff(recalls_reached, axis=1, prepend=0)).sum(axis=1) / len(_RECALLS))
        return np.array(aps)


class PrecisionRecall(NamedTuple):
    """Precision and recall over all classes, at an IoU of 0.5, for each threshold on the score, from the highest."""

    scores: np.ndarray  # the thresholds
    precision: np.ndarray
    recall: np.ndarray

    @property
    def f1(self) -> np.ndarray:
        """The harmonic mean of precision and recall, at each threshold."""
        return np.asarray(2 * self.precision * self.recall / np.maximum(self.precision + self.recall, 1e-12))

    @property
    def best(self) -> int:
        """The index of the threshold with the highest F1. Of several, it is the middle one."""
        ties = np.flatnonzero(self.f1 == self.f1.max())
        return int(ties[len(ties) // 2])


@dataclass(frozen=True, eq=False)
class Score:
    """How well one model's boxes match the true ones on a set of images. All figures are fractions."""

    category_ap: np.ndarray  # [IoU thresholds, categories]
    categories: list[str]  # those that have objects
    matches: list[Matches]  # for each category that has objects or boxes
    image_count: int
    by_size: dict[str, float] = field(default_factory=dict)  # the AP of each size that has objects, if it was asked for

    @property
    def ap(self) -> float:
        """The mean AP over the categories and the IoU thresholds."""
        return float(self.category_ap.mean())

    @property
    def ap50(self) -> float:
        """The mean AP over the categories, at an IoU of 0.5."""
        return float(self.category_ap[_IOU_50].mean())

    @property
    def ap75(self) -> float:
        """The mean AP over the categories, at an IoU of 0.75."""
        return float(self.category_ap[_IOU_75].mean())

    @property
    def per_class(self) -> dict[str, float]:
        """Each category's mean AP over the IoU thresholds, by name."""
        return dict(zip(self.categories, self.category_ap.mean(axis=0).tolist(), strict=True))

    @property
    def precision_recall(self) -> PrecisionRecall:
        """The precision-recall curve at every hundredth of the score, so that a threshold can be typed as shown."""
        thresholds = np.arange(99, 0, -1) / 100
        right = np.zeros(len(thresholds), int)
        wrong = np.zeros(len(thresholds), int)
        for each in self.matches:
            right += _count_reaching(each.scores[each.true_positive[_IOU_50]], thresholds)
            wrong += _count_reaching(each.scores[each.false_positive[_IOU_50]], thresholds)
        objects = sum(len(each.object_image_indices) for each in self.matches)
        precision = np.where(right + wrong > 0, right / np.maximum(right + wrong, 1), 1)
        return PrecisionRecall(thresholds, precision, right / objects)

    def resampled_ap(self, counts: np.ndarray) -> np.ndarray:
        """The mean AP of each resample r, which has image i `counts[r, i]` times, over the categories in it."""
        total = np.zeros(len(counts))
        categories = np.zeros(len(counts))
        for each in self.matches:
            if len(each.object_image_indices):
                total += each.resampled_aps(counts).mean(axis=0)
                categories += counts[:, each.object_image_indices].any(axis=1)
        return total / np.maximum(categories, 1)

    @cached_property
    def bootstrap(self) -> np.ndarray:
        """The mean AP on each of some resamples of the images. Those are the same for any score on as many images."""
        count = self.image_count
        resamples = np.random.default_rng(0).multinomial(count, [1 / count] * count, _RESAMPLES)
        most_boxes = max((len(each.scores) for each in self.matches), default=0)
        at_once = max(_VALUES_AT_ONCE // (most_boxes + 1), 1)
        return np.concatenate([self.resampled_ap(resamples[part]) for part in slices(_RESAMPLES, at_once)])


def interval(resampled: np.ndarray) -> list[float]:
    """The 95% confidence interval of a figure, from its values on the bootstrap's resamples."""
    return list(np.percentile(resampled, [2.5, 97.5]).tolist())


def _count_reaching(scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """How many of some scores, which are in falling order, are at least each threshold."""
    return np.searchsorted(-scores, -thresholds, "right")
