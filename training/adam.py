"""Adam (Kingma and Ba, 2015) for TensorFlow's variables, with a learning rate for each. Keras's has one for all."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from yolo2dpu.network.differentiable import Tensor
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.training.loop import Step

_BETA1 = 0.9
_BETA2 = 0.99
_EPSILON = 1e-12


class Parameter(NamedTuple):
    """A TensorFlow variable, and how fast it learns."""

    variable: Tensor
    rate: float  # the peak learning rate; 0 for state that the loss updates itself, such as a batch norm's mean


class Adam:
    """A `Learner` that minimises `loss` over the `parameters` whose rate is not 0.

    `batch` gives the arrays of the batch with a number, and `loss` takes them as tensors.
    """

    def __init__(
        self, parameters: Sequence[Parameter], batch: Callable[[int], Sequence[np.ndarray]], loss: Callable[..., Tensor]
    ) -> None:
        self._variables = [parameter.variable for parameter in parameters]
        self._parameters = [parameter for parameter in parameters if parameter.rate]
        self._batch = batch
        self._loss = loss
        self._moments = [
            (tf.Variable(tf.zeros_like(variable)), tf.Variable(tf.zeros_like(variable)))
            for variable, _ in self._parameters
        ]
        # Batches differ in their number of boxes.
        self._compiled_update = tf.function(self._update, autograph=False, reduce_retracing=True)

    def learn(self, step: Step) -> float:
        """Update the parameters from a batch, and return its loss before that."""
        # As arrays, since TensorFlow would trace the function again for each new Python number.
        scalars = np.array(step.number, np.float32), np.array(step.rate_factor, np.float32)
        return float(self._compiled_update(*scalars, *self._batch(step.batch)))

    def variables(self) -> list[np.ndarray]:
        """The value of each parameter."""
        return [variable.numpy() for variable in self._variables]

    def moments(self) -> list[np.ndarray]:
        """The first and the second moment of each parameter in turn."""
        return [moment.numpy() for pair in self._moments for moment in pair]

    def assign(self, variables: Sequence[np.ndarray], moments: Sequence[np.ndarray]) -> None:
        """Give the parameters and their moments those values."""
        own_moments = [moment for pair in self._moments for moment in pair]
        for variable, values in zip([*self._variables, *own_moments], [*variables, *moments], strict=True):
            variable.assign(values)

    def _update(self, step: Tensor, rate_factor: Tensor, *batch: Tensor) -> Tensor:
        """Apply one Adam update and return the loss, which is made NaN if the gradient of a bias is not finite."""
        with tf.GradientTape() as tape:
            loss = self._loss(*batch)
        gradients = tape.gradient(loss, [variable for variable, _ in self._parameters])
        for (variable, rate), (first, second), gradient in zip(self._parameters, self._moments, gradients, strict=True):
            tf.raw_ops.ResourceApplyAdam(
                var=variable.handle,
                m=first.handle,
                v=second.handle,
                beta1_power=_BETA1**step,
                beta2_power=_BETA2**step,
                lr=rate * rate_factor,
                beta1=_BETA1,
                beta2=_BETA2,
                epsilon=_EPSILON,
                grad=gradient,
            )
        # Such a gradient spoils the variables, and would otherwise show only after the next checkpoint.
        bias_totals = [tf.reduce_sum(gradient) for gradient in gradients if gradient.shape.rank == 1]
        return loss + 0 * tf.add_n(bias_totals or [0.0])
