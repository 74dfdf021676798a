"""The head error: how far a network's detections are from the float network's. It needs no labels, and has a gradient.

Squared error of the logits is ruled by the background, which no detection depends on. This is the squared
distance between the roots of the scores, plus how far each box's edges move, weighted by its score.
Keypoints, masks and angles count as edges do, by task_features.py.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import logit

from yolo2dpu.board.model.decoder import EVALUATION_SCORE
from yolo2dpu.board.model.description import ANGLE, BOX, CLASSES, COEFFICIENTS, KEYPOINTS, OBJECTNESS
from yolo2dpu.board.model.tasks import SEGMENT
from yolo2dpu.calibration.sensitivity.task_features import FloatBoxes, angle_features, keypoint_features, mask_features
from yolo2dpu.network.differentiable import TENSORFLOW, Tensor
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.network.model import Model
from yolo2dpu.network.runner import runner

_BOX_WEIGHT = 1.5  # of the edges against the scores


def output_groups(model: Model) -> list[list[int]]:
    """The indices of the outputs that each head's features depend on: its own, and any prototypes.

    In a model without heads, each output is a group of its own.
    """
    if not model.heads:
        return [[index] for index in range(len(model.graph.outputs))]
    description = model.description
    shared = [description.prototypes] if description.task == SEGMENT else []
    return [[*description.outputs_of(head), *shared] for head in range(len(model.heads))]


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
    boxes = FloatBoxes(float_logits[BOX], _BOX_WEIGHT * tf.sqrt(best))
    parts = [tf.concat([edges * boxes.weights, tf.sqrt(scores + EVALUATION_SCORE)], -1)]
    if keypoint_coding := model.heads[head].keypoint_coding:
        parts.append(keypoint_features(keypoint_coding, logits[KEYPOINTS], float_logits[KEYPOINTS], boxes))
    if angle_coding := model.heads[head].angle_coding:
        parts.append(angle_features(angle_coding, logits[ANGLE], boxes))
    if COEFFICIENTS in logits:
        parts.append(mask_features(description, head, outputs, boxes))
    return tf.concat([tf.reshape(part, [-1]) for part in parts], 0)


def squared_distance(first: Tensor, second: Tensor) -> Tensor:
    """The sum of the squared differences of two tensors, which for two sets of `features` is the error."""
    return tf.reduce_sum(tf.square(first - second))


def total_error(
    model: Model, outputs: Sequence[Tensor], references: Sequence[Tensor], targets: Sequence[Tensor] | None = None
) -> Tensor:
    """The error of a batch's `outputs` against the float network's, summed over its heads and images.

    With `targets`, the outputs are compared with those, and the `references` only weigh the error.
    """
    errors = []
    for head in range(len(output_groups(model))):
        wanted = features(model, head, targets or references, references)
        errors.append(squared_distance(features(model, head, outputs, references), wanted))
    return tf.add_n(errors)


def floor_scores(model: Model, index: int, values: np.ndarray) -> np.ndarray:
    """Raise the score logits of output `index` to the lowest that is ever reported, and leave all other values.

    Thousands of scores below that would otherwise outvote the boxes. The scores that weigh boxes must not be raised,
    or the boxes of the background would do so.
    """
    floors = np.full(values.shape[-1], -np.inf, np.float32)
    for head in range(len(model.heads)):
        for role in {CLASSES, model.heads[head].confidence_role}:
            output, channels = model.description.channels(head, role)
            if output == index:
                floors[channels] = logit(EVALUATION_SCORE)
    return np.asarray(np.maximum(values, floors))


class HoldoutError:
    """Evaluates graphs by their head error against the float `model`, on `images` that they have not learnt from."""

    def __init__(self, model: Model, images: np.ndarray) -> None:
        self._model = model
        self._images = images
        self._references = runner(model.graph)(images)
        self._targets = self._floored(self._references)

    def __call__(self, graph: Graph) -> float:
        """The mean error for an image of a float or a quantized graph. Lower is better."""
        return self.of_outputs(runner(graph)(self._images))

    def of_outputs(self, outputs: list[np.ndarray]) -> float:
        """The mean error for an image, from some network's real outputs for all of them."""
        total = total_error(self._model, self._floored(outputs), self._references, self._targets)
        return float(total) / len(self._images)

    def _floored(self, outputs: list[np.ndarray]) -> list[np.ndarray]:
        """A graph's outputs with the scores of a head that has no objectness floored.

        Such a head's class output is best clipped far below any score that is reported. With no objectness to multiply
        them away, the thousands of clipped scores would count for more than all the boxes.
        """
        if any(head.coding.has_objectness for head in self._model.heads):
            return outputs
        return [floor_scores(self._model, index, values) for index, values in enumerate(outputs)]
