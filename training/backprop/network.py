"""A whole graph's forward and backward pass for one image."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from yolo2dpu.network.graph import Conv, Graph, Layer, Pool
from yolo2dpu.training.backprop import convolutions
from yolo2dpu.training.backprop.activations import activate, chain, round_channels
from yolo2dpu.training.backprop.layers import run_pool, run_windowless
from yolo2dpu.training.backprop.windows import Windows


class Filters(NamedTuple):
    """A convolution's parameters, or their gradients."""

    weights: np.ndarray  # [taps * inputs of each output, outputs]
    bias: np.ndarray

    @classmethod
    def of(cls, conv: Conv) -> "Filters":
        """The parameters that a convolution holds."""
        weights = np.ascontiguousarray(conv.weights, np.float32).reshape(-1, conv.weights.shape[3])
        return cls(weights, conv.bias_or_zeros.astype(np.float32))


ByLayer = dict[str, Filters]
# From the gradient of a layer's result to those of its inputs. A convolution also files its own in the dictionary.
_Backward = Callable[[np.ndarray, ByLayer], Sequence[np.ndarray | None]]


class Backpropagation:
    """Runs a float graph on one image, and gives the gradients of the convolutions `unfrozen`.

    With `rounding`, a convolution's sums are rounded before its activation, to steps of that share of each channel's
    standard deviation. Gradients pass straight through that. Several threads may use one at the same time.
    """

    def __init__(self, graph: Graph, unfrozen: Collection[str], rounding: float = 0) -> None:
        self._graph = graph
        self._rounding = rounding
        self._frozen = {conv.name: Filters.of(conv) for conv in graph.convs if conv.name not in unfrozen}
        self._windows = {
            layer.name: Windows(layer, graph.shapes[layer.inputs[0]])
            for layer in graph.layers
            if isinstance(layer, Conv | Pool)
        }
        self._last_uses = {layer.name: graph.last_uses(layer) for layer in graph.layers}
        self._needs_gradient = set(unfrozen)
        for layer in graph.layers:
            if self._needs_gradient.intersection(layer.inputs):
                self._needs_gradient.add(layer.name)

    def run(
        self, image: np.ndarray, parameters: Mapping[str, Filters]
    ) -> tuple[list[np.ndarray], Callable[[Sequence[np.ndarray]], ByLayer]]:
        """The outputs for a float image with the unfrozen layers' `parameters`, all as [rows, columns, channels].

        Also returns the function from the outputs' gradients to the parameters', which may be called once.
        """
        graph = self._graph
        values = {graph.input.name: np.ascontiguousarray(image.transpose(2, 0, 1))}
        tape: list[tuple[Layer, _Backward]] = []
        for layer in graph.layers[1:]:
            sources = [values[name] for name in layer.inputs]
            if isinstance(layer, Conv):
                filters = self._frozen.get(layer.name) or parameters[layer.name]
                values[layer.name], backward = self._convolve(layer, sources[0], filters)
            else:
                values[layer.name], backward = self._run_other(layer, sources)
            if layer.name in self._needs_gradient:
                tape.append((layer, backward))
            for name in self._last_uses[layer.name]:
                del values[name]
        return [values[name].transpose(1, 2, 0) for name in graph.outputs], lambda given: self._unwind(tape, given)

    def _unwind(self, tape: list[tuple[Layer, _Backward]], of_outputs: Sequence[np.ndarray]) -> ByLayer:
        """Run the backward passes of a `tape` from its end, and give the gradients of the unfrozen convolutions."""
        gradients = {
            name: np.ascontiguousarray(gradient.transpose(2, 0, 1))
            for name, gradient in zip(self._graph.outputs, of_outputs, strict=True)
        }
        of_parameters: ByLayer = {}
        while tape:
            layer, backward = tape.pop()
            of_inputs = backward(gradients.pop(layer.name), of_parameters)
            for name, gradient in zip(layer.inputs, of_inputs, strict=True):
                if gradient is not None and name in self._needs_gradient:
                    gradients[name] = gradients[name] + gradient if name in gradients else gradient
        return {name: gradient for name, gradient in of_parameters.items() if name not in self._frozen}

    def _convolve(self, conv: Conv, source: np.ndarray, filters: Filters) -> tuple[np.ndarray, _Backward]:
        """A convolution's result with its bias and activation, and its backward pass."""
        if conv.per_channel:
            result, of_sums = convolutions.per_channel(source, filters.weights, self._windows[conv.name])
        elif conv.size == conv.stride == (1, 1):
            result, of_sums = convolutions.pointwise(source, filters.weights)
        else:
            result, of_sums = convolutions.full(source, filters.weights, self._windows[conv.name])
        if self._rounding and conv.activation:
            round_channels(result.reshape(len(result), -1), self._rounding)
        through_activation = _activate(conv, result, filters.bias)

        def backward(gradient: np.ndarray, of_parameters: ByLayer) -> list[np.ndarray | None]:
            gradient, of_bias = through_activation(gradient)
            of_weights, of_source = of_sums(gradient, conv.inputs[0] in self._needs_gradient)
            of_parameters[conv.name] = Filters(of_weights, of_bias)
            return [of_source]

        return result, backward

    def _run_other(self, layer: Layer, sources: Sequence[np.ndarray]) -> tuple[np.ndarray, _Backward]:
        """The result of a layer that is no convolution, with any activation, and its backward pass."""
        assert not isinstance(layer, Conv)
        if isinstance(layer, Pool):
            result, backward = run_pool(layer, sources[0], self._windows[layer.name])
        else:
            result, backward = run_windowless(layer, sources)
        if layer.activation is None:
            return result, lambda gradient, _: backward(gradient)
        through_activation = _activate(layer, result, np.zeros(len(result), np.float32))
        return result, lambda gradient, _: backward(through_activation(gradient)[0])


def _activate(
    layer: Layer, sums: np.ndarray, bias: np.ndarray
) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """Add `bias` to `sums` and apply any activation of the layer, in place.

    Returns the function from the result's gradient to those of the sums and of the bias.
    """
    if layer.activation is None:
        sums += bias[:, None, None]
        return lambda gradient: (gradient, gradient.sum(axis=(1, 2)))
    slopes = activate(layer.activation, sums.reshape(len(sums), -1), bias)

    def backward(gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        of_bias = chain(gradient.reshape(slopes.shape), slopes)
        return slopes.reshape(gradient.shape), of_bias

    return backward
