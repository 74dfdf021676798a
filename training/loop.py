"""The one training loop: of transfer learning, fine-tuning and the demo."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from yolo2dpu.common.checkpoints import NO_CHECKPOINTS, Arrays, Checkpoints
from yolo2dpu.common.console import Meter, warn
from yolo2dpu.common.errors import UserError

_CHECKPOINT = "training"
_WARM_UP = 0.05  # of the schedule
_MOST_ROLLBACKS = 5
_AVERAGE_EVERY = 4  # steps
_AVERAGE_SPEED = 10  # the moving average spans about one in so many of the steps so far

# Gives metrics of the variables as they stand, on a hold-out. The first is an error, and its lowest value wins.
Evaluate = Callable[[], Sequence[float]]


class Step(NamedTuple):
    """One step of training."""

    number: int  # from 1
    batch: int  # the number of the batch to learn from
    progress: float  # the share of the schedule that was done before it
    rate_factor: float  # on the peak learning rates


class Learner(Protocol):
    """Some variables, and an optimizer that improves them."""

    def learn(self, step: Step) -> float:
        """Update the variables, and return the batch's loss before that. Nothing but `step` may choose the batch."""

    def variables(self) -> list[np.ndarray]:
        """The variables' values, which later steps leave alone."""

    def moments(self) -> list[np.ndarray]:
        """The optimizer's own state, which later steps leave alone."""

    def assign(self, variables: Sequence[np.ndarray], moments: Sequence[np.ndarray]) -> None:
        """Give the variables and the optimizer those values."""


class Schedule(NamedTuple):
    """How long to train, in `steps` or else in `seconds`, and how often to evaluate on the way."""

    steps: int = 0
    seconds: float = 0
    evaluations: float = 8  # each is also a checkpoint
    extra_evaluation: float = 0  # the share of the schedule at which there is one more, if any

    def progress(self, step: int, seconds: float) -> float:
        """The share of the schedule that is done after `step` steps and `seconds`."""
        return step / self.steps if self.steps else seconds / self.seconds

    def evaluates_between(self, before: float, after: float) -> bool:
        """Whether an evaluation falls due while the progress goes from `before` to `after`. One does at the end."""
        is_regular = int(after * self.evaluations + 1e-9) > int(before * self.evaluations + 1e-9)
        return after >= 1 or is_regular or before < self.extra_evaluation <= after


class EvalPoint(NamedTuple):
    """One evaluation during training."""

    step: int
    seconds: float
    loss: float  # the mean since the evaluation before
    metrics: tuple[float, ...]

    @property
    def error(self) -> float:
        """The metric by which the best variables are chosen. Lower is better."""
        return self.metrics[0]


@dataclass(frozen=True)
class TrainSpec:
    """What to train, and how."""

    learner: Learner
    averaged: bool = False  # whether a moving average of the variables is what is evaluated and kept
    rate_factor: Callable[[Sequence[EvalPoint]], float] = lambda _: 1  # from the evaluations so far
    least_warm_up: int = 1  # steps, however short the schedule
    tolerance: float = 0  # for `best_of`


def train(
    spec: TrainSpec,
    evaluate: Evaluate,
    schedule: Schedule,
    checkpoints: Checkpoints = NO_CHECKPOINTS,
    report: Callable[[EvalPoint], None] = lambda _: None,
) -> list[EvalPoint]:
    """Train with warm-up and cosine decay, and leave the variables as they were at their best evaluation.

    Returns every evaluation, from one before the first step. `report` gets each later one as it is made. A run resumes
    from `checkpoints`, and goes back to its last checkpoint if the loss stops being finite.
    """
    run = _Run(spec, evaluate)
    if stored := checkpoints.load(_CHECKPOINT):
        run.restore(stored)
    else:
        run.evaluate(step=0, seconds=0, loss=0)
    checkpoint = run.state()
    step = run.history[-1].step
    began = time.monotonic() - run.history[-1].seconds
    progress = schedule.progress(step, run.history[-1].seconds)
    losses: list[float] = []

    def elapsed() -> float:
        return time.monotonic() - began

    with Meter("training", 1) as meter:
        meter.skip(progress)
        while progress < 1:
            step += 1
            rate_factor = _rate_factor(progress, schedule.progress(step, elapsed()))
            losses.append(run.step(step, progress, rate_factor))
            if not math.isfinite(losses[-1]):
                run.roll_back(checkpoint, step)
                step = run.history[-1].step
                progress = schedule.progress(step, elapsed())
                losses.clear()
                continue
            before = progress
            progress = schedule.progress(step, elapsed())
            meter.update(progress - before)
            if schedule.evaluates_between(before, progress):
                report(run.evaluate(step, elapsed(), float(np.mean(losses))))
                checkpoint = run.state()
                checkpoints.save(_CHECKPOINT, checkpoint)
                losses.clear()
    run.assign_best()
    return run.history


def best_of(history: Sequence[EvalPoint], tolerance: float) -> EvalPoint:
    """The last evaluation whose error is within `tolerance` of the lowest, or with no tolerance the first lowest.

    On a small hold-out an early one would often win by chance, over a model that has learnt more. The tolerance is at
    most half of the lowest error's size, so a model that finds nothing never wins by it.
    """
    lowest = min(history, key=lambda point: point.error)
    tolerance = min(tolerance, abs(lowest.error) / 2)
    return next((point for point in reversed(history) if point.error < lowest.error + tolerance), lowest)


def _rate_factor(before: float, after: float) -> float:
    """The share of the peak learning rate for a step that takes the progress from `before` to `after`."""
    warm_up = min(1, after / _WARM_UP)
    return warm_up * (1 + math.cos(math.pi * before)) / 2


class _Run:
    """All that changes during one training: the variables, the optimizer, the evaluations and the best so far."""

    def __init__(self, spec: TrainSpec, evaluate: Evaluate) -> None:
        self._spec = spec
        self._learner = spec.learner
        self._evaluate = evaluate
        self._averages = spec.learner.variables() if spec.averaged else []
        self._best: list[np.ndarray] = []
        self._rollbacks = 0
        self._rate_share = 1.0  # what rollbacks have left of the learning rate
        self._skipped_batches = 0  # so that a rollback does not meet the same ones again
        self.history: list[EvalPoint] = []

    def step(self, step: int, progress: float, rate_factor: float) -> float:
        """Learn from the batch for `step`, update any moving averages, and return the batch's loss."""
        rate_factor *= self._rate_share * self._spec.rate_factor(self.history)
        rate_factor *= min(1, step / self._spec.least_warm_up)
        loss = self._learner.learn(Step(step, step + self._skipped_batches, progress, rate_factor))
        share = _AVERAGE_SPEED * _AVERAGE_EVERY / step
        if self._averages and (share >= 1 or step % _AVERAGE_EVERY == 0):
            pairs = zip(self._averages, self._learner.variables(), strict=True)
            self._averages = [average + min(share, 1) * (variable - average) for average, variable in pairs]
        return loss

    def evaluate(self, step: int, seconds: float, loss: float) -> EvalPoint:
        """Evaluate the variables or their averages, keep them if they are the best yet, and add that to the history."""
        with self._averages_swapped_in():
            point = EvalPoint(step, seconds, loss, tuple(map(float, self._evaluate())))
            self.history.append(point)
            if best_of(self.history, self._spec.tolerance) is point:
                self._best = self._learner.variables()
        return point

    def assign_best(self) -> None:
        """Give the variables the values of the best evaluation."""
        self._assign(self._best)

    def roll_back(self, checkpoint: Arrays, failed_step: int) -> None:
        """Go back to `checkpoint` at half the rate and with other batches, or give up after too many times."""
        self._rollbacks += 1
        if self._rollbacks > _MOST_ROLLBACKS:
            raise UserError("the loss is not finite even at a far lower rate. Start from another model=.")
        warn("the loss is not finite, so training goes back to its last checkpoint, at half the rate.")
        rate_share = self._rate_share / 2
        skipped_batches = self._skipped_batches + failed_step
        self.restore(checkpoint)
        self._rate_share = rate_share
        self._skipped_batches = skipped_batches

    def state(self) -> Arrays:
        """The run as a checkpoint. Its keys and their order are a stored format, which earlier releases wrote too."""
        state = [*self._learner.variables(), *self._learner.moments(), *self._averages]
        arrays = {f"state{index}": values for index, values in enumerate(state)}
        arrays |= {f"best{index}": values for index, values in enumerate(self._best)}
        arrays["marks"] = np.array([(point.step, point.seconds, point.loss, *point.metrics) for point in self.history])
        arrays["caution"] = np.array(self._rate_share)
        arrays["skipped"] = np.array(self._skipped_batches)
        return arrays

    def restore(self, checkpoint: Arrays) -> None:
        """Put the run back as it was when `state` gave `checkpoint`."""
        state = (checkpoint[f"state{index}"] for index in itertools.count())
        variables = [next(state) for _ in self._learner.variables()]
        moments = [next(state) for _ in self._learner.moments()]
        self._learner.assign(variables, moments)
        self._averages = [next(state) for _ in self._averages]
        self._best = [checkpoint[f"best{index}"] for index in range(len(variables))]
        self.history = [
            EvalPoint(int(step), seconds, loss, tuple(metrics))
            for step, seconds, loss, *metrics in checkpoint["marks"].tolist()
        ]
        self._rate_share = float(checkpoint["caution"])
        self._skipped_batches = int(checkpoint["skipped"])

    def _assign(self, variables: Sequence[np.ndarray]) -> None:
        """Give the variables those values, and leave the optimizer as it is."""
        self._learner.assign(variables, self._learner.moments())

    @contextmanager
    def _averages_swapped_in(self) -> Iterator[None]:
        """Give the variables the values of their moving averages, if they have any, until the block ends."""
        if not self._averages:
            yield
            return
        own_values = self._learner.variables()
        self._assign(self._averages)
        yield
        self._assign(own_values)
