"""The detection loss as an op of TensorFlow, for fine-tuning."""

from collections.abc import Sequence

import numpy as np

from yolo2dpu.board.model.description import Description
from yolo2dpu.board.model.detections import Detections
from yolo2dpu.network.differentiable import Tensor
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.training.losses import DetectionLoss


def box_rows(truths: Sequence[Detections]) -> np.ndarray:
    """A batch's true boxes as rows of one array: a box's corners, its class, its picture, and 1 if it is ignored."""
    boxes = Detections.of_images(truths)
    return np.column_stack([boxes.corners, boxes.class_indices, boxes.image_indices, boxes.ignored])


def batch_loss(description: Description, outputs: Sequence[Tensor], boxes: Tensor) -> Tensor:
    """The mean loss of a batch's pictures, against `boxes` from `box_rows`."""
    loss_of = DetectionLoss(description)

    def in_numpy(rows: np.ndarray, *batches: np.ndarray) -> list[np.ndarray]:
        """The mean loss, followed by its gradient for each output."""
        class_indices, pictures, ignored = rows[:, 4:].T.astype(int)
        truth = Detections(rows[:, :4], np.ones(len(rows)), class_indices, description.classes, pictures, ignored > 0)
        results = [loss_of(each, truth.on_image(index)) for index, each in enumerate(zip(*batches, strict=True))]
        values, gradients = zip(*results, strict=True)
        by_output = [np.stack(each) / len(values) for each in zip(*gradients, strict=True)]
        return [np.array(np.mean(values), np.float32), *by_output]

    types = [tf.float32] * (1 + len(outputs))
    value, *gradients = tf.numpy_function(in_numpy, [boxes, *map(tf.stop_gradient, outputs)], types, stateful=False)
    # The tangent adds nothing to the value, and has its gradients.
    tangent = tf.add_n([tf.reduce_sum(output * gradient) for output, gradient in zip(outputs, gradients, strict=True)])
    return value + (tangent - tf.stop_gradient(tangent))
