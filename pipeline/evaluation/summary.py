"""Comparing the forms of a model: in full for evaluation.json, and quickly for quantize.json."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from yolo2dpu.board.model.decoder import EVALUATION_SCORE, Decoder
from yolo2dpu.board.model.detections import Detections
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.datasets.images import Photo, preprocessed
from yolo2dpu.datasets.labels.base import ShapeKind
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.model import Model
from yolo2dpu.network.runner import runner
from yolo2dpu.pipeline.artifacts.schemas.evaluation import Evaluation, Result, Scores
from yolo2dpu.pipeline.evaluation.average_precision import Score, interval
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator, agreement, confident, to_be_scored
from yolo2dpu.pipeline.evaluation.shape_scoring import shape_agreement, shape_evaluator_from_labels, shape_kind_of

_FORMS_BY_SIZE = "float", "int8", "board"


def summarize(found: Mapping[str, Detections], sample: ImageSet, evaluator: CocoEvaluator | None) -> Evaluation:
    """Score each form's boxes and shapes on a sample, and compare them with the float model's. There is no verdict yet.

    `found` has the boxes of "float" and of whatever is compared with it, or those of a board alone. `evaluator` has the
    sample's labels, if there are any.
    """
    images = len(sample.entries)
    results = {}
    for name, boxes in found.items():
        results[name] = Result(boxes=len(confident(boxes)), top_score=float(boxes.scores.max(initial=0)))
        if name != "float" and "float" in found:
            results[name].agreement = agreement(found["float"], boxes, images)
    scores = {name: evaluator.score(boxes, name in _FORMS_BY_SIZE) for name, boxes in found.items() if evaluator}
    _add_accuracy(results, scores)
    for name, score in scores.items():
        _add_best_threshold(results[name], score)
    shape_kind = shape_kind_of(next(iter(found.values())))
    if shape_kind:
        with_shapes = {name: boxes for name, boxes in found.items() if shape_kind_of(boxes) == shape_kind}
        for name, shape_scores in _score_shapes(with_shapes, sample, evaluator).items():
            setattr(results[name], shape_kind, shape_scores)
    evaluation = Evaluation(
        results=results, verdict=None, images=images, source=sample.source, labelled=bool(evaluator)
    )
    if evaluator:
        evaluation.objects_by_class = evaluator.objects_by_class
        evaluation.objects_by_size = evaluator.objects_by_size
    if shape_kind:
        evaluation.shape_kind = shape_kind
    return evaluation


def _score_shapes(found: Mapping[str, Detections], sample: ImageSet, labels: CocoEvaluator | None) -> dict[str, Scores]:
    """Score each form's shapes against the float model's, and against the labels' if they have that kind."""
    results = {name: Scores() for name in found}
    for name, boxes in found.items():
        if name != "float" and "float" in found:
            results[name].agreement = shape_agreement(found["float"], boxes, len(sample.entries))
    if labels and (evaluator := shape_evaluator_from_labels(labels, sample, next(iter(found.values())))):
        _add_accuracy(results, {name: evaluator.score(boxes) for name, boxes in found.items()})
    return results


def _add_accuracy(results: Mapping[str, Scores], scores: Mapping[str, Score]) -> None:
    """Fill in the APs of each form that has a score, and its loss from the float model."""
    for name, score in scores.items():
        results[name].ap = score.ap
        results[name].ap50 = score.ap50
        results[name].ap75 = score.ap75
        results[name].per_class = score.per_class
        results[name].ap_interval = interval(score.bootstrap)
        if score.by_size:
            results[name].by_size = score.by_size
        if name != "float" and "float" in scores:
            results[name].loss = scores["float"].ap - score.ap
            results[name].loss_interval = interval(scores["float"].bootstrap - score.bootstrap)


def _add_best_threshold(result: Result, score: Score) -> None:
    """Fill in a result's precision and recall at the threshold with the highest F1."""
    curve = score.precision_recall
    result.best_score = float(curve.scores[curve.best])
    result.precision = float(curve.precision[curve.best])
    result.recall = float(curve.recall[curve.best])


class QuickCheck(NamedTuple):
    """How close an int8 model is to the float one. All but the first figure need a model whose boxes can be decoded."""

    snr_db: float  # of the raw outputs
    agreement: float | None = None
    float_boxes: int | None = None  # the confident ones
    shape_kind: ShapeKind | None = None
    shape_agreement: float | None = None


def quick_check(original: Model, quantized: Graph, photos: Sequence[Photo]) -> QuickCheck:
    """Compare float with int8 on a few images: by their raw outputs, and by their boxes if the anchors are known."""
    images = preprocessed(photos, original.preprocessor, original.tiling)
    float_outputs = runner(original.graph)(images)
    int8_outputs = runner(quantized)(images)
    pairs = zip(float_outputs, int8_outputs, strict=True)
    signal = sum(np.square(output, dtype=float).sum() for output in float_outputs)
    noise = sum(np.square(exact - rounded, dtype=float).sum() for exact, rounded in pairs)
    snr_db = round(10 * math.log10((signal + 1e-9) / (noise + 1e-9)), 2)
    if not original.heads:
        return QuickCheck(snr_db)
    reference = _decode_batch(original, float_outputs)
    found = _decode_batch(original, int8_outputs)
    return QuickCheck(
        snr_db,
        agreement(reference, found, len(images)),
        len(confident(reference)),
        shape_kind_of(reference),
        shape_agreement(reference, found, len(images)),
    )


def _decode_batch(model: Model, outputs: Sequence[np.ndarray]) -> Detections:
    """The boxes in a model's outputs for a batch of images, in the pixels of its input."""
    decoder = Decoder(model.description, EVALUATION_SCORE)
    size = model.preprocessor.width, model.preprocessor.height
    scales = [1] * len(outputs)
    each_image = [decoder.decode(each, scales, size) for each in zip(*outputs, strict=True)]
    return Detections.of_images(list(map(to_be_scored, each_image)))
