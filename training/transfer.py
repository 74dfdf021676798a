"""Transfer learning in two stages: a trained model's heads alone, and then as many layers as there is time for.

New heads give wild gradients, which would spoil what the layers before them know. Alone they are cheap to train:
what the frozen layers make of each example is computed once.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from yolo2dpu.common.checkpoints import NO_CHECKPOINTS, Arrays, Checkpoints
from yolo2dpu.common.console import warn
from yolo2dpu.network.cost import operations
from yolo2dpu.network.graph import Conv, Graph
from yolo2dpu.network.model import Model
from yolo2dpu.training.loop import EvalPoint, Schedule, train
from yolo2dpu.training.trainable import Rates, TrainableModel, has_arrays_for, with_arrays
from yolo2dpu.training.training_set import BATCH_SIZE, TrainingSet

_RATES = Rates(weights=0.14, bias=0.02)
_HEAD_RATES = Rates(weights=0.1, bias=0.02 * 0.1 / 0.14)  # in the same proportion
# Networks with attention are deep. With no batch norms, their layers' steps add up, and undo what they knew.
_ATTENTION_RATES = Rates(weights=_RATES.weights / 4, bias=_RATES.bias / 4)

_MOST_CACHED = 400  # examples
_CACHE_SHARE = 0.04  # of the time
_PASSES_OF_CACHE = 8

_WANTED_EXAMPLES = 2000  # a deeper layer is unfrozen only if the time still buys this many
_LEAST_UNFROZEN_SHARE = 0.25  # of the cost of a forward pass
_LEAST_STRIDE = 8  # layers at a finer one stay frozen: they are slow to train, and know nothing of classes
_OPERATIONS_PER_VALUE = 200  # that take as long as handling one value of a result does
_MOST_EVALUATIONS = 8
_PASSES_PER_EVALUATION = 1500  # an evaluation itself costs the forward passes of up to a hundred pictures


@dataclass(frozen=True)
class Progress:
    """One evaluation of a model during transfer learning."""

    examples: int  # the examples that the second stage has learnt from, so 0 after the heads alone
    seconds: float  # of both stages
    loss: float
    ap: float
    ap50: float


@dataclass(frozen=True, eq=False)
class TrainResult:
    """The best model of a transfer learning, and how it was reached."""

    model: Model
    history: list[Progress]
    unfrozen: int  # how many convolutions learnt in the second stage


def transfer_learn(
    model: Model,
    training_set: TrainingSet,
    seconds: float,
    epochs: int | None,
    seed: int = 0,
    checkpoints: Checkpoints = NO_CHECKPOINTS,
    report: Callable[[Progress], None] = lambda _: None,
) -> TrainResult:
    """Train a float model on `training_set` for `epochs`, or else for `seconds`, and `report` each evaluation.

    With `epochs` nothing depends on the clock, and so the same seed gives the same model.
    """
    train_heads = partial(_train_heads, model, training_set, seconds, epochs, seed)
    heads = checkpoints.remember("heads", train_heads)
    if not has_arrays_for(model.graph.outputs[0], heads):
        warn("an earlier release began this training with each head's outputs merged, so it starts again.")
        checkpoints = checkpoints.within("separate outputs")
        heads = checkpoints.remember("heads", train_heads)
    _, heads_seconds, loss, ap, ap50 = heads["progress"].tolist()
    history = [Progress(0, heads_seconds, loss, ap, ap50)]
    report(history[0])
    model = model.with_graph(with_arrays(model.graph, heads))

    def as_progress(point: EvalPoint) -> Progress:
        """An evaluation of the second stage, with its time counted from the start of the first."""
        _, ap, ap50 = point.metrics
        return Progress(point.step * BATCH_SIZE, heads_seconds + point.seconds, point.loss, ap, ap50)

    if epochs:
        forward_passes = math.inf
        steps = math.ceil(epochs * training_set.count / BATCH_SIZE)
        schedule = Schedule(steps, evaluations=min(epochs, _MOST_EVALUATIONS))
    else:
        seconds_left = seconds - heads_seconds
        forward_passes = seconds_left / float(heads["pace"])
        evaluations = np.clip(forward_passes // _PASSES_PER_EVALUATION, 1, _MOST_EVALUATIONS)
        schedule = Schedule(seconds=seconds_left, evaluations=evaluations)

    unfrozen = _layers_to_unfreeze(model.graph, forward_passes)
    trainable = TrainableModel(model, unfrozen, training_set, seed + 1)
    if forward_passes > 0:
        spec = trainable.spec(_ATTENTION_RATES if model.graph.attentions else _RATES)
        points = train(spec, trainable.evaluate, schedule, checkpoints, lambda point: report(as_progress(point)))
        history += map(as_progress, points[1:])
    return TrainResult(model.with_graph(with_arrays(model.graph, trainable.arrays())), history, len(unfrozen))


def _train_heads(model: Model, training_set: TrainingSet, seconds: float, epochs: int | None, seed: int) -> Arrays:
    """Train the outputs' convolutions alone on cached features, and return the checkpoint of that first stage.

    Besides their arrays it has "pace", the seconds of one example's forward pass, and "progress": the examples, the
    seconds, the loss, AP and AP50. These keys are a stored format, which earlier releases wrote too.
    """
    began = time.monotonic()
    trainable = TrainableModel(model, model.graph.outputs, training_set, seed)
    if epochs:
        cache = trainable.cache_features(min(_MOST_CACHED, epochs * training_set.count), math.inf)
    else:
        cache = trainable.cache_features(_MOST_CACHED, _CACHE_SHARE * seconds)
    schedule = Schedule(len(cache.batches) * _PASSES_OF_CACHE, evaluations=1)
    last = train(trainable.cached_spec(_HEAD_RATES, cache), trainable.evaluate, schedule)[-1]
    _, ap, ap50 = last.metrics
    progress = np.array([len(cache.batches) * BATCH_SIZE, time.monotonic() - began, last.loss, ap, ap50])
    return trainable.arrays() | {"pace": np.array(cache.seconds_per_example), "progress": progress}


def _layers_to_unfreeze(graph: Graph, forward_passes: float) -> list[str]:
    """The last convolutions, as many as leave enough examples to learn from in the time of `forward_passes`."""
    shapes = [graph.shapes[layer.name] for layer in graph.layers]
    costs = np.array(
        [
            operations(layer, graph) + _OPERATIONS_PER_VALUE * math.prod(shape)
            for layer, shape in zip(graph.layers, shapes, strict=True)
        ]
    )
    share_from_here_on = np.cumsum(costs[::-1])[::-1] / costs.sum()
    # An example costs one forward pass, and the backward pass of the unfrozen layers twice their share of one.
    affordable_share = max((forward_passes / _WANTED_EXAMPLES - 1) / 2, _LEAST_UNFROZEN_SHARE)
    first_affordable = int(np.argmax(share_from_here_on <= affordable_share))
    first_coarse = int(np.argmax([shape.width * _LEAST_STRIDE <= graph.input.shape.width for shape in shapes]))
    later = graph.layers[max(first_affordable, first_coarse) :]
    convs = [layer.name for layer in later if isinstance(layer, Conv) and not layer.is_identity]
    return list(dict.fromkeys([*convs, *graph.outputs]))
