"""The one training loop: of `train`, of fine-tuning and of the demo. It runs on a GPU if TensorFlow has one."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from yolo2dpu.common.checkpoints import NO_CHECKPOINTS, Arrays, Checkpoints
from yolo2dpu.common.console import Meter, warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.network.differentiable import Tensor
from yolo2dpu.network.lazy_tensorflow import tf

_WARM_UP = 0.05  # of the budget
_MOST_SETBACKS = 5
_AVERAGE_EVERY = 4  # steps


@dataclass(frozen=True)
class TrainSpec:
    variables: Sequence[Tensor]
    rates: Sequence[float]  # each variable's peak learning rate; 0 for state that the loss updates itself
    batch: Callable[[int], Sequence[np.ndarray]]  # depends on the step alone, so a resumed run is the same run
    loss: Callable[..., Tensor]
    judge: Callable[[], Sequence[float]]  # figures on images held aside. The first is the error, which chooses
    averaged: bool = False  # judge and keep a moving average of the variables


class Budget(NamedTuple):
    """One of the first two."""

    steps: int = 0
    seconds: float = 0
    judgements: float = 8  # each is also a checkpoint

    def spent(self, step: int, seconds: float) -> float:
        return step / self.steps if self.steps else seconds / self.seconds


class EvalPoint(NamedTuple):
    step: int
    seconds: float
    loss: float  # the mean since the mark before
    figures: tuple[float, ...]


def train(
    lesson: TrainSpec,
    budget: Budget,
    checkpoints: Checkpoints = NO_CHECKPOINTS,
    tell: Callable[[EvalPoint], None] = lambda _: None,
) -> list[EvalPoint]:
    """Adam, with warm-up and cosine decay. It leaves the variables as the judge liked them best."""
    run = _Run(lesson)
    if saved := checkpoints.load("training"):
        run.restore(saved)
    else:
        run.mark(0, 0, 0)
    setbacks, saved = 0, run.state()
    step, began = run.marks[-1].step, time.monotonic() - run.marks[-1].seconds
    spent, losses = budget.spent(step, run.marks[-1].seconds), list[float]()
    with Meter("training", 1) as meter:
        meter.skip(spent)
        while spent < 1:
            step += 1
            ahead = budget.spent(step, time.monotonic() - began)
            losses.append(run.step(step, min(1, ahead / _WARM_UP) * (1 + math.cos(math.pi * spent)) / 2, spent))
            if not math.isfinite(losses[-1]):
                if (setbacks := setbacks + 1) > _MOST_SETBACKS:
                    raise UserError("the loss is not finite even at a far lower rate. Start from another model=.")
                warn("the loss is not finite, so training goes back to its last checkpoint, at half the rate.")
                run.restore(saved | {"caution": np.array(run.caution / 2), "skipped": np.array(run.skipped + step)})
                step, losses = run.marks[-1].step, []
                spent = budget.spent(step, time.monotonic() - began)
                continue
            before, spent = spent, budget.spent(step, time.monotonic() - began)
            meter.update(spent - before)
            if spent >= 1 or int(spent * budget.judgements + 1e-9) > int(before * budget.judgements + 1e-9):
                tell(run.mark(step, time.monotonic() - began, float(np.mean(losses))))
                checkpoints.save("training", saved := run.state())
                losses = []
    _assign(lesson.variables, run.best)
    return run.marks


def _assign(variables: Sequence[Tensor], values: Sequence[Tensor]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


class _Run:
    """Keras's Adam has one rate for all variables, and here each tensor's step is in units of its own."""

    _DECAYS = 0.9, 0.99

    def __init__(self, lesson: TrainSpec) -> None:
        self._lesson = lesson
        self._learning = [pair for pair in zip(lesson.variables, lesson.rates, strict=True) if pair[1]]
        self._moments = [tf.Variable(tf.zeros_like(variable)) for variable, _ in self._learning for _ in range(2)]
        self._averages = [tf.Variable(variable) for variable in lesson.variables if lesson.averaged]
        self._descend = tf.function(self._descended, autograph=False)
        self.marks: list[EvalPoint] = []
        self.best: list[np.ndarray] = []
        self.caution, self.skipped = 1.0, 0  # after a setback: what is left of the rate, and batches not to meet again

    def step(self, step: int, schedule: float, spent: float) -> float:
        clock = np.array([schedule * self.caution, step], np.float32)
        loss = float(self._descend(clock, *self._lesson.batch(step + self.skipped)))
        if step % _AVERAGE_EVERY == 0 or spent == 0:
            # Over about the last tenth of the steps so far.
            for average, variable in zip(self._averages, self._lesson.variables, strict=False):
                tf.raw_ops.ResourceApplyGradientDescent(
                    var=average.handle, alpha=min(1.0, 10 * _AVERAGE_EVERY / step), delta=average - variable
                )
        return loss

    def mark(self, step: int, seconds: float, loss: float) -> EvalPoint:
        with self._as_judged():
            figures = tuple(map(float, self._lesson.judge()))
            if not self.marks or figures[0] < min(mark.figures[0] for mark in self.marks):
                self.best = [variable.numpy() for variable in self._lesson.variables]
        self.marks.append(EvalPoint(step, seconds, loss, figures))
        return self.marks[-1]

    @contextmanager
    def _as_judged(self) -> Iterator[None]:
        variables = self._lesson.variables if self._averages else []
        own = [variable.read_value() for variable in variables]
        _assign(variables, self._averages)
        yield
        _assign(variables, own)

    def state(self) -> Arrays:
        arrays = {f"state{index}": variable.numpy() for index, variable in enumerate(self._everything())}
        arrays |= {f"best{index}": values for index, values in enumerate(self.best)}
        marks = np.array([(*mark[:3], *mark.figures) for mark in self.marks])
        return arrays | {"marks": marks, "caution": np.array(self.caution), "skipped": np.array(self.skipped)}

    def restore(self, saved: Arrays) -> None:
        _assign(self._everything(), [saved[f"state{index}"] for index in range(len(self._everything()))])
        self.best = [saved[f"best{index}"] for index in range(len(self._lesson.variables))]
        self.marks = [EvalPoint(int(row[0]), row[1], row[2], tuple(row[3:])) for row in saved["marks"].tolist()]
        self.caution, self.skipped = float(saved["caution"]), int(saved["skipped"])

    def _everything(self) -> list[Tensor]:
        return [*self._lesson.variables, *self._moments, *self._averages]

    def _descended(self, clock: Tensor, *batch: Tensor) -> Tensor:
        with tf.GradientTape() as tape:
            loss = self._lesson.loss(*batch)
        gradients = tape.gradient(loss, [variable for variable, _ in self._learning])
        beta1, beta2 = self._DECAYS
        for index, ((variable, rate), gradient) in enumerate(zip(self._learning, gradients, strict=True)):
            tf.raw_ops.ResourceApplyAdam(
                var=variable.handle,
                m=self._moments[2 * index].handle,
                v=self._moments[2 * index + 1].handle,
                beta1_power=beta1 ** clock[1],
                beta2_power=beta2 ** clock[1],
                lr=rate * clock[0],
                beta1=beta1,
                beta2=beta2,
                epsilon=1e-12,
                grad=gradient,
            )
        # A gradient that is not finite would spoil the variables, and show only after the next checkpoint.
        return loss + 0 * tf.add_n([tf.reduce_sum(each) for each in gradients if each.shape.rank == 1] or [0.0])
