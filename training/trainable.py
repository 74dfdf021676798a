"""A float model in which some convolutions learn, while the others stay frozen."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from yolo2dpu.common.checkpoints import Arrays
from yolo2dpu.common.machine import parallel_map, parallel_results
from yolo2dpu.network.graph import Graph
from yolo2dpu.training.backprop.network import ByLayer
from yolo2dpu.training.loop import Step
from yolo2dpu.training.muon import LayerOptimizer, Rates

# The loss to show for one example, and its gradients. It is given the parameters, the step, and the example's number.
ExampleGradients = Callable[[ByLayer, Step, int], tuple[float, ByLayer]]


class Trainable:
    """A `Learner` of the convolutions in `rates`. Each core takes whole examples of a batch, and then whole layers."""

    def __init__(self, graph: Graph, rates: Mapping[str, Rates], batch_size: int, gradients: ExampleGradients) -> None:
        self._batch_size = batch_size
        self._gradients = gradients
        self._optimizers = {
            conv.name: LayerOptimizer(conv, conv.name in graph.outputs, rates[conv.name])
            for conv in graph.convs
            if conv.name in rates
        }

    def learn(self, step: Step) -> float:
        """Update the parameters from a batch, and return its examples' mean loss before that."""
        numbers = range((step.batch - 1) * self._batch_size, step.batch * self._batch_size)
        results = parallel_results(partial(self._gradients, self._parameters(), step), numbers)
        total_loss, totals = next(results)
        for loss, gradients in results:  # in order, so that the sums do not depend on the cores
            total_loss += loss
            for name, (weights, bias) in totals.items():
                weights += gradients[name].weights
                bias += gradients[name].bias
        parallel_map(lambda name: self._optimizers[name].update(totals[name], step.number, step.rate_factor), totals)
        # A gradient that is not finite spoils the variables, and would otherwise show only after the next checkpoint.
        is_finite = all(np.isfinite(each.bias).all() for each in totals.values())
        return total_loss / self._batch_size if is_finite else math.nan

    def variables(self) -> list[np.ndarray]:
        """Each convolution's weights, with its bias as their last row."""
        return [optimizer.variable for optimizer in self._optimizers.values()]

    def moments(self) -> list[np.ndarray]:
        """The moments of each convolution's optimizer in turn."""
        return [moment for optimizer in self._optimizers.values() for moment in optimizer.moments]

    def assign(self, variables: Sequence[np.ndarray], moments: Sequence[np.ndarray]) -> None:
        """Give the parameters and their moments those values."""
        remaining = iter(moments)
        for optimizer, variable in zip(self._optimizers.values(), variables, strict=True):
            optimizer.variable = variable
            optimizer.moments = [next(remaining) for _ in optimizer.moments]

    def arrays(self) -> Arrays:
        """The present weights and bias of each unfrozen convolution, under the keys that `with_arrays` reads."""
        arrays = {}
        for name, (weights, bias) in self._parameters().items():
            arrays[f"{name}:weights"] = weights
            arrays[f"{name}:bias"] = bias
        return arrays

    def _parameters(self) -> ByLayer:
        """The present weights and bias of each unfrozen convolution."""
        return {name: optimizer.filters for name, optimizer in self._optimizers.items()}


def with_arrays(graph: Graph, arrays: Arrays) -> Graph:
    """The graph with the weights and biases that `arrays` has for some of its convolutions."""
    return graph.replacing(
        replace(
            conv, weights=arrays[f"{conv.name}:weights"].reshape(conv.weights.shape), bias=arrays[f"{conv.name}:bias"]
        )
        for conv in graph.convs
        if has_arrays_for(conv.name, arrays)
    )


def has_arrays_for(name: str, arrays: Arrays) -> bool:
    """Whether a result of `Trainable.arrays` has the weights of the convolution `name`."""
    return f"{name}:weights" in arrays
