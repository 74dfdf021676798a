"""The first stage of transfer learning: the outputs' convolutions alone, on features that are computed once."""

import math
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.common.console import track_each
from yolo2dpu.common.machine import parallel_map, slices
from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.model import Model
from yolo2dpu.training.backprop.network import Backpropagation, ByLayer
from yolo2dpu.training.loop import Step
from yolo2dpu.training.losses import DetectionLoss, per_object
from yolo2dpu.training.muon import Rates
from yolo2dpu.training.trainable import Trainable
from yolo2dpu.training.training_set import TrainingSet

BATCH_SIZE = 4

_RATES = Rates(0.1)
_CACHE_BYTES = 400 << 20
_FLOAT16_BYTES = 2
_CACHED_AT_ONCE = 8


class Features(NamedTuple):
    """What the frozen layers make of one example, and its true boxes."""

    tensors: dict[str, np.ndarray]  # by the layer's name, in float16
    truth: Detections


class FeatureCache(NamedTuple):
    """What the frozen layers make of some examples."""

    examples: list[Features]
    seconds_per_example: float  # of augmenting it and of its forward pass


def cache_features(model: Model, training_set: TrainingSet, seed: int, count: int, seconds: float) -> FeatureCache:
    """Run up to `count` examples as far as the heads, stopping early after `seconds` or when memory is short."""
    graph = model.graph
    sources = tuple(dict.fromkeys(graph[name].inputs[0] for name in graph.outputs))
    # Not through `runner`: the pace that is measured here stands for that of training.
    frozen = Backpropagation(Graph(graph.layers, sources).without_dead_layers(), ())

    def features(number: int) -> Features:
        pixels, truth = training_set.augmented_at(model.preprocessor, number, seed, is_strong=False)
        tensors, _ = frozen.run(as_float(pixels), {})
        return Features({name: each.astype(np.float16) for name, each in zip(sources, tensors, strict=True)}, truth)

    example_bytes = _FLOAT16_BYTES * sum(math.prod(graph.shapes[name]) for name in sources)
    numbers = range(max(1, min(count, _CACHE_BYTES // example_bytes)))
    examples = []
    times = []
    for part in track_each(slices(len(numbers), _CACHED_AT_ONCE), "caching features"):
        began = time.monotonic()
        examples += parallel_map(features, numbers[part])
        times.append(time.monotonic() - began)
        if sum(times[1:]) > seconds:  # the first part also loads the compiled loops, so its time does not count
            break
    return FeatureCache(examples, float(np.median(times[1:] or times)) / _CACHED_AT_ONCE)


def trainable_heads(model: Model, cache: FeatureCache, seed: int) -> Trainable:
    """A model whose outputs' convolutions learn from examples that are drawn from `cache`."""
    graph = model.graph
    loss_of = DetectionLoss(model.description)

    def alone(name: str) -> Backpropagation:
        """An output's convolution as a network of its own, whose input is the layer that it reads."""
        source = graph[name].inputs[0]
        features = replace(graph.input, name=source, shape=graph.shapes[source])
        return Backpropagation(Graph((features, graph[name]), (name,)), [name])

    heads = {name: alone(name) for name in graph.outputs}

    def gradients(parameters: ByLayer, _: Step, number: int) -> tuple[float, ByLayer]:
        """The loss of the cached example that is drawn for `number`, and its gradients."""
        tensors, truth = cache.examples[np.random.default_rng([seed, number]).integers(len(cache.examples))]
        features = {name: values.astype(np.float32) for name, values in tensors.items()}
        passes = [head.run(features[graph[name].inputs[0]], parameters) for name, head in heads.items()]
        loss, of_outputs = loss_of([outputs[0] for outputs, _ in passes], truth)
        of_parameters: ByLayer = {}
        for (_outputs, backward), of_output in zip(passes, of_outputs, strict=True):
            of_parameters |= backward([of_output])
        return per_object(loss, truth), of_parameters

    return Trainable(graph, dict.fromkeys(graph.outputs, _RATES), BATCH_SIZE, gradients)
