"""Teaching a trained model new objects, in two stages: its heads alone, and then as much as the budget allows.

New heads give wild gradients, which would spoil what the layers before them know. Alone they are cheap to teach:
what the frozen layers make of each view is computed once.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from yolo2dpu.common.checkpoints import NO_CHECKPOINTS, Arrays, Checkpoints
from yolo2dpu.common.console import track_each, warn
from yolo2dpu.network.arithmetic import as_float, quantized_activation
from yolo2dpu.network.cost import operations
from yolo2dpu.network.differentiable import ConvTensors, FloatLayers, Tensor, run_layer
from yolo2dpu.network.graph import Conv, Graph
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.network.model import Model
from yolo2dpu.training.loop import Budget, EvalPoint, TrainSpec, train
from yolo2dpu.training.losses import detection_loss, targets
from yolo2dpu.training.training_set import TrainingSet

BATCH = 4
_CACHE_BYTES = 400 << 20
_CACHED_VIEWS, _CACHE_SHARE = 400, 0.04  # at most; and of the budget
_PASSES_OF_CACHE = 8
_WANTED_VIEWS = 2000  # a deeper layer is unfrozen only if the budget still buys this many
_STEM = 8  # layers at a finer stride than this stay frozen: they are slow to train, and know nothing of classes
_HEAD_RATE, _BIAS_RATE, _RATE = 0.1, 0.02, 0.14  # the first and the last are over the root of a filter's inputs


@dataclass(frozen=True)
class Progress:
    views: int  # of the second stage, so 0 after the heads alone
    seconds: float
    loss: float
    ap: float
    ap50: float


@dataclass(frozen=True, eq=False)
class TrainResult:
    model: Model
    history: list[Progress]
    unfrozen: int  # convolutions


def transfer_learn(
    model: Model,
    training_set: TrainingSet,
    seconds: float,
    epochs: int | None,
    seed: int = 0,
    checkpoints: Checkpoints = NO_CHECKPOINTS,
    tell: Callable[[Progress], None] = lambda _: None,
) -> TrainResult:
    """With `epochs`, no clock is read, and so the same seed gives the same model."""
    history: list[Progress] = []

    def progress(mark: EvalPoint, after: Progress) -> Progress:
        return Progress(mark.step * BATCH, after.seconds + mark.seconds, mark.loss, *mark.figures[1:])

    def heads_alone() -> Arrays:
        began, stage = time.monotonic(), _Stage(model, model.graph.outputs, training_set, seed)
        views = min(_CACHED_VIEWS, epochs * training_set.count) if epochs else _CACHED_VIEWS
        pace = stage.cache(views, math.inf if epochs else _CACHE_SHARE * seconds)
        marks = train(stage.lesson(_HEAD_RATE), Budget(max(stage.cached * _PASSES_OF_CACHE, 8), judgements=1))
        done = progress(marks[-1], Progress(0, 0, 0, 0, 0))
        record = stage.cached * BATCH, time.monotonic() - began, done.loss, done.ap, done.ap50
        return stage.parameters() | {"pace": np.array(pace), "progress": np.array(record)}

    first = checkpoints.remember("heads", heads_alone)
    if f"{model.graph.outputs[0]}:weights" not in first:
        warn("an earlier release began this training with each head's outputs merged, so it starts again.")
        checkpoints = checkpoints.within("separate outputs")
        first = checkpoints.remember("heads", heads_alone)
    probe = Progress(0, *first["progress"].tolist()[1:])
    history.append(probe)
    tell(probe)
    model, left = model.with_graph(_with(model.graph, first)), seconds - probe.seconds
    names = _affordable(model.graph, math.inf if epochs else left / float(first["pace"]))
    stage = _Stage(model, names, training_set, seed + 1)
    budget = (
        Budget(-(-epochs * training_set.count // BATCH), judgements=min(epochs, 8)) if epochs else Budget(seconds=left)
    )
    if not epochs and left > 0:  # judging costs a forward pass of up to a hundred pictures
        budget = budget._replace(judgements=np.clip(left / float(first["pace"]) // 1500, 1, 8))
    if epochs or left > 0:
        marks = train(stage.lesson(_RATE), budget, checkpoints, lambda mark: tell(progress(mark, probe)))
        history += [progress(mark, probe) for mark in marks[1:]]
    return TrainResult(model.with_graph(_with(model.graph, stage.parameters())), history, len(names))


def _affordable(graph: Graph, forward_passes: float) -> list[str]:
    """The last convolutions, as many as leave time for enough views. A layer that learns costs three passes."""
    costs = np.array(
        [operations(layer, shape := graph.shapes[layer.name]) + 200 * math.prod(shape) for layer in graph.layers]
    )
    shares = np.cumsum(costs[::-1])[::-1] / costs.sum()
    most = max((forward_passes / _WANTED_VIEWS - 1) / 2, 0.25)
    deep = [graph.shapes[layer.name].width * _STEM <= graph.input.shape.width for layer in graph.layers]
    first = max(deep.index(True) if any(deep) else 0, int(np.argmax(shares <= most)))
    late = (layer.name for layer in graph.layers[first:] if isinstance(layer, Conv) and not layer.is_identity)
    return list(dict.fromkeys([*late, *graph.outputs]))


def _with(graph: Graph, parameters: Arrays) -> Graph:
    return graph.replacing(
        replace(conv, weights=parameters[f"{conv.name}:weights"], bias=parameters[f"{conv.name}:bias"])
        for conv in graph.convs
        if f"{conv.name}:weights" in parameters
    )


class _Stage:
    """The graph in two parts: the frozen layers, and those that learn or come after one that does."""

    def __init__(self, model: Model, names: Sequence[str], training_set: TrainingSet, seed: int) -> None:
        self._model, self._course, self._seed = model, training_set, seed
        self._graph = graph = model.graph.replacing(
            replace(layer, activation=quantized_activation(layer.activation)) for layer in model.graph.layers
        )
        late = set(names)
        for layer in graph.layers:
            late |= {layer.name} if late.intersection(layer.inputs) else set()
        self._late = [layer for layer in graph.layers if layer.name in late]
        border = tuple(dict.fromkeys(name for layer in self._late for name in layer.inputs if name not in late))
        self._frozen = Graph(graph.layers, border).without_dead_layers()
        self._convs = [conv for conv in graph.convs if conv.name in names]
        # With no batch norm to even them out, each filter learns in units of its own size.
        self._units = {conv.name: _unit(conv, conv.name in graph.outputs) for conv in self._convs}
        self._variables = {
            conv.name: (tf.Variable(conv.weights / self._units[conv.name]), tf.Variable(conv.bias_or_zeros))
            for conv in self._convs
        }
        self._cache: list[list[np.ndarray]] = []

    @property
    def cached(self) -> int:
        """Batches."""
        return len(self._cache)

    def cache(self, views: int, seconds: float) -> float:
        """Returns the seconds of one view's forward pass."""
        # In TensorFlow, and not through `runner`: the pace that is measured here stands for that of training.
        signature = [tf.TensorSpec([None, *self._graph.input.shape])]
        run = tf.function(partial(self._frozen.walk, run_layer), signature, autograph=False)
        times: list[float] = []
        batch_bytes = 2 * BATCH * sum(math.prod(self._graph.shapes[name]) for name in self._frozen.outputs)
        for step in track_each(range(max(1, min(views // BATCH, _CACHE_BYTES // batch_bytes))), "caching features"):
            began, (images, *wanted) = time.monotonic(), self._fresh(step)
            self._cache.append([*(np.asarray(values, np.float16) for values in run(images)), *wanted])
            times.append(time.monotonic() - began)
            if sum(times[1:]) > seconds:
                break
        return float(np.median(times[1:] or times)) / BATCH

    def lesson(self, rate: float) -> TrainSpec:
        def batch(step: int) -> list[np.ndarray]:
            return self._cache[np.random.default_rng([self._seed, step]).integers(self.cached)]

        def judge() -> tuple[float, ...]:
            ap, ap50 = self._course.score(_with(self._graph, self.parameters()))
            return -ap - ap50, ap, ap50

        rates = [
            (rate / math.sqrt(max(conv.weights[..., 0].size, 100)), _BIAS_RATE * rate / _RATE) for conv in self._convs
        ]
        return TrainSpec(
            variables=[variable for pair in self._variables.values() for variable in pair],
            rates=[each for pair in rates for each in pair],
            batch=batch if self._cache else self._fresh,
            loss=partial(self._loss, FloatLayers.with_constants(self._frozen.layers)),
            judge=judge,
            averaged=not self._cache,
        )

    def parameters(self) -> Arrays:
        arrays = {f"{name}:bias": bias.numpy() for name, (_, bias) in self._variables.items()}
        return arrays | {
            f"{name}:weights": pair[0].numpy() * self._units[name] for name, pair in self._variables.items()
        }

    def _fresh(self, step: int) -> list[np.ndarray]:
        views = self._course.views(self._model.preprocessor, step * BATCH, BATCH, self._seed)
        return [as_float(np.stack([view.pixels for view in views])), *targets(self._model, views)]

    def _loss(self, frozen: FloatLayers, *batch: Tensor) -> Tensor:
        """The detection loss of a batch: images or their cached features, and then each head's targets."""
        given = batch[: -len(self._model.heads)]
        wanted = batch[-len(self._model.heads) :]
        if self._cache:
            border = [tf.cast(each, tf.float32) for each in given]
        else:
            border = self._frozen.walk(frozen.run, given[0])
        values = dict(zip(self._frozen.outputs, map(tf.stop_gradient, border), strict=True))
        learning = FloatLayers(
            {name: ConvTensors(weights * self._units[name], bias) for name, (weights, bias) in self._variables.items()}
        )
        for layer in self._late:
            values[layer.name] = learning.run(layer, [values[name] for name in layer.inputs])
        return detection_loss(self._model, [values[name] for name in self._graph.outputs], wanted)


def _unit(conv: Conv, is_head: bool) -> np.ndarray:
    sizes = np.sqrt(np.square(conv.weights).mean(axis=(0, 1, 2)))
    return np.ones_like(sizes) if is_head else np.asarray(sizes + np.float32(0.1) * sizes.mean() + np.float32(1e-6))
