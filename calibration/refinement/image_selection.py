"""Which pictures refinement learns from. Those with many objects teach the most, and the rest mainly cost time."""

import math

import numpy as np
from scipy.special import expit

from yolo2dpu.board.model.description import CLASSES, OBJECTNESS
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.model import Model
from yolo2dpu.network.simulator import Fixed

_PIXELS = 8000  # that the smallest layer should see
_FEWEST, _MOST = 48, 112


def total_scores(model: Model, outputs: list[Fixed]) -> np.ndarray:
    """For each picture, the sum of every box's best score. What is at stake in a box is proportional to that."""
    totals = np.zeros(len(outputs[0].integers))
    logits = [output.real() for output in outputs]
    for index, head in enumerate(model.heads):
        fields = model.description.logits(index, logits)
        scores = expit(fields[CLASSES].max(axis=-1))
        if head.coding.has_objectness:
            scores = expit(fields[OBJECTNESS][..., 0]) * scores
        totals += scores.reshape(len(totals), -1, len(head.anchors)).sum(axis=(1, 2))
    return totals


def views_wanted(graph: Graph) -> int:
    smallest = min(graph.shapes[conv.name].height * graph.shapes[conv.name].width for conv in graph.convs)
    return min(max(math.ceil(_PIXELS / smallest), _FEWEST), _MOST)


def top_scoring(graph: Graph, indices: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The best two in five of `indices`, or as many as the smallest layer needs."""
    count = max(2 * len(indices) // 5, views_wanted(graph))
    return np.asarray(indices[np.argsort(-scores[indices], kind="stable")[:count]])
