"""From several models' boxes to the content of evaluation.json."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from yolo2dpu.board.model.decoder import EVALUATION_SCORE, Decoder
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.datasets.images import Photo, preprocessed
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.model import Model
from yolo2dpu.network.runner import runner
from yolo2dpu.pipeline.artifacts.schemas import Evaluation, Result
from yolo2dpu.pipeline.evaluation.diagnosis import diagnose
from yolo2dpu.pipeline.evaluation.found import Found
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator, agreement, loss_intervals


def summarize(
    found: Mapping[str, Found],
    sample: ImageSet,
    classes: Sequence[str],
    labels: CocoEvaluator | None,
    findings: Sequence[str] = (),
) -> Evaluation:
    """`found` has the boxes of "float" and of whatever is compared with it, or those of a board alone."""
    images, results = len(sample.entries), {}
    for name, boxes in found.items():
        results[name] = Result(boxes=len(boxes.confident), top_score=float(boxes.scores.max(initial=0)))
        if name != "float" and "float" in found:
            results[name].agreement = agreement(found["float"], boxes, images, classes)
    scores = {name: labels.score(boxes) for name, boxes in found.items()} if labels else {}
    for name, score in scores.items():
        result = results[name]
        result.ap, result.ap50, result.ap75, result.per_class = score.ap, score.ap50, score.ap75, score.per_class
        result.best_score, result.precision, result.recall = (float(part[score.curve.best]) for part in score.curve)
    if reference := scores.pop("float", None):
        for name, interval in loss_intervals(reference, scores).items():
            results[name].loss, results[name].loss_interval = reference.ap - scores[name].ap, interval
    verdict = diagnose(results, found["float"], images, labels, findings) if "float" in found else None
    return Evaluation(results=results, verdict=verdict, images=images, source=sample.source, labelled=bool(labels))


class QuickCheck(NamedTuple):
    snr_db: float
    agreement: float | None = None
    float_boxes: int | None = None


def quick_check(original: Model, quantized: Graph, photos: Sequence[Photo]) -> QuickCheck:
    """Float against int8 on a few images: by their boxes if the anchors are known, and by their raw outputs."""
    images, size = (
        preprocessed(photos, original.preprocessor),
        (original.preprocessor.width, original.preprocessor.height),
    )
    exact, rounded = (runner(graph)(images) for graph in (original.graph, quantized))
    signal = sum(np.square(head, dtype=float).sum() for head in exact)
    noise = sum(np.square(head - other, dtype=float).sum() for head, other in zip(exact, rounded, strict=True))
    snr_db = round(10 * math.log10((signal + 1e-9) / (noise + 1e-9)), 2)
    if not original.heads:
        return QuickCheck(snr_db)
    decoder = Decoder(original.description, EVALUATION_SCORE)
    reference, found = (
        Found.of([decoder.decode(heads, [1] * len(heads), size) for heads in zip(*outputs, strict=True)])
        for outputs in (exact, rounded)
    )
    return QuickCheck(snr_db, agreement(reference, found, len(photos), original.classes), len(reference.confident))
