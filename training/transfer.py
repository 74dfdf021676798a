"""Transfer learning in two stages: a trained model's heads alone, and then as many layers as there is time for.

New heads give wild gradients, which would spoil what the layers before them know. Alone they are cheap to train:
what the frozen layers make of each example is computed once.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from yolo2dpu.common.checkpoints import NO_CHECKPOINTS, Arrays, Checkpoints
from yolo2dpu.common.console import warn
from yolo2dpu.common.machine import blas_threads
from yolo2dpu.network.arithmetic import as_float, quantized_activation
from yolo2dpu.network.cost import operations
from yolo2dpu.network.graph import Conv, Graph
from yolo2dpu.network.model import Model
from yolo2dpu.training import heads, release_1_1
from yolo2dpu.training.backprop.network import Backpropagation, ByLayer
from yolo2dpu.training.backprop.on_gpu import TensorFlowBackpropagation, has_gpu
from yolo2dpu.training.loop import EvalPoint, Schedule, Step, TrainSpec, best_of, train
from yolo2dpu.training.losses import DetectionLoss, per_object
from yolo2dpu.training.muon import Rates
from yolo2dpu.training.trainable import Trainable, has_arrays_for, with_arrays
from yolo2dpu.training.training_set import TrainingSet

_BATCH_SIZE = 8
# The decay undoes the drift that noise causes, and leaves what the labels keep asking for.
_TRAINED_RATES = Rates(0.08, decay=0.004)
_NEW_RATES = Rates(0.14)  # of the outputs, and of what a backbone lacked
_CAUTIOUS_RATE = 0.2  # as a share of those
_CLEAR_GAIN = 0.1  # as a share of the score of the heads alone
_LEAST_WARM_UP = 16  # steps
_ROUNDING = 0.2  # of a channel's standard deviation. It is a little coarser than int8, and the model learns to bear it
_STRONG_UNTIL = 0.7  # of the schedule. After it, augmentation leaves the pictures nearly as the model will see them

_MOST_CACHED = 400  # examples
_CACHED_PER_EPOCH = 4  # variants of each picture
_CACHE_SHARE = 0.02  # of the time
_PASSES_OF_CACHE = 4

_WANTED_EXAMPLES = 400  # a deeper layer is unfrozen only if the time still buys this many
_LEAST_UNFROZEN_SHARE = 0.25  # of the cost of a forward pass
_OPERATIONS_PER_VALUE = 60  # that take as long as handling one value of a result does
_MOST_EVALUATIONS = 8
_FEW_EVALUATIONS = 3
_EARLY_EVALUATION = 0.25  # of the schedule
_CHANCE = 0.5  # equally good models' errors differ by about _CHANCE / sqrt(scored objects)
_PASSES_PER_EVALUATION = 800  # an evaluation itself costs the forward passes of up to a hundred pictures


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
    best: Progress  # the evaluation of `model`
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
    with blas_threads(1):  # each core has an example of its own
        return _both_stages(model, training_set, seconds, epochs, seed, checkpoints, report)


def _both_stages(
    model: Model,
    training_set: TrainingSet,
    seconds: float,
    epochs: int | None,
    seed: int,
    checkpoints: Checkpoints,
    report: Callable[[Progress], None],
) -> TrainResult:
    """Do the work of `transfer_learn`."""
    train_heads = partial(_train_heads, _with_dpu_slopes(model), training_set, seconds, epochs, seed)
    first_stage = checkpoints.remember("heads", train_heads)
    if not has_arrays_for(model.graph.outputs[0], first_stage):
        warn("an earlier release began this training with each head's outputs merged, so it starts again.")
        checkpoints = checkpoints.within("separate outputs")
        first_stage = checkpoints.remember("heads", train_heads)
    _, heads_seconds, loss, ap, ap50 = first_stage["progress"].tolist()
    history = [Progress(0, heads_seconds, loss, ap, ap50)]
    report(history[0])
    model = model.with_graph(with_arrays(model.graph, first_stage | release_1_1.best_arrays(model.graph, checkpoints)))

    def as_progress(point: EvalPoint) -> Progress:
        """An evaluation of the second stage, with its time counted from the start of the first."""
        _, ap, ap50 = point.metrics
        return Progress(point.step * _BATCH_SIZE, heads_seconds + point.seconds, point.loss, ap, ap50)

    if epochs:
        forward_passes = math.inf
        steps = math.ceil(epochs * training_set.count / _BATCH_SIZE)
        evaluations = max(epochs, 3 * steps * _BATCH_SIZE // _PASSES_PER_EVALUATION)  # an example is three passes
        schedule = Schedule(steps, evaluations=min(evaluations, _MOST_EVALUATIONS))
    else:
        seconds_left = seconds - heads_seconds
        if seconds_left <= 0:
            warn("the heads took all of the time, so no other layer is trained. Give it more minutes=.")
            return TrainResult(model, history, history[0], unfrozen=0)
        forward_passes = seconds_left / float(first_stage["pace"])
        evaluations = int(np.clip(forward_passes // _PASSES_PER_EVALUATION, 1, _MOST_EVALUATIONS))
        schedule = Schedule(seconds=seconds_left, evaluations=evaluations)
    if schedule.evaluations < _FEW_EVALUATIONS:  # the rate stays cautious until the first one
        schedule = schedule._replace(extra_evaluation=_EARLY_EVALUATION)

    unfrozen = _layers_to_unfreeze(model, forward_passes)
    runnable = _with_dpu_slopes(model)
    trainable = _trainable_layers(runnable, unfrozen, training_set, seed + 1)
    tolerance = _tolerance(training_set)
    points = train(
        TrainSpec(
            trainable, averaged=True, rate_factor=_rate_factor, least_warm_up=_LEAST_WARM_UP, tolerance=tolerance
        ),
        partial(_evaluate, runnable.graph, trainable, training_set),
        schedule,
        checkpoints.within("layers"),
        lambda point: report(as_progress(point)),
    )
    history += map(as_progress, points[1:])
    best = history[points.index(best_of(points, tolerance))]
    return TrainResult(model.with_graph(with_arrays(model.graph, trainable.arrays())), history, best, len(unfrozen))


def _train_heads(model: Model, training_set: TrainingSet, seconds: float, epochs: int | None, seed: int) -> Arrays:
    """Train the outputs' convolutions alone on cached features, and return the checkpoint of that first stage.

    Besides their arrays it has "pace", the seconds of one example's forward pass, and "progress": the examples, the
    seconds, the loss, AP and AP50. These keys are a stored format, which earlier releases wrote too.
    """
    began = time.monotonic()
    count = min(_MOST_CACHED, _CACHED_PER_EPOCH * epochs * training_set.count) if epochs else _MOST_CACHED
    cache = heads.cache_features(model, training_set, seed, count, math.inf if epochs else _CACHE_SHARE * seconds)
    trainable = heads.trainable_heads(model, cache, seed)
    schedule = Schedule(math.ceil(len(cache.examples) * _PASSES_OF_CACHE / heads.BATCH_SIZE), evaluations=1)
    spec = TrainSpec(trainable, tolerance=_tolerance(training_set))
    points = train(spec, partial(_evaluate, model.graph, trainable, training_set), schedule)
    _, ap, ap50 = best_of(points, spec.tolerance).metrics
    progress = np.array([len(cache.examples), time.monotonic() - began, points[-1].loss, ap, ap50])
    return trainable.arrays() | {"pace": np.array(cache.seconds_per_example), "progress": progress}


def _trainable_layers(model: Model, unfrozen: Sequence[str], training_set: TrainingSet, seed: int) -> Trainable:
    """A model whose convolutions `unfrozen` learn from newly augmented examples."""
    graph = model.graph
    network = TensorFlowBackpropagation(graph, _ROUNDING) if has_gpu() else Backpropagation(graph, unfrozen, _ROUNDING)
    loss_of = DetectionLoss(model.description)

    def gradients(parameters: ByLayer, step: Step, number: int) -> tuple[float, ByLayer]:
        """The loss of the example with that `number` in the set's sequence, and its gradients."""
        pixels, truth = training_set.augmented_at(model.preprocessor, number, seed, step.progress < _STRONG_UNTIL)
        outputs, backward = network.run(as_float(pixels), parameters)
        loss, of_outputs = loss_of(outputs, truth)
        return per_object(loss, truth), backward(of_outputs)

    new = {*graph.outputs, *model.untrained}
    rates = {name: _NEW_RATES if name in new else _TRAINED_RATES for name in unfrozen}
    return Trainable(graph, rates, _BATCH_SIZE, gradients)


def _rate_factor(history: Sequence[EvalPoint]) -> float:
    """The share of the peak rates for the second stage: all, while the model is clearly better than its heads made it.

    Until then the pictures may be like those that the model knows, and at the full rate it would forget more than
    they can teach.
    """
    heads_alone = -history[0].error
    latest = -history[-1].error
    return 1 if latest > (1 + _CLEAR_GAIN) * heads_alone else _CAUTIOUS_RATE


def _evaluate(graph: Graph, trainable: Trainable, training_set: TrainingSet) -> tuple[float, float, float]:
    """The error, AP and AP50 of the present weights on the hold-out. The error is -AP - AP50."""
    ap, ap50 = training_set.score(with_arrays(graph, trainable.arrays()))
    return -ap - ap50, ap, ap50


def _tolerance(training_set: TrainingSet) -> float:
    """By how much the error of `_evaluate` may rise by chance alone."""
    return _CHANCE / math.sqrt(training_set.scored_objects)


def _with_dpu_slopes(model: Model) -> Model:
    """The model with the DPU's own slope in each leaky ReLU."""
    layers = (replace(layer, activation=quantized_activation(layer.activation)) for layer in model.graph.layers)
    return model.with_graph(model.graph.replacing(layers))


def _layers_to_unfreeze(model: Model, forward_passes: float) -> list[str]:
    """The last convolutions, as many as leave enough examples to learn from in the time of `forward_passes`.

    The first one always stays frozen: it is slow to train, and knows nothing of classes.
    """
    graph = model.graph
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
    first_conv = graph.layers.index(graph.convs[0])
    later = graph.layers[max(first_affordable, first_conv + 1) :]
    convs = [layer.name for layer in later if isinstance(layer, Conv) and not layer.is_identity]
    return list(dict.fromkeys([*convs, *model.untrained, *graph.outputs]))
