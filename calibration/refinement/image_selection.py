"""Which images refinement learns from. Those with many objects tell the most, and the rest mainly cost time."""

import math

import numpy as np
from scipy.special import expit

from yolo2dpu.board.model.description import CLASSES, OBJECTNESS
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.model import Model
from yolo2dpu.network.simulator import Fixed

_PIXELS = 8000  # that the smallest layer should see
_FEWEST_IMAGES = 48
_MOST_IMAGES = 112


def total_scores(model: Model, outputs: list[Fixed]) -> np.ndarray:
    """For each image of a batch, the sum of every box's best score. A box's sensitivity is proportional to that."""
    totals = np.zeros(len(outputs[0].integers))
    logits = [output.real() for output in outputs]
    for index, head in enumerate(model.heads):
        fields = model.description.logits(index, logits)
        scores = expit(fields[CLASSES].max(axis=-1))
        if head.coding.has_objectness:
            scores = expit(fields[OBJECTNESS][..., 0]) * scores
        totals += scores.reshape(len(totals), -1, len(head.anchors)).sum(axis=(1, 2))
    return totals


def images_wanted(graph: Graph) -> int:
    """How many images give the graph's smallest convolution enough pixels to be solved on, within fixed bounds."""
    smallest = min(graph.shapes[conv.name].height * graph.shapes[conv.name].width for conv in graph.convs)
    return min(max(math.ceil(_PIXELS / smallest), _FEWEST_IMAGES), _MOST_IMAGES)


def top_scoring(graph: Graph, indices: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The two fifths of the images `indices` with the highest `scores`, or as many as the smallest layer needs."""
    count = max(2 * len(indices) // 5, images_wanted(graph))
    best_first = np.argsort(-scores[indices], kind="stable")
    return np.asarray(indices[best_first[:count]])
