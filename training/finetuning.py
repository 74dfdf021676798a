"""Fine-tuning, with the DPU's rounding in the loop: toward the labels if there are any, and else the float original."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yolo2dpu.calibration.augment import augment
from yolo2dpu.calibration.holdout import split
from yolo2dpu.calibration.sensitivity.head_error import HoldoutError, total_error
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS, Checkpoints
from yolo2dpu.network.arithmetic import HIGHEST, LOWEST, as_float
from yolo2dpu.network.differentiable import ConvTensors, FloatLayers, Tensor
from yolo2dpu.network.graph import Conv, Graph, Layer, PiecewiseLinear, only_moves_values
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.network.model import Model
from yolo2dpu.training.loop import Budget, TrainSpec, train
from yolo2dpu.training.losses import detection_loss, targets
from yolo2dpu.training.training_set import TrainingSet

_BATCH = 4
_RATE, _LABELLED_RATE = 0.01, 0.02  # in int8 steps
_JUDGE_EVERY = 50  # steps


class Tuning(NamedTuple):
    graph: Graph  # the best on the images held aside
    error_before: float
    error_after: float


def finetune(
    original: Model,
    quantized: Graph,
    images: np.ndarray,
    steps: int,
    seed: int = 0,
    checkpoints: Checkpoints = NO_CHECKPOINTS,
    training_set: TrainingSet | None = None,
) -> Tuning:
    """Positions stay. With a course, the error is what the mean of AP and AP50 lacks of 1."""
    learning, aside = (images[indices] for indices in split(len(images), seed))
    judge, teacher = HoldoutError(original, aside), FloatLayers.with_constants(original.graph.layers)
    random = np.random.default_rng(seed)
    # Each integer starts somewhere inside its rounding interval, so that they do not all flip at once.
    latent = {
        conv.name: [
            tf.Variable(values + random.uniform(-0.45, 0.45, values.shape).astype(np.float32))
            for values in _parameters(conv)
        ]
        for conv in quantized.convs
        if not conv.is_identity
    }

    def student(layer: Layer, sources: list[Tensor]) -> Tensor:
        tensors = {}
        if isinstance(layer, Conv):
            integers = list(map(_rounded, latent[layer.name])) if layer.name in latent else _parameters(layer)
            tensors[layer.name] = _real_tensors(layer, integers)
        elif isinstance(layer, PiecewiseLinear):
            assert layer.weights_position is not None
            layer = replace(layer, slopes=layer.slopes * 2.0**-layer.weights_position)
        result = FloatLayers(tensors).run(layer, sources)
        scale = 2.0 ** quantized.position(layer.name)
        return result if only_moves_values(layer) else _rounded(result * scale) / scale

    def batch(step: int) -> list[np.ndarray]:
        chance = np.random.default_rng([seed, step])
        return [as_float(augment(learning[chance.integers(len(learning), size=_BATCH)], chance))]

    def current() -> Graph:
        return quantized.replacing(
            _with_parameters(conv, [_rounded(values).numpy() + 0 for values in latent[conv.name]])
            for conv in quantized.convs
            if conv.name in latent
        )

    variables = [variable for pair in latent.values() for variable in pair]
    lesson = TrainSpec(
        variables=variables,
        rates=[_RATE] * len(variables),
        batch=batch,
        loss=lambda views: total_error(
            original, quantized.walk(student, views), original.graph.walk(teacher.run, views)
        ),
        judge=lambda: [judge(current())],
    )
    if training_set:

        def labelled(step: int) -> list[np.ndarray]:
            views = training_set.views(original.preprocessor, step * _BATCH, _BATCH, seed)
            return [as_float(np.stack([view.pixels for view in views])), *targets(original, views)]

        lesson = replace(
            lesson,
            rates=[_LABELLED_RATE] * len(variables),
            batch=labelled,
            loss=lambda views, *wanted: detection_loss(original, quantized.walk(student, views), wanted),
            judge=lambda: [1 - sum(training_set.score(current())) / 2],
        )
    errors = [mark.figures[0] for mark in train(lesson, Budget(steps, judgements=steps / _JUDGE_EVERY), checkpoints)]
    return Tuning(current(), errors[0], min(errors))


def _parameters(conv: Conv) -> list[np.ndarray]:
    return [values for values in (conv.weights, conv.bias) if values is not None]


def _real_tensors(conv: Conv, integers: list[Tensor]) -> ConvTensors:
    """The real values that integer weights, and a bias if there is one, stand for at a convolution's positions."""
    assert conv.weights_position is not None
    weights = integers[0] * 2.0**-conv.weights_position
    if conv.bias_position is None:
        return ConvTensors(weights, conv.bias_or_zeros)
    return ConvTensors(weights, integers[1] * 2.0**-conv.bias_position)


def _with_parameters(conv: Conv, parameters: list[np.ndarray]) -> Conv:
    return replace(conv, weights=parameters[0], bias=parameters[1] if len(parameters) > 1 else None)


def _rounded(values: Tensor) -> Tensor:
    """The DPU's rounding, through which the gradient passes as if it were not there."""
    clipped = tf.clip_by_value(values, LOWEST, HIGHEST)
    return tf.stop_gradient(tf.floor(clipped + 0.5)) + (clipped - tf.stop_gradient(clipped))
