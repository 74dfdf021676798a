"""The two kinds of network that are reconstructed: a quantized one, and a pruned one that is still float."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from yolo2dpu.calibration.reconstruction.gptq import real_solution, round_solution
from yolo2dpu.calibration.reconstruction.least_squares import Damping, Rows, solve, with_unknowns
from yolo2dpu.calibration.reconstruction.sampling import Draw, patches_at
from yolo2dpu.common.machine import parallel_map, slices
from yolo2dpu.network.arithmetic import HIGHEST, as_float, sum_position
from yolo2dpu.network.differentiable import FloatLayers, Tensor, single_threaded
from yolo2dpu.network.graph import Conv, Graph, Input, Layer
from yolo2dpu.network.lazy_tensorflow import tf
from yolo2dpu.network.simulator import Fixed, simulate_layer

_FLOAT_IMAGES_AT_ONCE = 4


class Student(Protocol):
    """A graph that is run and solved one layer at a time. A tensor is one array, for all images."""

    graph: Graph  # if it has positions, its weights are still real values
    bytes_per_value: int

    def run(self, layer: Layer, sources: list[np.ndarray]) -> np.ndarray:
        """A finished layer's result for its inputs, or for the images if it is the input layer."""

    def solve(self, conv: Conv, inputs: np.ndarray, draw: Draw, targets: np.ndarray, damping: Damping) -> Conv:
        """The convolution with the weights and bias that best turn `inputs` into the real `targets` at drawn pixels."""


class QuantizedStudent:
    """A `Student` whose tensors are int8, and whose weights are rounded GPTQ-style."""

    bytes_per_value = 1

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def run(self, layer: Layer, sources: list[np.ndarray]) -> np.ndarray:
        positions = [self.graph.position(name) for name in layer.inputs] or [0]
        return simulate_layer(layer, list(map(Fixed, sources, positions)), self.graph.shapes[layer.name]).integers

    def solve(self, conv: Conv, inputs: np.ndarray, draw: Draw, targets: np.ndarray, damping: Damping) -> Conv:
        assert conv.weights_position is not None
        sums_at = sum_position(conv, self.graph.position(conv.inputs[0]))
        bias = None if conv.bias is None else np.ldexp(conv.bias, sums_at)
        in_steps = replace(conv, weights=np.ldexp(conv.weights, conv.weights_position), bias=bias)
        patches = patches_at(conv, inputs, self.graph.shapes[conv.name], draw.pixels)
        targets *= np.float32(2.0**sums_at)
        solution = solve(in_steps, Rows(patches, targets, draw.distinct), damping)
        steps = np.ones(len(solution.order))
        if conv.bias_position is not None:
            steps[-1] = 2.0 ** (sums_at - conv.bias_position)
        return with_unknowns(conv, round_solution(solution, steps))


class FloatStudent:
    """A `Student` whose weights stay real. Its tensors are float16, which is off by a sixteenth of an int8 step."""

    bytes_per_value = 2

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def run(self, layer: Layer, sources: list[np.ndarray]) -> np.ndarray:
        if isinstance(layer, Input):
            return np.stack([as_float(image).astype(np.float16) for image in sources[0]])
        out = np.empty((len(sources[0]), *self.graph.shapes[layer.name]), np.float16)

        def compute(floats: FloatLayers, *halves: Tensor) -> Tensor:
            """The layer's result, from float16 to float16."""
            return tf.cast(floats.run(layer, [tf.cast(each, tf.float32) for each in halves]), tf.float16)

        specs = [tf.TensorSpec([None, *source.shape[1:]], tf.float16) for source in sources]
        with single_threaded(compute, specs, [layer]) as run:

            def fill(images: slice) -> None:
                out[images] = run(*(source[images] for source in sources))

            parallel_map(fill, slices(len(out), _FLOAT_IMAGES_AT_ONCE))
        return out

    def solve(self, conv: Conv, inputs: np.ndarray, draw: Draw, targets: np.ndarray, damping: Damping) -> Conv:
        # Each input channel and each filter is rounded at a scale of its own, far more finely than the DPU's will be.
        input_steps = _steps(np.max(parallel_map(_channel_peaks, inputs), axis=0))
        integers = np.empty(inputs.shape, np.int8)

        def round_image(image: int) -> None:
            integers[image] = np.rint(inputs[image].astype(np.float32) / input_steps)

        parallel_map(round_image, range(len(inputs)))
        ones = np.ones(conv.weights.shape[3])
        sum_steps = _steps(np.abs(conv.rescaled(1 / input_steps, ones).weights).max(axis=(0, 1, 2)))
        in_steps = conv.rescaled(1 / input_steps, 1 / sum_steps)
        patches = patches_at(conv, integers, self.graph.shapes[conv.name], draw.pixels)
        solution = solve(in_steps, Rows(patches, targets / sum_steps, draw.distinct), damping)
        return with_unknowns(in_steps, real_solution(solution)).rescaled(input_steps, sum_steps)


def _channel_peaks(tensor: np.ndarray) -> np.ndarray:
    """The largest magnitude in each channel of one image's tensor."""
    return np.asarray(np.abs(tensor.astype(np.float32)).max(axis=0).max(axis=0))


def _steps(peaks: np.ndarray) -> np.ndarray:
    """The steps at which int8 just holds each of `peaks`. A dead channel gets that of a faint one."""
    return np.asarray(np.maximum(peaks, 1e-4 * peaks.max() + 1e-20) / np.float32(HIGHEST))
