"""COCO AP through pycocotools, a confidence interval on a difference of two, and agreement without labels."""

import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.datasets.labels.base import match_classes
from yolo2dpu.network.model import unnamed_classes
from yolo2dpu.pipeline.evaluation.found import Found

_RESAMPLES = 200
_RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True, eq=False)
class TrueBoxes:
    images: np.ndarray
    origins: np.ndarray  # left and top
    sides: np.ndarray
    categories: np.ndarray
    ignored: np.ndarray


@dataclass(frozen=True, eq=False)
class CocoEvaluator:
    truth: TrueBoxes
    images: int
    categories: list[str]
    category_of: list[int | None]  # for each class of the model

    @classmethod
    def from_labels(cls, sample: ImageSet, classes: Sequence[str]) -> "CocoEvaluator":
        # Spellings that mean one class of the model are one category, under the first of them.
        spellings, first = list(dict.fromkeys(sample.categories.values())), dict[int | str, str]()
        meant = zip(spellings, match_classes(spellings, classes), strict=True)
        merged = {name: first.setdefault(name if index is None else index, name) for name, index in meant}
        categories = list(first.values())
        category_of = match_classes(classes, categories)
        if not any(index is not None for index in category_of):
            hint = (
                "Give the model's names=."
                if tuple(classes) == unnamed_classes(len(classes))
                else "Check names= and labels=, or map them with rename=."
            )
            raise UserError(
                f"none of the model's classes ({', '.join(classes[:4])}, ...) is in the labels of {sample.source} "
                f"({', '.join(categories[:4])}, ...). {hint}"
            )
        index_of = {name: categories.index(merged[name]) for name in spellings}
        boxes = [box for entry in sample.entries for box in entry.boxes]
        if not any(index_of[box.label] in category_of and not box.ignored for box in boxes):
            raise UserError(f"the labels of {sample.source} have no box of any class of the model. Use other images.")
        truth = TrueBoxes(
            np.repeat(np.arange(len(sample.entries)), [len(entry.boxes) for entry in sample.entries]),
            np.array([(box.left, box.top) for box in boxes], float),
            np.array([(box.width, box.height) for box in boxes], float),
            np.array([index_of[box.label] for box in boxes]),
            np.array([box.ignored for box in boxes]),
        )
        return cls(truth, len(sample.entries), categories, category_of)

    @classmethod
    def from_detections(cls, found: Found, images: int, classes: Sequence[str]) -> "CocoEvaluator | None":
        """The float model's confident boxes as the truth. None if it has none."""
        sure = found.confident
        truth = TrueBoxes(sure.images, sure.corners[:, :2], sure.sides, sure.classes, np.zeros(len(sure), bool))
        return cls(truth, images, list(classes), list(range(len(classes)))) if len(sure) else None

    def score(self, found: Found) -> "Score":
        true = self.truth
        columns = true.images, np.hstack([true.origins, true.sides]), true.categories, true.ignored
        truth = [
            {"image_id": image, "bbox": box, "category_id": category, "iscrowd": int(ignored)}
            for image, box, category, ignored in zip(*(column.tolist() for column in columns), strict=True)
        ]
        columns = found.images, np.hstack([found.corners[:, :2], found.sides]), found.classes, found.scores
        results = [
            {"image_id": image, "bbox": box, "category_id": category, "score": score}
            for image, box, label, score in zip(*(column.tolist() for column in columns), strict=True)
            if (category := self.category_of[label]) is not None
        ]
        with contextlib.redirect_stdout(io.StringIO()):
            evaluation = COCOeval(self._dataset(truth), self._dataset(results), "bbox")
            evaluation.params.catIds = sorted({index for index in self.category_of if index is not None})
            evaluation.params.areaRng, evaluation.params.maxDets = [[0, np.inf]], [100]
            evaluation.evaluate()
            evaluation.accumulate()
        precision = evaluation.eval["precision"][:, :, :, 0, 0].mean(axis=1)  # [overlaps, categories]
        scored = precision[0] >= 0
        rows = [list(filter(None, row)) for row in np.array(evaluation.evalImgs, object).reshape(len(scored), -1)]
        names = [self.categories[index] for index in np.array(evaluation.params.catIds)[scored]]
        return Score(precision[:, scored], names, [_Matches.of(row) for row in rows if row], self.images)

    def _dataset(self, boxes: list[dict[str, Any]]) -> Any:
        dataset = COCO()
        dataset.dataset = {
            "images": [{"id": index} for index in range(self.images)],
            "categories": [{"id": index} for index in range(len(self.categories))],
            "annotations": [
                box | {"id": number, "area": box["bbox"][2] * box["bbox"][3]} for number, box in enumerate(boxes, 1)
            ],
        }
        dataset.createIndex()
        return dataset


@dataclass(frozen=True, eq=False)
class _Matches:
    """One category's detections, best first, as pycocotools matched them."""

    image: np.ndarray
    hit: np.ndarray  # [overlaps, detections]
    miss: np.ndarray
    truth_image: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, images: list[dict[str, Any]]) -> "_Matches":
        scores = np.concatenate([image["dtScores"] for image in images])
        order = np.argsort(-scores, kind="stable")
        matched, ignored = (
            np.concatenate([image[key] for image in images], axis=1)[:, order] > 0 for key in ("dtMatches", "dtIgnore")
        )
        ids = [image["image_id"] for image in images]
        return cls(
            np.repeat(ids, [len(image["dtScores"]) for image in images])[order],
            matched & ~ignored,
            ~matched & ~ignored,
            np.repeat(ids, [np.sum(image["gtIgnore"] == 0) for image in images]),
            scores[order],
        )

    def ap(self, counts: np.ndarray) -> float:
        """With each image counted that many times."""
        total = counts[self.truth_image].sum()
        if not total:
            return np.nan
        hits, misses = (np.cumsum(kind * counts[self.image], axis=1) for kind in (self.hit, self.miss))
        precision = np.maximum.accumulate((hits / np.maximum(hits + misses, 1))[:, ::-1], axis=1)[:, ::-1]
        precision = np.pad(precision, [(0, 0), (0, 1)])
        return float(
            np.mean([row[np.searchsorted(found / total, _RECALLS)] for row, found in zip(precision, hits, strict=True)])
        )


class Curve(NamedTuple):
    """All classes together, at an overlap of 0.5: for each threshold, from the highest."""

    scores: np.ndarray
    precision: np.ndarray
    recall: np.ndarray

    @property
    def f1(self) -> np.ndarray:
        return np.asarray(2 * self.precision * self.recall / np.maximum(self.precision + self.recall, 1e-12))

    @property
    def best(self) -> int:
        """Of a run of equal ones, the middle."""
        ties = np.flatnonzero(self.f1 == self.f1.max())
        return int(ties[len(ties) // 2])


@dataclass(frozen=True, eq=False)
class Score:
    precision: np.ndarray  # [overlaps, categories]
    categories: list[str]
    matches: list[_Matches]
    images: int

    @property
    def ap(self) -> float:
        return float(self.precision.mean())

    @property
    def ap50(self) -> float:
        return float(self.precision[0].mean())

    @property
    def ap75(self) -> float:
        return float(self.precision[5].mean())

    @property
    def per_class(self) -> dict[str, float]:
        return dict(zip(self.categories, self.precision.mean(axis=0).tolist(), strict=True))

    @property
    def curve(self) -> Curve:
        """At every hundredth, so that a threshold can be typed as it is shown."""
        thresholds = np.arange(99, 0, -1) / 100
        hits, misses = (
            sum(np.searchsorted(-each.scores[getattr(each, kind)[0]], -thresholds, "right") for each in self.matches)
            for kind in ("hit", "miss")
        )
        objects = sum(len(each.truth_image) for each in self.matches)
        return Curve(
            thresholds, np.where(hits + misses, hits / np.maximum(hits + misses, 1), 1), np.divide(hits, objects)
        )

    def resampled_ap(self, counts: np.ndarray) -> float:
        scored = [ap for matches in self.matches if not np.isnan(ap := matches.ap(counts))]
        return float(np.mean(scored or [0]))


def loss_intervals(reference: Score, others: dict[str, Score]) -> dict[str, list[float]]:
    """95% intervals on `reference.ap - other.ap`, from a bootstrap that gives both the same images."""
    draws = np.random.default_rng(0).multinomial(
        reference.images, [1 / reference.images] * reference.images, _RESAMPLES
    )
    base = np.array([reference.resampled_ap(counts) for counts in draws])
    return {
        name: np.percentile(base - [other.resampled_ap(counts) for counts in draws], [2.5, 97.5]).tolist()
        for name, other in others.items()
    }


def agreement(reference: Found, found: Found, images: int, classes: Sequence[str]) -> float | None:
    """The AP of `found`, taking the reference's confident boxes for the truth."""
    yardstick = CocoEvaluator.from_detections(reference, images, classes)
    return yardstick.score(found).ap if yardstick else None
