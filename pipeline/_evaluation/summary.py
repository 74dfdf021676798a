"""From several models' boxes to the content of evaluation.json."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from yolo2dpu.board._decoder import DEFAULT_SCORE, EVALUATION_SCORE, Decoder
from yolo2dpu.common._checkpoints import Arrays
from yolo2dpu.datasets._image_set import ImageSet
from yolo2dpu.datasets._images import Photo, letterboxed
from yolo2dpu.network._graph import Graph
from yolo2dpu.network._model import Model
from yolo2dpu.network._simulator import run_once
from yolo2dpu.pipeline._evaluation.detecting import numbered
from yolo2dpu.pipeline._evaluation.diagnosis import diagnose
from yolo2dpu.pipeline._evaluation.scoring import Yardstick, agreement, loss_intervals


def summarize(found: Arrays, sample: ImageSet, classes: Sequence[str], labels: Yardstick | None) -> dict[str, Any]:
    """`found` has the boxes of "float" and of whatever is compared with it, or those of a board alone."""
    images = len(sample.entries)
    rows: dict[str, dict[str, Any]] = {}
    for name, boxes in found.items():
        rows[name] = {
            "boxes": int((boxes[:, 5] >= DEFAULT_SCORE).sum()),
            "top_score": float(boxes[:, 5].max(initial=0)),
        }
        if name != "float" and "float" in found:
            rows[name]["agreement"] = agreement(found["float"], boxes, images, classes)
    if labels:
        scores = {name: labels.score(boxes) for name, boxes in found.items()}
        for name, score in scores.items():
            rows[name] = score.as_json() | rows[name]
        if reference := scores.pop("float", None):
            for name, interval in loss_intervals(reference, scores).items():
                rows[name] |= {"loss": reference.ap - scores[name].ap, "loss_interval": interval}
    verdict = asdict(diagnose(rows, found["float"], images, labels)) if "float" in found else None
    return rows | {"verdict": verdict, "images": images, "source": sample.source, "labelled": labels is not None}


def quick_check(original: Model, quantized: Graph, photos: Sequence[Photo]) -> dict[str, Any]:
    """Float against int8 on a few images: by their boxes if the anchors are known, and by their raw outputs."""
    images = letterboxed(photos, quantized.input.shape)
    exact, rounded = (run_once(graph, images) for graph in (original.graph, quantized))
    signal = sum(np.square(head, dtype=float).sum() for head in exact)
    noise = sum(np.square(head - other, dtype=float).sum() for head, other in zip(exact, rounded, strict=True))
    result = {"images": len(photos), "snr_db": round(10 * math.log10((signal + 1e-9) / (noise + 1e-9)), 2)}
    if not original.heads:
        return result | {"agreement": None, "float_boxes": None}
    decoder, size = Decoder(original.describe(), EVALUATION_SCORE), (images.shape[2], images.shape[1])
    reference, found = (
        numbered([decoder.table(heads, [1] * len(heads), size) for heads in zip(*outputs, strict=True)])
        for outputs in (exact, rounded)
    )
    boxes = int((reference[:, 5] >= DEFAULT_SCORE).sum())
    return result | {"agreement": agreement(reference, found, len(photos), original.classes), "float_boxes": boxes}
