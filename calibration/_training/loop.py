"""The training loop, shared by fine-tuning and the demo. It runs on a GPU if TensorFlow has one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from yolo2dpu.common._checkpoints import NO_CHECKPOINTS, Checkpoints
from yolo2dpu.common._console import track_each
from yolo2dpu.network._float import Tensor
from yolo2dpu.network._tensorflow import tf

_JUDGE_EVERY = 50  # steps; each judgement is also a checkpoint


@dataclass(frozen=True)
class Lesson:
    variables: Sequence[Tensor]
    rates: Sequence[float]  # each variable's peak learning rate; 0 for state that the loss updates itself
    batch: Callable[[int], Sequence[np.ndarray]]  # depends on the step alone, so a resumed run is the same run
    loss: Callable[..., Tensor]
    judge: Callable[[], float]  # the error on images held aside


def train(lesson: Lesson, steps: int, checkpoints: Checkpoints = NO_CHECKPOINTS) -> tuple[float, float]:
    """Run Adam with warm-up and cosine decay, and leave the variables as the judge liked them best.

    Returns the judge's first error and its best.
    """
    optimizer = _Adam(lesson)
    state = [*lesson.variables, *optimizer.moments]
    if saved := checkpoints.load("training"):
        for index, variable in enumerate(state):
            variable.assign(saved[f"state{index}"])
        best = [saved[f"best{index}"] for index in range(len(lesson.variables))]
        start, (first_error, best_error) = int(saved["step"]), saved["errors"].tolist()
    else:
        best = [variable.numpy() for variable in lesson.variables]
        start, first_error = 0, lesson.judge()
        best_error = first_error
    for step in track_each(range(start + 1, steps + 1), "training"):
        schedule = min(1, 20 * step / steps) * (1 + math.cos(math.pi * (step - 1) / steps)) / 2
        optimizer.step(np.array([schedule, step], np.float32), *lesson.batch(step))
        if step % _JUDGE_EVERY == 0 or step == steps:
            if (error := lesson.judge()) < best_error:
                best, best_error = [variable.numpy() for variable in lesson.variables], error
            arrays = {f"state{index}": variable.numpy() for index, variable in enumerate(state)}
            arrays |= {f"best{index}": values for index, values in enumerate(best)}
            checkpoints.save(
                "training", arrays | {"step": np.array(step), "errors": np.array([first_error, best_error])}
            )
    for variable, values in zip(lesson.variables, best, strict=True):
        variable.assign(values)
    return first_error, best_error


class _Adam:
    """Keras's has one rate for all variables, and here each tensor's step is in units of its own."""

    _DECAYS = 0.9, 0.99

    def __init__(self, lesson: Lesson) -> None:
        self._loss = lesson.loss
        self._learning = [pair for pair in zip(lesson.variables, lesson.rates, strict=True) if pair[1]]
        self.moments = [tf.Variable(tf.zeros_like(variable)) for variable, _ in self._learning for _ in range(2)]
        self.step = tf.function(self._step, autograph=False)

    def _step(self, clock: Tensor, *batch: Tensor) -> None:
        with tf.GradientTape() as tape:
            loss = self._loss(*batch)
        gradients = tape.gradient(loss, [variable for variable, _ in self._learning])
        beta1, beta2 = self._DECAYS
        for index, ((variable, rate), gradient) in enumerate(zip(self._learning, gradients, strict=True)):
            tf.raw_ops.ResourceApplyAdam(
                var=variable.handle,
                m=self.moments[2 * index].handle,
                v=self.moments[2 * index + 1].handle,
                beta1_power=beta1 ** clock[1],
                beta2_power=beta2 ** clock[1],
                lr=rate * clock[0],
                beta1=beta1,
                beta2=beta2,
                epsilon=1e-12,
                grad=gradient,
            )
