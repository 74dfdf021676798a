"""The head error: how far a network's detections are from the float network's. It needs no labels, and has a gradient.

Squared error of the logits is ruled by the background, which no detection depends on. This is the squared
distance between the roots of the scores, plus how far each box's edges move, weighted by its score.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import logit

from yolo2dpu.board.model.decoder import EVALUATION_SCORE
from yolo2dpu.board.model.description import BOX, CLASSES, OBJECTNESS
from yolo2dpu.network.differentiable import TENSORFLOW, Tensor
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.network.model import Model
from yolo2dpu.network.runner import runner

_BOX_WEIGHT = 1.5  # of the edges against the scores


def output_groups(model: Model) -> list[range]:
    """The indices of each head's outputs. In a model without heads, each output is a group of its own."""
    if not model.heads:
        return [range(index, index + 1) for index in range(len(model.graph.outputs))]
    return [model.description.outputs_of(head) for head in range(len(model.heads))]


def features(model: Model, head: int, outputs: Sequence[Tensor], references: Sequence[Tensor]) -> Tensor:
    """Map one head's outputs to the space where plain squared distance is the error.

    `references` are the float network's outputs, whose boxes and scores weigh the error. Without heads, `head` is
    the index of an output, which is returned as it is.
    """
    if not model.heads:
        return outputs[head]
    description = model.description
    anchors, scale_x_y, coding = model.heads[head][:3]
    logits = description.logits(head, outputs, TENSORFLOW)
    float_logits = description.logits(head, references, TENSORFLOW)
    centre_range = scale_x_y * description.stride(head)
    edges = coding.edge_features(
        TENSORFLOW, logits[BOX], float_logits[BOX], np.array(anchors, np.float32), centre_range
    )
    scores = tf.sigmoid(logits[CLASSES])
    best = tf.sigmoid(tf.reduce_max(float_logits[CLASSES], -1, keepdims=True))
    if coding.has_objectness:
        scores = tf.sigmoid(logits[OBJECTNESS]) * scores
        best = tf.sigmoid(float_logits[OBJECTNESS]) * best
    return tf.concat([edges * (_BOX_WEIGHT * tf.sqrt(best)), tf.sqrt(scores + EVALUATION_SCORE)], -1)


def squared_distance(first: Tensor, second: Tensor) -> Tensor:
    """The sum of the squared differences of two tensors, which for two sets of `features` is the error."""
    return tf.reduce_sum(tf.square(first - second))


def total_error(model: Model, outputs: Sequence[Tensor], references: Sequence[Tensor]) -> Tensor:
    """The error of a batch's `outputs` against the float network's, summed over its heads and images."""
    errors = []
    for head in range(len(output_groups(model))):
        wanted = features(model, head, references, references)
        errors.append(squared_distance(features(model, head, outputs, references), wanted))
    return tf.add_n(errors)


def floor_scores(model: Model, index: int, values: np.ndarray) -> np.ndarray:
    """Raise the score logits of output `index` to the lowest that is ever reported, and leave those of boxes.

    Thousands of scores below that would otherwise outvote the boxes.
    """
    if not model.heads:
        return values
    is_box = np.zeros(values.shape[-1], bool)
    for head in range(len(model.heads)):
        output, channels = model.description.channels(head, BOX)
        if output == index:
            is_box[channels] = True
    return np.where(is_box, values, np.maximum(values, np.float32(logit(EVALUATION_SCORE))))


class HoldoutError:
    """Evaluates graphs by their head error against the float `model`, on `images` that they have not learnt from."""

    def __init__(self, model: Model, images: np.ndarray) -> None:
        self._model = model
        self._images = images
        self._references = self._outputs(model.graph)

    def __call__(self, graph: Graph) -> float:
        """The mean error for an image of a float or a quantized graph. Lower is better."""
        return float(total_error(self._model, self._outputs(graph), self._references)) / len(self._images)

    def _outputs(self, graph: Graph) -> list[np.ndarray]:
        """A graph's outputs on the images, with the scores of a head that has no objectness floored.

        Such a head's class output is best clipped far below any score that is reported. With no objectness to multiply
        them away, the thousands of clipped scores would count for more than all the boxes.
        """
        outputs = runner(graph)(self._images)
        if any(head.coding.has_objectness for head in self._model.heads):
            return outputs
        return [floor_scores(self._model, index, values) for index, values in enumerate(outputs)]
