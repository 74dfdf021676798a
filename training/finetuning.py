"""Fine-tuning of an int8 model: quantization-aware training (QAT), with the DPU's rounding in the forward pass.

With labels, it minimises the detection loss. Without, it is distillation: it minimises the head error against the
float original, on augmented calibration images.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yolo2dpu.calibration.augment import augment
from yolo2dpu.calibration.holdout import split
from yolo2dpu.calibration.sensitivity.head_error import HoldoutError, total_error
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS, Checkpoints
from yolo2dpu.network.arithmetic import HIGHEST, LOWEST, as_float
from yolo2dpu.network.attention import attend
from yolo2dpu.network.differentiable import ConvTensors, FloatLayers, Tensor
from yolo2dpu.network.graph import Attention, Conv, Graph, Layer, PiecewiseLinear, only_moves_values
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.network.model import Model
from yolo2dpu.training.adam import Adam, Parameter
from yolo2dpu.training.loop import Evaluate, Schedule, TrainSpec, train
from yolo2dpu.training.tensor_loss import batch_loss, box_rows
from yolo2dpu.training.training_set import TrainingSet

_BATCH_SIZE = 4
_DISTILLATION_RATE = 0.01  # in int8 steps
_LABELLED_RATE = 0.02
_EVALUATE_EVERY = 50  # steps
_JITTER = 0.45  # of an int8 step


class FinetuneResult(NamedTuple):
    """A fine-tuned graph, and the error on the hold-out before and after."""

    graph: Graph  # the best on the hold-out, which may be the one that fine-tuning started from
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
) -> FinetuneResult:
    """Train the integers of a `quantized` graph for `steps`, at the positions that it has.

    With a `training_set` it learns from the labels, and the error is 1 less the mean of AP and AP50. Without one it
    learns to match the float `original` on `images`, and the error is the head error.
    """
    student = _FakeQuantized(quantized, seed)
    if training_set is None:
        spec, evaluate = _distillation(student, original, images, seed)
    else:
        spec, evaluate = _supervised(student, original, training_set, seed)
    history = train(spec, evaluate, Schedule(steps, evaluations=steps / _EVALUATE_EVERY), checkpoints)
    return FinetuneResult(student.graph(), history[0].error, min(point.error for point in history))


class _FakeQuantized:
    """A quantized graph that can be trained: it runs in floats, and rounds wherever the DPU does.

    Behind each integer weight and bias is a real latent one, in int8 steps, which is what gradient descent moves.
    """

    def __init__(self, quantized: Graph, seed: int) -> None:
        self._graph = quantized
        random = np.random.default_rng(seed)

        def latent(integers: np.ndarray) -> Tensor:
            """A variable that rounds to `integers`, at a random place so that they do not all flip at once."""
            return tf.Variable(integers + random.uniform(-_JITTER, _JITTER, integers.shape).astype(np.float32))

        self._latents = {
            conv.name: [latent(integers) for integers in _weights_and_bias(conv)]
            for conv in quantized.convs
            if not conv.is_identity
        }

    def parameters(self, rate: float) -> list[Parameter]:
        """Every latent weight and bias, with the learning rate `rate`."""
        return [Parameter(variable, rate) for variables in self._latents.values() for variable in variables]

    def outputs(self, images: Tensor) -> list[Tensor]:
        """The real values of the graph's outputs for a batch of float images, with gradients for the latents."""
        return self._graph.walk(self._run_layer, images)

    def graph(self) -> Graph:
        """The quantized graph with the integers that the latents round to at present."""
        convs = []
        for conv in self._graph.convs:
            if conv.name in self._latents:
                integers = [_round(variable).numpy() + 0 for variable in self._latents[conv.name]]  # -0.0 + 0 is 0.0
                convs.append(replace(conv, weights=integers[0], bias=None if conv.bias is None else integers[1]))
        return self._graph.replacing(convs)

    def _run_layer(self, layer: Layer, sources: list[Tensor]) -> Tensor:
        """Run one layer in floats with rounded parameters, and round its result at its position."""
        tensors = {}
        if isinstance(layer, Conv):
            tensors[layer.name] = self._real_parameters(layer)
        elif isinstance(layer, PiecewiseLinear):
            assert layer.weights_position is not None
            layer = replace(layer, slopes=layer.slopes * 2.0**-layer.weights_position)
        result = FloatLayers(tensors).run(layer, sources)
        if isinstance(layer, Attention):
            # The straight-through estimator again: the DPU's coarse softmax forward, and the true one's gradient back.
            result = tf.stop_gradient(self._simulated(layer, sources)) + (result - tf.stop_gradient(result))
        if only_moves_values(layer):
            return result
        scale = 2.0 ** self._graph.position(layer.name)
        return _round(result * scale) / scale

    def _simulated(self, layer: Attention, sources: list[Tensor]) -> Tensor:
        """The real values that the simulator gives for a head of attention, whose `sources` are rounded already."""
        positions = [self._graph.position(name) for name in layer.inputs]
        position = self._graph.position(layer.name)

        def simulate(*batches: np.ndarray) -> np.ndarray:
            """Run each image of a batch, as [pixels, channels] of integers."""
            integers = [
                np.ldexp(batch, each).astype(np.int8).reshape(len(batch), -1, batch.shape[3])
                for batch, each in zip(batches, positions, strict=True)
            ]
            results = [attend(inputs, positions, position) for inputs in zip(*integers, strict=True)]
            return np.ldexp(results, -position).astype(np.float32).reshape(batches[-1].shape)

        return tf.ensure_shape(tf.numpy_function(simulate, sources, tf.float32, stateful=False), sources[-1].shape)

    def _real_parameters(self, conv: Conv) -> ConvTensors:
        """The real values that a convolution's integer weights and bias stand for at its positions."""
        if conv.name in self._latents:
            integers = [_round(variable) for variable in self._latents[conv.name]]
        else:
            integers = _weights_and_bias(conv)
        assert conv.weights_position is not None
        weights = integers[0] * 2.0**-conv.weights_position
        if conv.bias_position is None:
            return ConvTensors(weights, conv.bias_or_zeros)
        return ConvTensors(weights, integers[1] * 2.0**-conv.bias_position)


def _distillation(
    student: _FakeQuantized, original: Model, images: np.ndarray, seed: int
) -> tuple[TrainSpec, Evaluate]:
    """How to train and evaluate `student` against the float `original`, on unlabelled images less a hold-out."""
    parts = split(len(images), seed)
    training = images[parts.training]
    holdout_error = HoldoutError(original, images[parts.holdout])
    teacher = FloatLayers.with_constants(original.graph.layers)

    def batch(step: int) -> list[np.ndarray]:
        """Augmented copies of training images that are drawn by the step's number."""
        random = np.random.default_rng([seed, step])
        drawn = training[random.integers(len(training), size=_BATCH_SIZE)]
        return [as_float(augment(drawn, random))]

    def loss(inputs: Tensor) -> Tensor:
        """The head error of the student against the teacher."""
        return total_error(original, student.outputs(inputs), original.graph.walk(teacher.run, inputs))

    def evaluate() -> list[float]:
        return [holdout_error(student.graph())]

    return TrainSpec(Adam(student.parameters(_DISTILLATION_RATE), batch, loss)), evaluate


def _supervised(
    student: _FakeQuantized, original: Model, training_set: TrainingSet, seed: int
) -> tuple[TrainSpec, Evaluate]:
    """How to train and evaluate `student` on the labels of `training_set`. `original` says what its outputs mean."""

    def batch(step: int) -> list[np.ndarray]:
        """Augmented float images, and their boxes."""
        examples = training_set.augmented(original.preprocessor, step * _BATCH_SIZE, _BATCH_SIZE, seed, is_strong=False)
        images, truths = zip(*examples, strict=True)
        return [as_float(np.stack(images)), box_rows(truths)]

    def loss(inputs: Tensor, boxes: Tensor) -> Tensor:
        return batch_loss(original.description, student.outputs(inputs), boxes)

    def evaluate() -> list[float]:
        ap, ap50 = training_set.score(student.graph())
        return [1 - (ap + ap50) / 2]

    return TrainSpec(Adam(student.parameters(_LABELLED_RATE), batch, loss)), evaluate


def _weights_and_bias(conv: Conv) -> list[np.ndarray]:
    """A convolution's weights, followed by its bias if it has one."""
    return [conv.weights] if conv.bias is None else [conv.weights, conv.bias]


def _round(values: Tensor) -> Tensor:
    """Round to int8 as the DPU does, with the straight-through estimator: the gradient passes unless a value clips."""
    clipped = tf.clip_by_value(values, LOWEST, HIGHEST)
    return tf.stop_gradient(tf.floor(clipped + 0.5)) + (clipped - tf.stop_gradient(clipped))
