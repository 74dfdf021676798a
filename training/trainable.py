"""A float model in which some convolutions learn from labels, while the layers before them stay frozen."""

import math
import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from yolo2dpu.common.checkpoints import Arrays
from yolo2dpu.common.console import track_each
from yolo2dpu.network.arithmetic import quantized_activation
from yolo2dpu.network.differentiable import ConvTensors, FloatLayers, Tensor, run_layer
from yolo2dpu.network.graph import Conv, Graph, Layer
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.network.model import Model
from yolo2dpu.training.adam import Parameter
from yolo2dpu.training.loop import TrainSpec
from yolo2dpu.training.losses import detection_loss
from yolo2dpu.training.training_set import BATCH_SIZE, TrainingSet

_CACHE_BYTES = 400 << 20
_FLOAT16_BYTES = 2
_LEAST_FAN_IN = 100  # a filter with fewer weights learns no faster than one with so many
_LEAST_UNIT = np.float32(0.1)  # as a share of the layer's mean


class Rates(NamedTuple):
    """The peak learning rates of a stage of training."""

    weights: float  # before it is divided by the root of the number of weights in a filter
    bias: float


class FeatureCache(NamedTuple):
    """What the frozen layers make of some batches."""

    batches: list[list[np.ndarray]]  # each has the frozen layers' outputs in float16, and then each head's targets
    seconds_per_example: float  # of augmenting it and of its forward pass


class TrainableModel:
    """A model in two parts: the frozen layers, and the convolutions `unfrozen` with every layer that follows them.

    Both run with the DPU's own leaky slope.
    """

    def __init__(self, model: Model, unfrozen: Collection[str], training_set: TrainingSet, seed: int) -> None:
        self._model = model
        self._training_set = training_set
        self._seed = seed
        self._graph = model.graph.replacing(
            replace(layer, activation=quantized_activation(layer.activation)) for layer in model.graph.layers
        )
        self._frozen, self._later_layers = _split_graph(self._graph, unfrozen)
        self._convs = [conv for conv in self._graph.convs if conv.name in unfrozen]
        self._units = {conv.name: _filter_units(conv, conv.name in self._graph.outputs) for conv in self._convs}
        self._variables = {
            conv.name: ConvTensors(tf.Variable(conv.weights / self._units[conv.name]), tf.Variable(conv.bias_or_zeros))
            for conv in self._convs
        }

    def spec(self, rates: Rates) -> TrainSpec:
        """How to train on newly augmented batches, keeping a moving average of the weights."""
        frozen = FloatLayers.with_constants(self._frozen.layers)

        def loss(inputs: Tensor, *targets: Tensor) -> Tensor:
            """The detection loss of a batch of images, through all the layers."""
            return self._loss(self._frozen.walk(frozen.run, inputs), targets)

        return TrainSpec(self._parameters(rates), self._new_batch, loss, averaged=True)

    def cached_spec(self, rates: Rates, cache: FeatureCache) -> TrainSpec:
        """How to train on batches that are drawn from `cache`, so that no frozen layer has to run."""
        feature_count = len(self._frozen.outputs)

        def batch(step: int) -> list[np.ndarray]:
            """The cached batch that is drawn for `step`."""
            return cache.batches[np.random.default_rng([self._seed, step]).integers(len(cache.batches))]

        def loss(*tensors: Tensor) -> Tensor:
            """The detection loss of a cached batch: its features, followed by each head's targets."""
            features = [tf.cast(values, tf.float32) for values in tensors[:feature_count]]
            return self._loss(features, tensors[feature_count:])

        return TrainSpec(self._parameters(rates), batch, loss)

    def cache_features(self, examples: int, seconds: float) -> FeatureCache:
        """Run up to `examples` through the frozen layers, stopping early after `seconds` or when memory is short."""
        # In TensorFlow, and not through `runner`: the pace that is measured here stands for that of training.
        signature = [tf.TensorSpec([None, *self._graph.input.shape])]
        run_frozen = tf.function(partial(self._frozen.walk, run_layer), signature, autograph=False)
        values_per_example = sum(math.prod(self._graph.shapes[name]) for name in self._frozen.outputs)
        batch_bytes = _FLOAT16_BYTES * BATCH_SIZE * values_per_example
        batch_count = max(1, min(examples // BATCH_SIZE, _CACHE_BYTES // batch_bytes))
        batches = []
        times = []
        for step in track_each(range(batch_count), "caching features"):
            began = time.monotonic()
            inputs, *targets = self._new_batch(step)
            features = [np.asarray(values, np.float16) for values in run_frozen(inputs)]
            batches.append([*features, *targets])
            times.append(time.monotonic() - began)
            if sum(times[1:]) > seconds:  # the first batch also traces the function, so its time does not count
                break
        return FeatureCache(batches, float(np.median(times[1:] or times)) / BATCH_SIZE)

    def evaluate(self) -> tuple[float, float, float]:
        """The error, AP and AP50 of the present weights on the hold-out. The error is -AP - AP50."""
        ap, ap50 = self._training_set.score(with_arrays(self._graph, self.arrays()))
        return -ap - ap50, ap, ap50

    def arrays(self) -> Arrays:
        """The present weights and bias of each unfrozen convolution, under the keys that `with_arrays` reads."""
        biases = {f"{name}:bias": conv.bias.numpy() for name, conv in self._variables.items()}
        weights = {
            f"{name}:weights": conv.weights.numpy() * self._units[name] for name, conv in self._variables.items()
        }
        return biases | weights

    def _parameters(self, rates: Rates) -> list[Parameter]:
        """The weights and the bias of each unfrozen convolution, with their learning rates."""
        parameters = []
        for conv in self._convs:
            weights, bias = self._variables[conv.name]
            fan_in = max(conv.weights[..., 0].size, _LEAST_FAN_IN)
            parameters += [Parameter(weights, rates.weights / math.sqrt(fan_in)), Parameter(bias, rates.bias)]
        return parameters

    def _new_batch(self, step: int) -> list[np.ndarray]:
        """The augmented inputs for `step`, followed by each head's targets."""
        return self._training_set.batch(self._model, step, self._seed)

    def _loss(self, features: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
        """The detection loss of a batch, from the `features` that the frozen layers make of it."""
        values = dict(zip(self._frozen.outputs, map(tf.stop_gradient, features), strict=True))
        floats = FloatLayers(
            {name: ConvTensors(weights * self._units[name], bias) for name, (weights, bias) in self._variables.items()}
        )
        for layer in self._later_layers:
            values[layer.name] = floats.run(layer, [values[name] for name in layer.inputs])
        return detection_loss(self._model, [values[name] for name in self._graph.outputs], targets)


def with_arrays(graph: Graph, arrays: Arrays) -> Graph:
    """The graph with the weights and biases that `arrays` has for some of its convolutions."""
    return graph.replacing(
        replace(conv, weights=arrays[f"{conv.name}:weights"], bias=arrays[f"{conv.name}:bias"])
        for conv in graph.convs
        if has_arrays_for(conv.name, arrays)
    )


def has_arrays_for(name: str, arrays: Arrays) -> bool:
    """Whether a result of `TrainableModel.arrays` has the weights of the convolution `name`."""
    return f"{name}:weights" in arrays


def _split_graph(graph: Graph, unfrozen: Collection[str]) -> tuple[Graph, list[Layer]]:
    """Split a graph before its `unfrozen` layers.

    Returns the frozen part as a graph, and the layers that are unfrozen or follow one, which read that graph's outputs.
    """
    later = set(unfrozen)
    for layer in graph.layers:
        if later.intersection(layer.inputs):
            later.add(layer.name)
    later_layers = [layer for layer in graph.layers if layer.name in later]
    border = dict.fromkeys(name for layer in later_layers for name in layer.inputs if name not in later)
    return Graph(graph.layers, tuple(border)).without_dead_layers(), later_layers


def _filter_units(conv: Conv, is_output: bool) -> np.ndarray:
    """The unit in which each filter's weights learn: about their root mean square, or 1 in an output's layer.

    The batch norms are folded away, so nothing else evens out filters of different sizes.
    """
    sizes = np.sqrt(np.square(conv.weights).mean(axis=(0, 1, 2)))
    if is_output:
        return np.ones(len(sizes), sizes.dtype)
    return np.asarray(sizes + _LEAST_UNIT * sizes.mean() + np.float32(1e-6))
