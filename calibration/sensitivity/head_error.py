"""How far a network's detections are from the float network's. It needs no labels, and has a gradient.

Squared error of the logits is ruled by the background, which no detection depends on. This is the squared
distance between the roots of the scores, plus how far each box's edges move, weighted by its score.
"""

from collections.abc import Sequence

import numpy as np

from yolo2dpu.board.model.decoder import EVALUATION_SCORE
from yolo2dpu.board.model.description import BOX_FIELDS, DISTANCES, OFFSET, SQUARE
from yolo2dpu.network.differentiable import Tensor
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.network.model import Model
from yolo2dpu.network.runner import runner

_BOX_WEIGHT = 1.5
_LARGEST_CELL_TO_BOX = 4.0


def features(model: Model, index: int, output: Tensor, reference: Tensor) -> Tensor:
    """Output `index` in the space where plain squared distance is the error. Without anchors, as it is."""
    if not model.heads:
        return output
    head, shape = model.heads[index], [-1, *model.fields(index).shape]
    output, reference = tf.reshape(output, shape), tf.reshape(reference, shape)
    if head.kind == DISTANCES:
        count = len(model.classes)
        cells, usual = distances(output[..., :-count]), distances(reference[..., :-count])
        sides = tf.maximum(usual[..., :2] + usual[..., 2:], 1 / _LARGEST_CELL_TO_BOX)
        edges = cells / tf.tile(sides, [1, 1, 2])
        scores, best = tf.sigmoid(output[..., -count:]), tf.sigmoid(tf.reduce_max(reference[..., -count:], -1, True))
    else:
        stride = model.graph.input.shape.width / model.graph.shapes[model.graph.outputs[index]].width
        growth, usual = (_log_sizes(head.kind, each[..., 2:4]) for each in (output, reference))
        sides = np.array(head.anchors, np.float32) * tf.exp(tf.clip_by_value(usual, -10, 10))
        centres = output[..., :2] if head.kind == OFFSET else tf.sigmoid(output[..., :2])
        centres *= tf.minimum(head.scale_x_y * stride / sides, _LARGEST_CELL_TO_BOX)
        # A shift moves both edges, and a change of size moves each by half.
        edges = tf.concat([centres * 2**0.5, growth / 2**0.5], -1)
        scores = tf.sigmoid(output[..., 4:5]) * tf.sigmoid(output[..., BOX_FIELDS:])
        best = tf.sigmoid(reference[..., 4:5]) * tf.sigmoid(tf.reduce_max(reference[..., BOX_FIELDS:], -1, True))
    return tf.concat([edges * (_BOX_WEIGHT * tf.sqrt(best)), tf.sqrt(scores + EVALUATION_SCORE)], -1)


def _log_sizes(kind: str, logits: Tensor) -> Tensor:
    return 2 * (tf.math.log_sigmoid(logits) + np.log(2)) if kind == SQUARE else logits


def distances(logits: Tensor) -> Tensor:
    """[cells, 1, edges], in cells."""
    bins = logits.shape[-1] // 4
    if bins == 1:
        return tf.reshape(logits, [-1, 1, 4])
    return tf.reduce_sum(tf.nn.softmax(tf.reshape(logits, [-1, 1, 4, bins])) * np.arange(bins, dtype=np.float32), -1)


def head_error(model: Model, index: int, output: Tensor, reference: Tensor) -> Tensor:
    difference = features(model, index, output, reference) - features(model, index, reference, reference)
    return tf.reduce_sum(tf.square(difference))


def total_error(model: Model, outputs: Sequence[Tensor], references: Sequence[Tensor]) -> Tensor:
    pairs = enumerate(zip(outputs, references, strict=True))
    return tf.add_n([head_error(model, index, *pair) for index, pair in pairs])


class HoldoutError:
    """Scores graphs against `model` on images that they were not fitted to. Lower is better."""

    def __init__(self, model: Model, images: np.ndarray) -> None:
        self._model, self._images = model, images
        self._references = runner(model.graph)(images)

    def __call__(self, graph: Graph) -> float:
        outputs = runner(graph)(self._images)
        return float(total_error(self._model, outputs, self._references)) / len(self._images)
